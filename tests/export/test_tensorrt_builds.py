"""TensorRT's own parser and builder take every graph. Building needs no GPU; running an engine would."""

import os

import onnx
import pytest

from edgenmt.export.exporter import export_bundle
from tests.tiny_models import STARTER

if os.environ.get("CI"):
    import tensorrt_rtx as trt
else:
    trt = pytest.importorskip("tensorrt_rtx", reason="tensorrt-rtx is installed only on x86-64 Linux")

# Smallest, usual and largest.
RANGES = {
    "batch": (1, 8, 32),
    "beam": (1, 5, 8),
    "previous_beam": (1, 5, 8),
    "source": (1, 16, 200),
    "bans": (1, 12, 64),
    "words": (1, 16, 256),
    "characters": (2, 8, 32),
}


def build_engine(path):
    logger = trt.Logger(trt.Logger.ERROR)
    builder = trt.Builder(logger)
    network = builder.create_network(1 << int(trt.NetworkDefinitionCreationFlag.STRONGLY_TYPED))
    parser = trt.OnnxParser(network, logger)
    assert parser.parse(path.read_bytes()), [str(parser.get_error(index)) for index in range(parser.num_errors)]
    profile = builder.create_optimization_profile()
    for value in onnx.load(path).graph.input:
        axes = [
            RANGES[axis.dim_param] if axis.dim_param else [axis.dim_value] * 3
            for axis in value.type.tensor_type.shape.dim
        ]
        if value.name == "count":
            profile.set_shape_input("count", [1], [10], [16])
        else:
            profile.set_shape(value.name, *zip(*axes, strict=True))
    config = builder.create_builder_config()
    config.add_optimization_profile(profile)
    return builder.build_serialized_network(network, config)


def assert_all_graphs_build(bundle):
    graphs = sorted(bundle.glob("*.onnx"))
    assert len(graphs) >= 2
    for path in graphs:
        engine = build_engine(path)
        assert engine is not None, path.name
        assert engine.nbytes > 0


@pytest.mark.parametrize("precision", ["fp32", "fp16"])
def test_every_architecture_builds(random_model, precision):
    assert_all_graphs_build(getattr(random_model, precision))


def test_a_full_size_model_builds(tmp_path):
    export_bundle(STARTER, tmp_path, "fp16")
    assert_all_graphs_build(tmp_path)
