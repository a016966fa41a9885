"""Which backend runs, what is said about it, and `edgenmt doctor`."""

import json
import logging
import shutil
import sys

import onnxruntime
import pytest
from typer.testing import CliRunner

from edgenmt.cli import app
from edgenmt.runtime import BackendError, EdgeNMTError, Translator
from edgenmt.runtime.apps import system
from edgenmt.runtime.apps.doctor import examine
from edgenmt.runtime.backends.base import BackendSettings
from edgenmt.runtime.backends.tensorrt.runner import Runner
from tests.tiny_models import TINY_BUNDLE


@pytest.fixture(autouse=True)
def _no_gpu_libraries(monkeypatch):
    for name in ("tensorrt", "tensorrt_rtx", "onnxruntime_ep_webgpu"):
        monkeypatch.setitem(sys.modules, name, None)
    monkeypatch.delitem(sys.modules, "edgenmt.runtime.backends.webgpu", raising=False)
    monkeypatch.setattr(onnxruntime, "get_available_providers", lambda: ["CPUExecutionProvider"])


@pytest.fixture
def _cuda_that_runs_on_the_cpu(monkeypatch):
    """As onnxruntime-gpu does without a GPU."""
    monkeypatch.setattr(onnxruntime, "get_available_providers", lambda: ["CUDAExecutionProvider"])
    monkeypatch.setattr(onnxruntime, "preload_dlls", lambda: print("Failed to load"))
    session = onnxruntime.InferenceSession
    monkeypatch.setattr("edgenmt.runtime.backends.cuda.Session", lambda graph, *_, **__: session(graph))


def test_auto_tells_which_and_why(caplog):
    with caplog.at_level(logging.INFO):
        assert Translator(TINY_BUNDLE).backend_reason == "not installed: tensorrt, cuda"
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


def test_doctor_runs_every_working_backend(board, random_model):
    done = CliRunner().invoke(app, ["doctor", str(random_model.fp16), "--json"])
    report = json.loads(done.stdout)
    assert (done.exit_code, report["ok"]) == (0, True)
    statuses = {name: check["status"] for name, check in report["checks"].items()}
    assert statuses == {"bundle": "ok", "tensorrt": "ok", "cuda": "unavailable", "webgpu": "unavailable", "cpu": "ok"}
    assert "of 63 predictions" in report["checks"]["tensorrt"]["detail"]
    assert [report["versions"][name] for name in ("cuda", "tensorrt")] == ["12.6", "tensorrt 10.3.0"]


def test_doctor_catches_a_gpu_that_computes_wrongly(board, monkeypatch):
    step = Runner.step
    monkeypatch.setattr(Runner, "step", lambda *given: (found := step(*given))._replace(ids=found.ids[:, ::-1]))
    done = CliRunner().invoke(app, ["doctor", str(TINY_BUNDLE)])
    assert done.exit_code == 1
    assert [line.split()[0] for line in done.stdout.splitlines() if "failed:" in line] == ["tensorrt"]


def test_doctor_names_a_damaged_file_and_clashing_packages(tmp_path, monkeypatch):
    bundle = shutil.copytree(TINY_BUNDLE, tmp_path / "bundle")
    (bundle / "decoder_step.onnx").write_bytes(b"")
    monkeypatch.setattr(system.metadata, "version", lambda package: "1.23")
    report = examine(bundle, BackendSettings())
    assert not report.ok
    assert "decoder_step.onnx does not match its checksum" in report.checks["bundle"].detail
    assert "pip uninstall onnxruntime onnxruntime-gpu" in report.checks["packages"].detail


def test_a_jetsons_versions_are_read(tmp_path):
    made_up = {
        "proc/device-tree/model": "NVIDIA Jetson Orin Nano Developer Kit\0",
        "etc/nv_tegra_release": "# R36 (release), REVISION: 4.3, GCID: 1, BOARD: generic\n",
        "var/lib/dpkg/status": "Package: a\nVersion: 1\n\nPackage: nvidia-jetpack\nSection: meta\nVersion: 6.2+b77\n",
        "proc/driver/nvidia/version": "NVRM version: NVIDIA UNIX Open Kernel Module for aarch64  540.4.0  Release\n",
    }
    assert system.describe_system(0, tmp_path)["board"] is None
    for name, text in made_up.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    found = system.describe_system(0, tmp_path)
    assert [found[name] for name in ("board", "jetpack", "jetson-linux", "driver")] == [
        "NVIDIA Jetson Orin Nano Developer Kit",
        "6.2+b77",
        "36.4.3",
        "540.4.0",
    ]
