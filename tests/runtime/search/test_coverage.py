"""The `omission` warning, and the attention coverage behind it."""

import pytest

from edgenmt.runtime import Translator
from edgenmt.runtime.search.coverage import has_omission, uncovered_runs
from edgenmt.runtime.text.tokenizer import WordVocabulary
from edgenmt.runtime.text.words import JOINER
from tests.tiny_models import TINY_BUNDLE

SURFACES = [" Vivo", " en", " la", " casa", " amar", "illa", " grande", "."]


@pytest.mark.parametrize(
    ("attended", "runs", "is_omission"),
    [
        ([0, 1, 2, 6, 5, 3, 7], [], False),
        ([0, 6, 4, 3], [["en", "la"]], False),
        ([0, 1, 2, 6, 3], [["amarilla"]], False),
        ([0, 1, 2, 6], [["casa", "amarilla"]], True),
        ([0, 2, 3], [["en"], ["amarilla", "grande."]], True),
    ],
)
def test_only_a_run_of_words_with_some_length_is_an_omission(attended, runs, is_omission):
    assert uncovered_runs(SURFACES, attended) == runs
    tokens = [text.strip() if text.startswith(" ") else JOINER + text for text in SURFACES]
    assert has_omission(WordVocabulary([]), tokens, attended) == is_omission


@pytest.mark.parametrize("beam_size", [1, 5])
def test_a_translation_that_skips_words_warns_and_a_whole_one_does_not(beam_size):
    texts = ["Mi amigo quiere una casa roja.", "Mi amigo quiere una casa roja y un perro busca el libro."]
    whole, short = Translator(TINY_BUNDLE).translate_batch(texts, beam_size=beam_size)
    assert (whole.text, whole.warnings) == ("My friend wants a red house.", [])
    assert len(short.text.split()) <= 6
    assert [warning.code for warning in short.warnings] == ["omission"]
