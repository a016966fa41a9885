import json
import shutil

import numpy as np
import pytest

from edgenmt.runtime import BundleError, Translator
from edgenmt.runtime.bundle.bundle import Bundle
from edgenmt.runtime.bundle.shortlist import OwnTokens, Shortlist
from edgenmt.runtime.text.tokenizer import Sentence
from tests.reference_model import ReferenceModel
from tests.reference_search import beam_search
from tests.runtime.search.test_search import assert_same
from tests.runtime.search.tokens import search
from tests.tiny_models import ROOT, SOURCES, as_read_by


class ShortlistedReference(ReferenceModel):
    """The equations over one sentence's own list."""

    def __init__(self, checkpoint, source_tokens, target_tokens):
        super().__init__(checkpoint)
        listed = json.loads((checkpoint / "shortlist.json").read_text(encoding="utf-8"))
        admitted = listed["common"] + [id for token in source_tokens for id in listed["translations"].get(token, [])]
        self.normalises_after_bans = True
        self.admits = [id in admitted or token in source_tokens for id, token in enumerate(target_tokens)]

    def step(self, *arguments):
        log_probabilities, *rest = super().step(*arguments)
        return np.where(self.admits, log_probabilities, -np.inf), *rest


@pytest.mark.parametrize(("beam", "no_repeat"), [(1, 0), (1, 1), (4, 0), (3, 1), (3, 2)])
@pytest.mark.parametrize("batch", [1, 32])
def test_each_sentence_is_searched_over_its_own_list(random_model, beam, no_repeat, batch):
    folder = random_model.fp32.with_name("fp32-shortlist")
    tokenizer, cap = Bundle(folder).tokenizer, 5
    options = {"beam_size": beam, "num_hypotheses": beam, "no_repeat_ngram_size": no_repeat, "replace_unknowns": False}
    results = search(folder, SOURCES, max_batch_size=batch, max_decoding_length=cap, **options)
    for text, result in zip(SOURCES, results, strict=True):
        source = tokenizer.source.encode(text)
        model = ShortlistedReference(random_model.checkpoint, source.tokens, tokenizer.target.tokens)
        rules = {"beam": beam, "wanted": beam, "penalty": 1.0, "cap": cap, "no_repeat": no_repeat}
        expected = beam_search(model, as_read_by(model, source), source.ids, **rules)
        assert_same(result, expected, tokenizer)


def test_turned_off_it_gives_the_full_vocabularys_result(random_model):
    def scores(folder, **arguments):
        results = Translator(folder, backend="cpu", **arguments).translate_batch(SOURCES, max_decoding_length=4)
        return [result.segments[0].hypotheses[0].score for result in results]

    listed = random_model.fp32.with_name("fp32-shortlist")
    assert scores(listed, shortlist=False) == scores(random_model.fp32) != scores(listed)


def test_a_beam_wider_than_the_list_gives_only_real_hypotheses(models):
    options = {"beam_size": 200, "num_hypotheses": 200, "max_decoding_length": 1, "replace_unknowns": False}
    for result in search(models / "word" / "int8-shortlist", SOURCES, **options):
        written = [hypothesis.tokens[0] for hypothesis in result]
        assert 0 < len(written) == len(set(written)) < 30
        assert "<pad>" not in written


def test_a_sentence_admits_its_own_tokens_and_their_translations_but_nothing_twice():
    own_tokens = OwnTokens(Shortlist([0], {"río": [3], "Ebro": [2]}), ["the", "lake", "Ebro", "river", "Ana"])
    assert sorted(own_tokens(Sentence([], ["the", "río", "Ebro", "Ana", "otro"]))) == [2, 3, 4]


def test_a_manifest_without_the_shared_weights_is_named(tmp_path):
    manifest = shutil.copytree(ROOT / "tests/fixtures/v4/word/int8-bundle", tmp_path / "bundle") / "manifest.json"
    manifest.write_text(manifest.read_text().replace('"shared_weights"', '"other"'))
    with pytest.raises(BundleError, match="no valid shared_weights"):
        Translator(manifest.parent, backend="cpu")


@pytest.mark.parametrize("beam", [1, 5])
@pytest.mark.parametrize("backend", ["cpu-native", "cpu-onnxruntime"])
def test_a_sentence_may_have_no_tokens_of_its_own(int8_starter_bundle, backend, beam, monkeypatch):
    monkeypatch.setattr(OwnTokens, "__call__", lambda *arguments: [])
    assert (
        Translator(int8_starter_bundle, backend=backend)
        .translate("No tengo tiempo.", beam_size=beam)
        .endswith(" time.")
    )
