"""A tensor that is added to the step's declaration and to export reaches every backend, with no change to any."""

from contextlib import closing

import numpy as np
import pytest

from edgenmt.export import decoder
from edgenmt.export.builder import DeclaredGraphBuilder
from edgenmt.export.exporter import export_bundle
from edgenmt.runtime import verification
from edgenmt.runtime.backends import open_backend
from edgenmt.runtime.backends.base import BackendSettings
from edgenmt.runtime.bundle import graphs
from edgenmt.runtime.bundle.bundle import BUNDLE, Bundle
from edgenmt.runtime.bundle.graphs import Role, Tensor
from edgenmt.runtime.search import stepper
from edgenmt.runtime.text.reserved import BOS
from tests.conftest import skip_outside_ci
from tests.runtime.backends.test_parity import require_backend
from tests.tiny_models import SOURCES, TINY_BUNDLE

# A made-up feature with a tensor of each role: attention summed over the steps, in shares that the host chooses.
COVERAGE = [
    Tensor("is_token", Role.MEMORY, "float32", ("batch", 1, "source"), since=BUNDLE.version),
    Tensor("coverage", Role.STATE, "float32", ("batch", "beam", "source"), since=BUNDLE.version),
    Tensor("share", Role.UPLOAD, "float32", ("batch", "beam"), since=BUNDLE.version),
    Tensor("covered", Role.DOWNLOAD, "float32", ("batch", "beam"), since=BUNDLE.version),
    Tensor("covered_by_token", Role.ON_REQUEST, "float32", ("batch", "beam", "source"), since=BUNDLE.version),
]


@pytest.fixture
def bundle(models, tmp_path, monkeypatch):
    step_tensors, set_outputs, step_uploads = (
        graphs.step_tensors,
        DeclaredGraphBuilder.set_outputs,
        stepper.step_uploads,
    )

    def with_coverage(graph, outputs):
        if "keys" in outputs:
            outputs["is_token"] = graph.op("Exp", outputs["mask"])
            outputs["coverage"] = graph.filled_like(outputs["mask"], 0)
        elif "attention" in outputs:
            added = graph.op("Mul", outputs["attention"], graph.unsqueeze("share", 2))
            outputs["next_coverage"] = coverage = graph.op("Add", decoder._reordered_state(graph)["coverage"], added)
            outputs["covered_by_token"] = by_token = graph.op("Mul", coverage, "is_token")
            outputs["covered"] = graph.op("ReduceSum", by_token, graph.integers(2), keepdims=0)
        set_outputs(graph, outputs)

    def with_share(*arguments):
        uploads = step_uploads(*arguments)
        return uploads | {"share": np.ones_like(uploads["scores"])}

    monkeypatch.setattr(graphs, "step_tensors", lambda info: [*step_tensors(info), *COVERAGE])
    monkeypatch.setattr(DeclaredGraphBuilder, "set_outputs", with_coverage)
    monkeypatch.setattr(stepper, "step_uploads", with_share)
    monkeypatch.setattr(verification, "step_uploads", with_share)
    monkeypatch.setattr("edgenmt.export.exporter.shortlist_pays", lambda model: True)
    export_bundle(models / "subword" / "checkpoint", tmp_path / "bundle", "fp32")
    return Bundle(tmp_path / "bundle")


@pytest.mark.parametrize(
    ("name", "shortlist"),
    [("cpu", False), ("cpu", True), ("tensorrt", False), pytest.param("webgpu", False, marks=pytest.mark.webgpu)],
)
def test_a_new_tensor_of_each_role_works(bundle, board, name, shortlist):
    require_backend(name, skip_outside_ci)
    source = bundle.tokenizer.pack_sources([bundle.tokenizer.source.encode(text) for text in SOURCES[:3]])
    rng, expected = np.random.default_rng(0), np.zeros((3, 1, source.ids.shape[1]))
    backend = open_backend(name, bundle, BackendSettings(shortlist=shortlist))
    with closing(backend), backend.decode(source, 3) as decoding:
        for step in range(4):
            if step == 2:
                decoding.keep(np.array([2, 1]))
                expected = expected[[2, 1]]
            shape = len(expected), 3 if step else 1
            parents, zeros = rng.integers(0, expected.shape[1], shape, np.int32), np.zeros(shape, np.int32)
            uploads = stepper.step_uploads(zeros + BOS, parents, zeros.astype("f"), zeros[..., None], None, 2)
            share = uploads["share"] = rng.random(shape, np.float32)
            found = decoding.step(uploads, True)
            expected = np.take_along_axis(expected, parents[..., None], 1) + found["attention"] * share[..., None]
            np.testing.assert_allclose(found["covered_by_token"], expected, atol=1e-5)
            np.testing.assert_allclose(found["covered"], expected.sum(axis=2), atol=1e-5)


def test_a_released_bundle_is_not_expected_to_have_it(bundle):
    names = [{tensor.name for tensor in opened.graphs.step.inputs} for opened in (bundle, Bundle(TINY_BUNDLE))]
    assert names[0] - names[1] == {"is_token", "coverage", "share"}
