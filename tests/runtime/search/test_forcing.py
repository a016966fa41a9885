"""Forced tokens in the search, which prefixes and scoring rest on, on every kind of backend."""

import pytest

from edgenmt.runtime import BundleError
from edgenmt.runtime.bundle.bundle import Bundle
from edgenmt.runtime.text.reserved import EOS
from edgenmt.runtime.text.tokenizer import Sentence
from tests.conftest import skip_outside_ci
from tests.reference_model import ReferenceModel
from tests.runtime.backends.test_parity import require_backend
from tests.runtime.search.tokens import search
from tests.tiny_models import SOURCES, TINY_BUNDLE, as_read_by

TARGETS = ["A dog wants a red house", "", "The gnú sees the book.", "zz \ufdd5", "My friend has \ufdd2", "bread bread"]


@pytest.fixture(params=["cpu", "tensorrt", pytest.param("webgpu", marks=pytest.mark.webgpu)])
def backend(request):
    if request.param == "tensorrt":
        request.getfixturevalue("board")
    require_backend(request.param, skip_outside_ci)
    return request.param


def whole(tokenizer, text):
    ids, tokens = tokenizer.target.encode(text)
    return Sentence([*ids, EOS], [*tokens, "</s>"])


def reference_scores(checkpoint, tokenizer):
    reference = ReferenceModel(checkpoint)
    for source, target in zip(SOURCES, TARGETS, strict=True):
        sentence = tokenizer.target.encode(target)
        steps = reference.force(as_read_by(reference, tokenizer.source.encode(source)), as_read_by(reference, sentence))
        yield sum(step[0][token] for step, token in zip(steps, [*sentence.ids, EOS], strict=True)) / len(steps)


@pytest.mark.parametrize("beam_size", [1, 3])
def test_a_whole_forced_target_scores_as_in_the_equations(random_model, backend, beam_size):
    tokenizer = Bundle(random_model.fp32).tokenizer
    targets = [whole(tokenizer, target) for target in TARGETS]
    found = search(random_model.fp32, SOURCES, backend=backend, prefixes=targets, beam_size=beam_size)
    assert [best.tokens for best, *_ in found] == [target.tokens[:-1] for target in targets]
    expected = list(reference_scores(random_model.checkpoint, tokenizer))
    assert [best.score for best, *_ in found] == pytest.approx(expected, abs=1e-3)


def check_own_prefixes(bundle, **options):
    free = [best for best, *_ in search(bundle, SOURCES, max_decoding_length=8, **options)]
    # Each row stops being forced at another step, and one never is.
    prefixes = [Sentence(best.ids[:row], best.tokens[:row]) for row, best in enumerate(free)]
    for row, (best, *_) in enumerate(search(bundle, SOURCES, prefixes=prefixes, max_decoding_length=8, **options)):
        assert best.ids[: len(free[row].ids)] == free[row].ids
        if not free[row].truncated:
            assert best.score == pytest.approx(free[row].score, abs=1e-3)


def test_the_start_of_the_greedy_output_leads_to_the_same_output(random_model, backend):
    check_own_prefixes(random_model.fp32, backend=backend, beam_size=1, replace_unknowns=False)


@pytest.mark.parametrize("name", ["fp32-shortlist", "int8-shortlist", "int8"])
def test_it_does_with_a_shortlist_and_in_int8(random_model, name):
    check_own_prefixes(random_model.fp32.with_name(name), beam_size=1, replace_unknowns=False)


def test_a_beam_goes_on_from_tokens_that_are_not_on_the_shortlist(random_model):
    bundle = random_model.fp32.with_name("fp32-shortlist")
    prefixes = [Bundle(bundle).tokenizer.target.encode(target) for target in TARGETS]
    options = {"beam_size": 4, "num_hypotheses": 4, "max_decoding_length": 3, "no_repeat_ngram_size": 1}
    for prefix, found in zip(prefixes, search(bundle, SOURCES, prefixes=prefixes, **options), strict=True):
        assert len({tuple(each.ids) for each in found}) == 4
        assert all(each.tokens[: len(prefix.ids)] == prefix.tokens and -50 < each.score < 0 for each in found)


def test_a_released_bundle_is_forced_on_the_cpu_and_refused_on_tensorrt(board):
    tokenizer = Bundle(TINY_BUNDLE).tokenizer
    targets = [whole(tokenizer, target) for target in TARGETS]
    found = search(TINY_BUNDLE, SOURCES, prefixes=targets, beam_size=1, shortlist=False)
    expected = list(reference_scores(TINY_BUNDLE.with_name("checkpoint"), tokenizer))
    assert [best.score for best, *_ in found] == pytest.approx(expected, abs=1e-3)
    with pytest.raises(BundleError, match="run `edgenmt export` on its checkpoint again"):
        search(TINY_BUNDLE, SOURCES, prefixes=targets, backend="tensorrt")
