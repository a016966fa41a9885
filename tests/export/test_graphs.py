"""The ONNX graphs against the float64 equations, and against the limits of real devices."""

import json

import numpy as np
import onnx
import onnxruntime
import pytest

from edgenmt.runtime.backends import open_backend
from edgenmt.runtime.backends.base import BackendSettings
from edgenmt.runtime.backends.onnxruntime.sessions import _session_options
from edgenmt.runtime.bundle.bundle import Bundle
from edgenmt.runtime.search.stepper import step_uploads
from edgenmt.runtime.text.reserved import BOS, UNK
from tests.reference_model import ReferenceModel
from tests.tiny_models import SOURCES, as_read_by


def assert_matches_equations(checkpoint, folder, texts, beam, tolerance, backend="cpu"):
    """Random walks with random parents, scores and bans; half-way, the first sentence leaves the batch."""
    rng, reference, bundle = np.random.default_rng(0), ReferenceModel(checkpoint), Bundle(folder)
    tokenizer, size = bundle.tokenizer, len(bundle.tokenizer.target.tokens)
    sources = [tokenizer.source.encode(text) for text in texts]
    decoding = (
        open_backend(backend, bundle, BackendSettings()).decode(tokenizer.pack_sources(sources), beam).__enter__()
    )
    encoded = [reference.encode(as_read_by(reference, source)) for source in sources]
    memories, states = [memory for memory, _ in encoded], [[state] for _, state in encoded]
    spelled = ["a", "extraño", "ß"]
    for step in range(6):
        if step == 3 and len(states) > 1:
            decoding.keep(np.arange(1, len(states)))
            memories, states = memories[1:], states[1:]
        shape = len(states), beam
        tokens = rng.integers(4, size, shape, np.int32) if step else np.full(shape, BOS, np.int32)
        read = {BOS: reference.start}
        if tokenizer.speller and step:
            tokens[:, 0] = size + rng.integers(0, len(spelled), len(states))
            read = dict(enumerate(tokenizer.target.tokens + spelled))
        elif step:
            tokens[0, 0] = UNK
        parents = rng.integers(0, len(states[0]), shape, np.int32)
        scores, banned = -rng.random(shape, np.float32), rng.integers(0, size, (*shape, 3), np.int32)
        spellings = tokenizer.speller.target.spell(spelled) if tokenizer.speller else None
        found = decoding.step(step_uploads(tokens, parents, scores, banned, spellings, beam * size), True)

        assert found["best_scores"].dtype == np.float32
        assert (np.diff(found["best_scores"]) <= 0).all()
        for row, memory in enumerate(memories):
            steps = [
                reference.step(memory, states[row][parent], read.get(token, token))
                for token, parent in zip(tokens[row], parents[row], strict=True)
            ]
            log_probabilities, attention, states[row] = zip(*steps, strict=True)
            expected = np.array(log_probabilities) + scores[row, :, None]
            np.put_along_axis(expected, banned[row], -1e30, axis=1)
            allowed = found["best_scores"][row] > -1e29  # the ids of the others mean nothing
            ids = found["best_ids"][row, allowed]
            assert sorted(ids) == np.flatnonzero(expected > -1e29).tolist()
            np.testing.assert_allclose(found["best_scores"][row, allowed], expected.ravel()[ids], 1e-6, tolerance)
            np.testing.assert_allclose(found["attention"][row, :, : len(memory)], attention, atol=tolerance)
            assert not found["attention"][row, :, len(memory) :].any()
            assert (found["attended"][row] == found["attention"][row].argmax(axis=1)).all()


@pytest.mark.parametrize(("precision", "tolerance"), [("fp32", 1e-4), ("fp16", 0.05)])
@pytest.mark.parametrize(("texts", "beam"), [(SOURCES, 4), (SOURCES[1:2], 1), (SOURCES[:2], 7)])
def test_graphs_match_the_equations(random_model, precision, tolerance, texts, beam):
    assert_matches_equations(random_model.checkpoint, getattr(random_model, precision), texts, beam, tolerance)


