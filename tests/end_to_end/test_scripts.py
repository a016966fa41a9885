"""Source languages in other scripts than the Latin one, from a corpus to a translation."""

import pytest

from edgenmt.export.exporter import export_bundle
from edgenmt.runtime import Translator
from edgenmt.runtime.bundle.known_words import KnownWords
from edgenmt.runtime.text.lexicon import Lexicon
from edgenmt.toolkit.data.corpus import Pair
from tests.random_models import save_random_model
from tests.tiny_models import ARCHITECTURES

SENTENCES = ["我有狗。", "ねこがいます。", "ฉันมีหมา", "У меня пёс.", "لدي كلب.", "개가 있어요.", "कुत्ता है।"]


@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_a_sentence_in_any_script_reaches_the_model_whole(architecture, tmp_path):
    pairs = [Pair(sentence, "I have a dog.") for sentence in SENTENCES] * 20
    export_bundle(save_random_model(tmp_path / "checkpoint", architecture, pairs), tmp_path / "bundle", "fp32")
    results = Translator(tmp_path / "bundle", backend="cpu").translate_batch(SENTENCES, max_decoding_length=2)
    for sentence, result in zip(SENTENCES, results, strict=True):
        [segment] = result.segments
        assert (segment.start, segment.end) == (0, len(sentence))
        assert segment.source_tokens
        assert not segment.protected


def test_a_few_words_of_the_target_language_do_not_outweigh_a_script_without_spaces():
    lexicon = Lexicon(KnownWords(False, frozenset(), frozenset(), frozenset({"rock", "music"}), frozenset()))
    assert lexicon.language("我们都很喜欢 rock music。") == "source"
    assert lexicon.language("Rock music.") == "target"
