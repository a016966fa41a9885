"""TensorRT's own parser and builder, through TensorRT-RTX, which needs no GPU to build."""

import shutil
import signal
import subprocess
import sys

import pytest

from edgenmt.export.exporter import export_bundle
from edgenmt.runtime.apps.build import build_engines
from edgenmt.runtime.backends.tensorrt.shapes import Limits
from tests.conftest import import_or_skip_outside_ci
from tests.end_to_end.test_cli import CLI, edgenmt
from tests.tiny_models import STARTER, TINY_BUNDLE

pytestmark = pytest.mark.builder


@pytest.fixture(autouse=True)
def trt():
    return import_or_skip_outside_ci("tensorrt_rtx")


def assert_all_graphs_build(bundle, limits):
    engines = build_engines(bundle, limits)
    assert len(engines) == len([*bundle.glob("*coder*.onnx")]) >= 2
    assert all(engine.stat().st_size > 10_000 for engine in engines)


@pytest.mark.parametrize("precision", ["fp32", "fp16"])
def test_every_architecture_builds(random_model, precision):
    assert_all_graphs_build(getattr(random_model, precision), Limits())


@pytest.mark.parametrize("limits", [Limits(1, 1, 32), Limits(1, 1024)])
def test_the_extreme_limits_build(limits):
    assert_all_graphs_build(TINY_BUNDLE, limits)


def test_a_full_size_model_builds(tmp_path):
    export_bundle(STARTER, tmp_path / "bundle", "fp16")
    assert_all_graphs_build(tmp_path / "bundle", Limits())


def test_count_is_the_only_input_that_tensorrt_reads_on_the_host(random_model, trt):
    from edgenmt.runtime.backends.tensorrt.library import load_library

    logger, found = load_library(None).logger, []
    for graph in sorted(random_model.fp16.glob("*.onnx")):
        network = trt.Builder(logger).create_network(1 << int(trt.NetworkDefinitionCreationFlag.STRONGLY_TYPED))
        parser = trt.OnnxParser(network, logger)
        assert parser.parse_from_file(str(graph))
        found += [tensor.name for tensor in map(network.get_input, range(network.num_inputs)) if tensor.is_shape_tensor]
    assert found == ["count"]


@pytest.mark.parametrize(
    "damage",
    [lambda old: old[: len(old) // 2], lambda old: old[:-1] + bytes([old[-1] ^ 1]), lambda old: b"", None],
    ids=["truncated", "corrupt", "empty", "stale"],
)
def test_a_bad_engine_is_built_again_and_a_good_one_is_not(damage, caplog):
    bad, good = build_engines(TINY_BUNDLE, Limits())
    size, untouched = bad.stat().st_size, good.stat().st_mtime_ns
    bad.write_bytes(damage(bad.read_bytes()) if damage else good.read_bytes())
    assert build_engines(TINY_BUNDLE, Limits()) == [bad, good]
    assert (bad.stat().st_size, good.stat().st_mtime_ns) == (pytest.approx(size, rel=0.05), untouched)
    assert caplog.text.count("is damaged") == 1


def test_two_processes_at_once_build_each_engine_once():
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    processes = [subprocess.Popen([*CLI, "build", TINY_BUNDLE], **pipes) for _ in range(2)]
    (first, first_log), (second, second_log) = (process.communicate(timeout=300) for process in processes)
    assert [process.returncode for process in processes] == [0, 0]
    assert first == second
    assert (first_log + second_log).count("building") == 2


@pytest.mark.parametrize("moment", ["edgenmt.runtime.backends.tensorrt.builder._monitor", "os.fsync"])
def test_a_kill_during_a_build_harms_nothing(engine_cache, moment):
    program = (
        f"import os, unittest.mock, edgenmt.cli\nwith unittest.mock.patch('{moment}', "
        "lambda *_: os.kill(os.getpid(), 9)): edgenmt.cli.main()"
    )
    edgenmt("build", TINY_BUNDLE, command=[sys.executable, "-c", program], status=-signal.SIGKILL)
    assert edgenmt("build", TINY_BUNDLE).stdout.count("is ready") == 2
    assert sorted(path.suffix for path in engine_cache.iterdir()) == ["", ".engine", ".engine", ".limits"]


def test_a_read_only_bundle_builds_and_is_not_written_to(tmp_path):
    bundle = shutil.copytree(TINY_BUNDLE, tmp_path / "bundle")
    bundle.chmod(0o555)  # root can write all the same, so the times are compared too
    before = {path: path.stat().st_mtime_ns for path in [bundle, *bundle.iterdir()]}
    edgenmt("build", bundle, "--cache-dir", tmp_path / "elsewhere")
    assert {path: path.stat().st_mtime_ns for path in [bundle, *bundle.iterdir()]} == before
    assert len(list(tmp_path.glob("elsewhere/*.engine"))) == 2
    bundle.chmod(0o755)