@pytest.mark.parametrize("precision", ["fp32", "fp16"])
def test_no_graph_leaves_work_on_weights_alone_for_a_backend_to_fold(random_model, precision):
    """TensorRT would do it at every run. Only casts are safe, and the step has none, since it would keep both types."""
    for path in getattr(random_model, precision).glob("*.onnx"):
        graph = onnx.load(path).graph
        constants = {tensor.name for tensor in graph.initializer}
        on_constants = {node.op_type for node in graph.node if constants.issuperset(node.input)}
        assert on_constants <= ({"Cast"} if path.name == "encoder.onnx" else set())


@pytest.mark.parametrize("precision", ["fp32", "fp16"])
def test_graphs_keep_to_what_devices_accept(random_model, precision):
    folder = getattr(random_model, precision)
    names = {"encoder", "decoder_step"} | ({"char_decoder_step"} if random_model.architecture == "char" else set())
    assert {path.stem for path in folder.glob("*.onnx")} == names
    assert json.loads((folder / "manifest.json").read_text())["precision"] == precision
    for name in names:
        model = onnx.load(folder / f"{name}.onnx")
        assert model.ir_version == 8
        assert [(opset.domain, opset.version) for opset in model.opset_import] == [("", 17)]
        assert {node.domain for node in model.graph.node} == {""}
        assert "layout" not in {attribute.name for node in model.graph.node for attribute in node.attribute}
        ends = [*model.graph.input, *model.graph.output]
        assert onnx.TensorProto.INT64 not in {value.type.tensor_type.elem_type for value in ends}


def test_fp16_graphs_hold_and_compute_fp16_but_score_in_fp32(random_model):
    for path in random_model.fp16.glob("*.onnx"):
        graph = onnx.shape_inference.infer_shapes(onnx.load(path)).graph
        weights = [tensor for tensor in graph.initializer if np.prod(tensor.dims) > 4]
        assert {tensor.data_type for tensor in weights} == {onnx.TensorProto.FLOAT16}
        types = {value.name: value.type.tensor_type.elem_type for value in [*graph.value_info, *graph.output]}
        for node in graph.node:
            if node.op_type in ("Sigmoid", "Tanh", "Conv"):
                assert types[node.output[0]] == onnx.TensorProto.FLOAT16
            if node.op_type in ("Log", "TopK"):
                assert types[node.output[0]] == onnx.TensorProto.FLOAT


@pytest.mark.parametrize("backend", ["cpu-onnxruntime", "cpu-native"])
@pytest.mark.parametrize("size", ["", "-of-odd-sizes"])
def test_int8_stays_near_the_equations(models, random_model, size, backend):
    folder = models / f"{random_model.architecture}{size}"
    assert_matches_equations(folder / "checkpoint", folder / "int8-shortlist", SOURCES, 3, 0.5, backend)


@pytest.mark.parametrize("precision", ["fp32", "fp16", "int8"])
def test_each_graph_opens_by_its_path_in_ordinary_tools(random_model, precision):
    paths = sorted(random_model.fp32.with_name(f"{precision}-shortlist").glob("*.onnx"))
    assert len(paths) == 4 + (random_model.architecture == "char")
    for path in paths:
        onnx.checker.check_model(onnx.load(path), full_check=True)
        assert onnxruntime.InferenceSession(path).get_outputs()


def test_int8_products_cannot_saturate_without_vnni(int8_starter_bundle, tmp_path):
    """Checked on the graphs as ONNX Runtime runs them, since one matrix is made at load."""
    products = 0
    for path in int8_starter_bundle.glob("*.onnx"):
        options = _session_options()
        options.optimized_model_filepath = str(tmp_path / "loaded.onnx")
        onnxruntime.InferenceSession(onnx.load(path).SerializeToString(), options)
        graph = onnx.load(tmp_path / "loaded.onnx").graph
        constants = {tensor.name: onnx.numpy_helper.to_array(tensor) for tensor in graph.initializer}
        for node in graph.node:
            assert node.op_type not in ("DynamicQuantizeLinear", "DynamicQuantizeMatMul", "MatMulInteger")
            for name in {"MatMulIntegerToFloat": node.input[1:2], "DynamicQuantizeLSTM": node.input[1:3]}.get(
                node.op_type, []
            ):
                products += 1
                assert np.abs(constants[name].astype(int)).max() == 63
    assert products == 12
