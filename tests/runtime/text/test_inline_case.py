"""Inline casing and joiners, through a real SentencePiece vocabulary."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from edgenmt.runtime.bundle.bundle import Bundle
from edgenmt.runtime.text.inline_case import CASE_TAGS
from edgenmt.runtime.text.words import JOINER
from tests.tiny_models import NAMING_BUNDLES, TINY_BUNDLE

AWKWARD = [*" \"(¿/—-'.,1İıßẞǅΣςﬁ\u0301▁￭\ufdd0日", "casa", "CASA", "Casa", "iPhone", "McCOY", *CASE_TAGS, "<0x41>"]


@pytest.fixture(scope="module")
def vocabulary():
    return Bundle(NAMING_BUNDLES["subword"]).tokenizer.source


@settings(max_examples=500)
@given(st.lists(st.sampled_from(AWKWARD) | st.characters(codec="utf-8", exclude_characters="\0"), max_size=12))
def test_the_mapping_loses_nothing(vocabulary, parts):
    text = " ".join("".join(parts).split())
    assert vocabulary.join(vocabulary.encode(text).tokens) == text


@pytest.mark.parametrize("frame", ["{}", "ve {}", '"{}"', "¿{}?", "({})", "sal/{}", "sal—{}", "sal-{},"])
@pytest.mark.parametrize("word", ["perro", "Perro", "PERRO"])
def test_a_word_is_the_same_tokens_in_any_case_and_beside_any_mark(vocabulary, frame, word):
    pieces = vocabulary.encode("Perro").tokens
    assert not {*CASE_TAGS, JOINER} & set(pieces)
    assert f" {' '.join(pieces)} " in f" {' '.join(vocabulary.encode(frame.format(word)).tokens)} "


def test_a_released_model_keeps_its_own_tokeniser():
    assert "".join(Bundle(TINY_BUNDLE).tokenizer.source.encode("El Lago").tokens) == "▁El▁Lago"
