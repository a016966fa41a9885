from concurrent.futures import ThreadPoolExecutor
from functools import partial

import pytest

from edgenmt.runtime import InputError, Translator
from edgenmt.runtime.apps.build import build_engines
from edgenmt.runtime.apps.doctor import examine
from edgenmt.runtime.backends.base import BackendSettings
from edgenmt.runtime.backends.tensorrt.shapes import Limits
from tests.tiny_models import ROOT, SOURCES

PANEL = (ROOT / "examples" / "control-panel" / "train.es").read_text(encoding="utf-8").splitlines()[:60]
on_onnx_runtime = partial(Translator, backend="cpu-onnxruntime")


def best(results):
    hypotheses = [segment.hypotheses[0] for result in results for segment in result.segments]
    return [hypothesis.tokens for hypothesis in hypotheses], [hypothesis.score for hypothesis in hypotheses]


def assert_neighbours_do_not_matter(bundle, texts, **options):
    tokens, scores = best(on_onnx_runtime(bundle).translate_batch(texts, **options))
    tokens_alone, scores_alone = best(on_onnx_runtime(bundle, max_batch_size=1).translate_batch(texts, **options))
    assert tokens == tokens_alone
    # With scales taken from the batch nearly every score moves. Here a rare one may, when fp32 noise tips a rounding.
    assert sum(abs(a - b) > 1e-5 for a, b in zip(scores, scores_alone, strict=True)) <= len(scores) // 6


@pytest.mark.parametrize("beam_size", [1, 5])
def test_a_translation_does_not_depend_on_its_neighbours(int8_starter_bundle, beam_size):
    assert_neighbours_do_not_matter(int8_starter_bundle, PANEL, beam_size=beam_size)


@pytest.mark.parametrize("name", ["int8", "int8-shortlist"])
def test_nor_does_it_for_any_architecture(random_model, name):
    assert_neighbours_do_not_matter(random_model.int8.with_name(name), SOURCES, max_decoding_length=6)


def test_the_int8_starter_translates_and_is_at_most_12_megabytes(int8_starter_bundle):
    translator = Translator(int8_starter_bundle)
    assert translator.translate("Tengo un perro. Ella tiene un gato.") == "I have a dog. She has a cat."
    assert (translator.backend, translator.backend_reason.partition(";")[0]) == ("cpu", "the bundle is int8")
    assert sum(path.stat().st_size for path in int8_starter_bundle.iterdir()) <= 12_000_000


def test_threads_give_the_same_results_in_the_same_order(int8_starter_bundle):
    one, three = (Translator(int8_starter_bundle, threads=n, max_batch_size=7).translate_batch(PANEL) for n in (1, 3))
    assert one == three


@pytest.mark.parametrize("backend", ["cpu-native", "cpu-onnxruntime"])
def test_callers_on_several_threads_do_not_disturb_each_other(int8_starter_bundle, backend):
    expected = [Translator(int8_starter_bundle, backend=backend).translate("\n".join(PANEL))]
    translator = Translator(int8_starter_bundle, backend=backend)
    with ThreadPoolExecutor(4) as pool:
        assert ["\n".join(pool.map(translator.translate, PANEL))] == expected


def test_token_tables_that_start_afresh_give_the_same_results(int8_starter_bundle, monkeypatch):
    expected = on_onnx_runtime(int8_starter_bundle, max_batch_size=4).translate_batch(PANEL)
    monkeypatch.setattr("edgenmt.runtime.backends.onnxruntime.shortlist._MAX_BYTES", 0)
    assert on_onnx_runtime(int8_starter_bundle, max_batch_size=4).translate_batch(PANEL) == expected


def test_a_gpu_is_refused_with_the_remedy(int8_starter_bundle):
    for backend in ("tensorrt", "cuda", "webgpu"):
        with pytest.raises(InputError, match="export it again with --fp16"):
            Translator(int8_starter_bundle, backend=backend)
    with pytest.raises(InputError, match="export it again with --fp16"):
        build_engines(int8_starter_bundle, Limits())
    assert examine(int8_starter_bundle, BackendSettings()).ok
