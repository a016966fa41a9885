"""Which backend runs, and what is said about it."""

import logging
import sys

import onnxruntime
import pytest
from typer.testing import CliRunner

from edgenmt.cli import app
from edgenmt.runtime import BackendError, EdgeNMTError, Translator
from tests.tiny_models import TINY_BUNDLE

pytestmark = pytest.mark.usefixtures("no_gpu_libraries")


@pytest.fixture
def _cuda_that_runs_on_the_cpu(no_gpu_libraries, monkeypatch):
    """As onnxruntime-gpu does without a GPU."""
    monkeypatch.setattr(onnxruntime, "get_available_providers", lambda: ["CUDAExecutionProvider"])
    monkeypatch.setattr(onnxruntime, "preload_dlls", lambda: print("Failed to load"))
    session = onnxruntime.InferenceSession
    monkeypatch.setattr("edgenmt.runtime.backends.onnxruntime.cuda.Session", lambda graph, *_, **__: session(graph))


def test_auto_tells_which_and_why(caplog):
    with caplog.at_level(logging.INFO):
        assert Translator(TINY_BUNDLE).backend_reason.startswith("not installed: tensorrt, cuda; it runs on ONNX")
    assert [record[1:] for record in caplog.record_tuples] == [
        (logging.INFO, "using the cpu backend (not installed: tensorrt, cuda)")
    ]


@pytest.mark.usefixtures("_cuda_that_runs_on_the_cpu")
def test_auto_warns_of_each_installed_backend_that_fails(board, caplog, capsys):
    assert Translator(TINY_BUNDLE, allow_build=False).backend == "cpu"
    [record] = caplog.records
    assert record.levelno == logging.WARNING
    assert "edgenmt build" in record.message
    assert "would run on the CPU" in record.message
    assert capsys.readouterr().out == ""


@pytest.mark.parametrize(("backend", "extra"), [("tensorrt", "tensorrt"), ("cuda", "gpu"), ("webgpu", "webgpu")])
def test_a_missing_backend_gives_the_install_command(backend, extra):
    with pytest.raises(EdgeNMTError, match=rf'pip install "\.\[{extra}\]"'):
        Translator(TINY_BUNDLE, backend=backend)


@pytest.mark.usefixtures("_cuda_that_runs_on_the_cpu")
def test_cuda_by_name_never_runs_on_the_cpu():
    with pytest.raises(BackendError, match="would run on the CPU"):
        Translator(TINY_BUNDLE, backend="cuda")


@pytest.mark.parametrize(
    ("module", "version", "device_index", "message"),
    [
        ("tensorrt", "8.5.2.2", 0, "too old; install 10.3"),
        ("tensorrt_rtx", "1.7.1", 0, "does not run on the Orin"),
        ("tensorrt", "10.3.0", 1, "there is no GPU 1"),
    ],
)
def test_tensorrt_by_name_fails_with_the_cause(board, module, version, device_index, message):
    board.install(module, version)
    with pytest.raises(BackendError, match=message):
        Translator(TINY_BUNDLE, backend="tensorrt", device_index=device_index)


def test_an_fp16_export_builds_where_it_can_and_else_names_the_command(board, tmp_path, monkeypatch):
    command = ["export", str(TINY_BUNDLE.parent / "checkpoint"), "--out", str(tmp_path / "my bundle"), "--fp16"]
    assert CliRunner().invoke(app, command).stdout.count("is ready") == 2
    monkeypatch.setitem(sys.modules, "tensorrt", None)
    assert f"on the device, run: edgenmt build '{tmp_path}/my bundle'\n" in CliRunner().invoke(app, command).stderr
