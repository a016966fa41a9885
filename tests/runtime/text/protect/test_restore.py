"""Restoring spans when the model drops, repeats or garbles their placeholders."""

import numpy as np
import pytest

from edgenmt.runtime.text.protect.restore import restore
from edgenmt.runtime.text.protect.spans import Masking, Placeholder


def restored(written, attended, *spans):
    """`written` has # and @ for the placeholders, and | between tokens. The source has five tokens."""
    surfaces = written.replace("#", "\ufdd0").replace("@", "\ufdd1").split("|")
    masking = Masking([Placeholder(text, token, text[-1].isdigit(), False) for text, token in spans])
    return restore(surfaces, np.eye(5, dtype=np.float32)[attended], masking, None)


@pytest.mark.parametrize(
    ("written", "attended", "expected"),
    [
        ("I| have| #| dogs|.", [0, 0, 1, 2, 4], ("I have 12 dogs.", 0)),
        ("I| have| dogs|.", [0, 0, 2, 4], ("I have 12 dogs.", 1)),
        ("#| have| #| dogs| #|.", [0, 0, 1, 2, 3, 4], ("have 12 dogs.", 1)),
        ("I| have| #| @| dogs", [0, 0, 1, 1, 2], ("I have 12 dogs", 0)),
        ("at| #|0| now", [0, 1, 1, 2], ("at 12 now", 0)),
        ("at| #|:|00| now", [0, 1, 1, 1, 2], ("at 12 now", 0)),
        ("at| -|#| now", [0, 1, 1, 2], ("at - 12 now", 0)),
        ("at| 3|.|#| now", [0, 1, 1, 1, 2], ("at 3. 12 now", 0)),
        ("at| 3|#| now", [0, 1, 1, 2], ("at 12 now", 0)),
        ("at| #| 3| now", [0, 1, 1, 2], ("at 12 now", 0)),
        ("at| #| 3| now", [0, 1, 3, 2], ("at 12 3 now", 0)),
        ("the| #|th| day", [0, 1, 1, 2], ("the 12th day", 0)),
    ],
)
def test_a_number_comes_out_once_and_unchanged(written, attended, expected):
    assert restored(written, attended, ("12", 1)) == expected


def test_spans_never_run_together_and_dropped_ones_keep_their_order():
    assert restored("a| #|,|@| b", [0, 1, 1, 2, 3], ("1", 1), ("2", 2)) == ("a 1, 2 b", 0)
    assert restored("a|#|@|s", [0, 1, 2, 3], ("{x}", 1), ("a.org", 2)) == ("a {x} a.org s", 0)
    assert restored("a| b", [0, 3], ("{x}", 1), ("{y}", 2)) == ("a {x} {y} b", 2)
