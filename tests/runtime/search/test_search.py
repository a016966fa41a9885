"""The batched search against plain searches over the float64 equations."""

import numpy as np
import pytest

from edgenmt.runtime import Translator
from edgenmt.runtime.backends import open_backend
from edgenmt.runtime.backends.base import BackendSettings
from edgenmt.runtime.backends.onnxruntime.shortlist import ShortlistedSteps
from edgenmt.runtime.bundle.bundle import Bundle
from edgenmt.runtime.search.stepper import step_uploads
from edgenmt.runtime.text.reserved import BOS
from tests.reference_model import UNKNOWN, ReferenceModel
from tests.reference_search import beam_search, exhaustive_search
from tests.runtime.search.tokens import search
from tests.tiny_models import SOURCES, as_read_by


def assert_same(hypotheses, expected, tokenizer):
    def shown(token, read):
        spelled = tokenizer.speller and token == UNKNOWN and read.strip("￭")
        return read if spelled else tokenizer.target.tokens[token]

    assert [(hypothesis.tokens, hypothesis.truncated) for hypothesis in hypotheses] == [
        (list(map(shown, found.ids, found.read)), found.truncated) for found in expected
    ]
    assert [hypothesis.score for hypothesis in hypotheses] == pytest.approx(
        [found.score for found in expected], abs=1e-3
    )


@pytest.mark.parametrize(
    ("beam", "wanted", "penalty", "cap", "no_repeat"),
    [
        (1, 1, 1.0, None, 0),
        (1, 1, 0.0, 9, 2),
        (2, 1, 1.0, None, 0),
        (5, 1, 1.0, 12, 0),
        (5, 5, 0.0, 12, 0),
        (4, 3, 0.6, 9, 1),
        (3, 2, 1.0, 12, 2),
        (3, 3, 2.0, 10, 3),
        (3, 3, 1.0, 1, 0),
    ],
)
def test_batched_search_equals_the_one_sentence_search(random_model, beam, wanted, penalty, cap, no_repeat):
    reference, tokenizer = ReferenceModel(random_model.checkpoint), Bundle(random_model.fp32).tokenizer
    results = search(
        random_model.fp32,
        SOURCES,
        beam_size=beam,
        num_hypotheses=wanted,
        length_penalty=penalty,
        max_decoding_length=cap,
        no_repeat_ngram_size=no_repeat,
        replace_unknowns=False,
    )
    for text, result in zip(SOURCES, results, strict=True):
        source = tokenizer.source.encode(text)
        rules = {"beam": beam, "wanted": wanted, "penalty": penalty, "no_repeat": no_repeat}
        expected = beam_search(
            reference, as_read_by(reference, source), source.ids, cap=cap or 3 * len(source.ids) + 10, **rules
        )
        assert_same(result, expected, tokenizer)


@pytest.mark.parametrize("architecture", ["word", "char"])
@pytest.mark.parametrize(("penalty", "no_repeat"), [(0.0, 0), (1.0, 0), (1.0, 1), (1.5, 2)])
def test_a_wide_beam_equals_exhaustive_search_on_a_tiny_vocabulary(models, architecture, penalty, no_repeat):
    folder = models / f"{architecture}-of-two-words"
    reference, tokenizer = ReferenceModel(folder / "checkpoint"), Bundle(folder / "fp32").tokenizer
    texts = ["sal", "pan sal agua"]
    # Three tokens can be written, x, y and <unk>, so four steps allow 3 + 9 + 27 + 81 sentences.
    for wanted in (1, 150):
        results = search(
            folder / "fp32",
            texts,
            beam_size=150,
            num_hypotheses=wanted,
            max_decoding_length=4,
            length_penalty=penalty,
            no_repeat_ngram_size=no_repeat,
            replace_unknowns=False,
        )
        for text, result in zip(texts, results, strict=True):
            source = tokenizer.source.encode(text)
            everything = exhaustive_search(
                reference, as_read_by(reference, source), source.ids, penalty=penalty, cap=4, no_repeat=no_repeat
            )
            assert no_repeat or len(everything) == 120
            assert_same(result, everything[:wanted], tokenizer)


@pytest.mark.parametrize("beam", [1, 4])
def test_attention_follows_each_hypothesis(random_model, beam):
    reference, tokenizer = ReferenceModel(random_model.checkpoint), Bundle(random_model.fp32).tokenizer
    options = {"beam_size": beam, "num_hypotheses": beam, "max_decoding_length": 7, "replace_unknowns": False}
    for text, result in zip(SOURCES, search(random_model.fp32, SOURCES, return_attention=True, **options), strict=True):
        source = tokenizer.source.encode(text)
        read = as_read_by(reference, source)
        expected = beam_search(reference, read, source.ids, beam=beam, wanted=beam, penalty=1.0, cap=7)
        for hypothesis, found in zip(result, expected, strict=True):
            attention = [step[1] for step in reference.force(read, found.read[:-1])]
            np.testing.assert_allclose(hypothesis.attention(), attention, atol=1e-4)
    [plain] = Translator(random_model.fp32).translate_batch(["sal"], **options)
    assert plain.segments[0].hypotheses[0].attention is None


def test_unknowns_become_the_most_attended_source_word(models):
    folder = models / "word-of-two-words" / "fp32"
    replaced = 0
    # Wide enough to hold every sentence of two tokens, so some have an <unk> whatever the weights.
    options = {"beam_size": 12, "num_hypotheses": 12, "max_decoding_length": 2, "return_attention": True}
    for text in SOURCES:
        [plain], [copied] = (search(folder, [text], replace_unknowns=flag, **options) for flag in (False, True))
        source = Bundle(folder).tokenizer.source.encode(text)
        for before, after in zip(plain, copied, strict=True):
            attended = [source.tokens[position] for position in np.argmax(before.attention(), axis=1)]
            assert after.tokens == [
                word if token == "<unk>" else token for token, word in zip(before.tokens, attended, strict=True)
            ]
            replaced += before.tokens.count("<unk>")
    assert replaced


def test_equal_candidates_go_to_the_earlier_slot(random_model):
    bundle = Bundle(random_model.fp32)
    tokenizer, zeros = bundle.tokenizer, np.zeros((1, 3), np.int32)
    spellings = tokenizer.speller.target.spell([""]) if tokenizer.speller else None
    source = tokenizer.pack_sources([tokenizer.source.encode("sal")])
    with open_backend("cpu", bundle, BackendSettings()).decode(source, 3) as decoding:
        found = decoding.step(
            step_uploads(zeros + BOS, zeros, zeros.astype(np.float32), zeros[..., None], spellings, 3), False
        )
    assert (found["best_ids"][0] // len(tokenizer.target.tokens)).tolist() == [0, 1, 2]


@pytest.mark.parametrize("beam", [1, 5])
def test_finished_sentences_leave_the_batch_and_beams_share_memory(starter, monkeypatch, beam):
    sizes, step = [], ShortlistedSteps.step

    def recording_step(self, uploads, *arguments):
        sizes.append((len(uploads["tokens"]), len(self.resident["values"])))
        return step(self, uploads, *arguments)

    monkeypatch.setattr(ShortlistedSteps, "step", recording_step)
    starter.translate_batch(
        ["Hola.", "Mi hermana quiere comprar una casa muy grande cerca del río el año que viene."], beam_size=beam
    )
    assert list(dict.fromkeys(sizes)) == [(2, 2), (1, 1)]
