"""What becomes of a model's worst habits."""

import numpy as np
import pytest

from edgenmt.runtime.text.protect.restore import restore
from edgenmt.runtime.text.protect.spans import Kept, Layout
from edgenmt.runtime.text.repetition import label_end, surplus_positions


def restored(written, attended, *kept):
    """`written` has # and @ for the placeholders, and | between tokens. The source has five tokens."""
    surfaces = written.replace("#", "\ufdd0").replace("@", "\ufdd1").split("|")
    layout = Layout(kept=[Kept(text, token, text[-1].isdigit(), False) for text, token in kept])
    text, missed = restore(surfaces, np.eye(5, dtype=np.float32)[attended], layout, None)
    return text, len(missed)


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
        ("the| #|th| day", [0, 1, 1, 2], ("the 12th day", 0)),
    ],
)
def test_a_number_comes_out_once_and_unchanged(written, attended, expected):
    assert restored(written, attended, ("12", 1)) == expected


def test_spans_never_run_together_and_dropped_ones_keep_their_order():
    assert restored("a| #|,|@| b", [0, 1, 1, 2, 3], ("1", 1), ("2", 2)) == ("a 1, 2 b", 0)
    assert restored("a|#|@|s", [0, 1, 2, 3], ("{x}", 1), ("a.org", 2)) == ("a {x} a.org s", 0)
    assert restored("a| b", [0, 3], ("{x}", 1), ("{y}", 2)) == ("a {x} {y} b", 2)


@pytest.mark.parametrize(
    ("written", "source", "expected"),
    [
        ("a dog dog dog dog ran", "un perro", "a dog ran"),
        ("it is the end of the end of the end of it", "es el fin", "it is the end of it"),
        ("he had had enough", "tuvo bastante", "he had had enough"),
        ("No no no no", "No no no no", "No no no no"),
        ("no no no no no no no no no", "no no no", "no no no"),
        ("1 , 000 , 000 , 000", "mil millones", "1 , 000 , 000 , 000"),
    ],
)
def test_only_repetition_beyond_the_sources_is_removed(written, source, expected):
    surplus = surplus_positions(written.split(), source.split())
    assert " ".join(token for position, token in enumerate(written.split()) if position not in surplus) == expected


@pytest.mark.parametrize(
    ("written", "source", "kept"),
    [
        ("Red| red|.| red|.", "rojo", 1),
        ("door| open| door| open|.", "puerta abierta", 2),
        ("as| soon| as| possible|.", "cuanto antes", 5),
        ("bye| bye", "chao chao", 2),
    ],
)
def test_a_label_ends_where_it_starts_again(written, source, kept):
    assert label_end(written.split("|"), source) == kept


def test_a_loop_is_stopped_and_reported(starter):
    [result] = starter.translate_batch(["agua"], beam_size=1)
    assert (result.text, [warning.code for warning in result.warnings]) == ("water", ["repetition"])
