import pytest

from edgenmt.runtime import Hypothesis, Segment
from edgenmt.runtime.assembly import TranslatedSegment, _without_inner_digits, join_segments


def segment(start, end, text):
    hypothesis = Hypothesis(text=text, tokens=[text], score=0.0, truncated=False, attention=None)
    return TranslatedSegment(Segment(start=start, end=end, source_tokens=[], hypotheses=[hypothesis]))


def test_a_sentence_that_the_model_leaves_empty_stays_as_typed():
    result = join_segments("Uno. Dos.", [segment(0, 4, "One."), segment(5, 9, "")])
    assert result.text == "One. Dos."
    assert [(warning.code, warning.segment) for warning in result.warnings] == [("untranslated", 1)]


@pytest.mark.parametrize(("first", "expected"), [("Yes.", "Yes. B"), ("“Sí”", "“Sí” B"), ("はい。", "はい。B")])
def test_sentences_that_touched_are_spaced_as_the_target_needs(first, expected):
    assert join_segments("是。好。", [segment(0, 2, first), segment(2, 4, "B")]).text == expected


@pytest.mark.parametrize(
    ("written", "expected"),
    [("a| ti|7|cket", "a| ti||cket"), (" 9|kiosk", " |kiosk"), (" 20|th| or| 30", " 20|th| or| 30")],
)
def test_digits_that_the_model_writes_inside_a_word_are_removed(written, expected):
    assert _without_inner_digits(written.split("|")) == expected.split("|")
