import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from edgenmt.runtime.text.normalize import normalize
from edgenmt.runtime.text.words import join_words, split_words


@pytest.mark.parametrize(
    ("text", "tokens"),
    [
        ("¿Qué (tal)?", "¿￭ Qué (￭ tal ￭)￭ ￭?"),
        ("Cuesta 1.200,50 €, ya.", "Cuesta 1.200,50 €￭ ￭, ya ￭."),
        ("don't T-Shirt", "don ￭'￭ t T ￭-￭ Shirt"),
        ("我爱你。", "我 爱 你 ￭。"),
        ("नमस्ते दुनिया", "नमस्ते दुनिया"),
        ("\ufdd0, </s>", "\ufdd0 ￭, <￭ ￭/￭ s ￭>"),
    ],
)
def test_punctuation_is_split_off_and_joined_again(text, tokens):
    assert split_words(text) == tokens.split()
    assert join_words(tokens.split()) == text


@pytest.mark.parametrize("longest", [None, 2, 5])
@settings(max_examples=500)
@given(text=st.text("abcñЖ019 .,:-'\"()¿€_📦\u0301\u200d", max_size=25).map(normalize))
def test_joining_undoes_splitting(longest, text):
    tokens = split_words(text, longest)
    assert join_words(tokens) == text
    assert longest is None or all(len(token) <= longest for token in tokens)


def test_normalising_changes_form_but_not_meaning():
    assert normalize(" Do\u0301n\u00adde\u00a0\t10² ½ ") == "Dónde 10² ½"
