"""`edgenmt doctor` and `edgenmt report`, on the CPU and the TensorRT stand-ins."""

import hashlib
import json
import logging
import shutil
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from typer.testing import CliRunner

from edgenmt.cli import app
from edgenmt.runtime import EdgeNMTError, InputError, Translator
from edgenmt.runtime.apps import bench, doctor
from edgenmt.runtime.apps.build import build_engines
from edgenmt.runtime.apps.doctor import examine
from edgenmt.runtime.backends.base import BackendSettings
from edgenmt.runtime.backends.tensorrt.runner import Runner
from edgenmt.runtime.backends.tensorrt.shapes import Limits
from tests.tiny_models import ROOT, TINY_BUNDLE

pytestmark = pytest.mark.usefixtures("no_gpu_libraries")

FIXTURES = ROOT / "tests" / "fixtures"
SMALL_LIMITS = Limits(max_batch_size=2, max_beam_size=1, max_source_length=32)


def replace_file(bundle, name, content):
    """As if export had written it, so that its checksum matches."""
    manifest = json.loads((bundle / "manifest.json").read_text())
    manifest["files"][name] = hashlib.sha256(content).hexdigest()
    (bundle / "manifest.json").write_text(json.dumps(manifest))
    (bundle / name).write_bytes(content)


def plant_in_steps(monkeypatch, fault):
    """`fault` takes the bucket and a step's downloads, and may change those."""
    step = Runner.step

    def faulty_step(runner, *arguments):
        fault(runner._bucket, downloads := step(runner, *arguments))
        return downloads

    monkeypatch.setattr(Runner, "step", faulty_step)


def test_doctor_runs_every_working_backend(board, random_model):
    done = CliRunner().invoke(app, ["doctor", str(random_model.fp16.with_name("fp16-shortlist")), "--json"])
    report = json.loads(done.stdout)
    assert (done.exit_code, report["ok"], report["advice"]) == (0, True, [])
    statuses = {name: check["status"] for name, check in report["checks"].items()}
    assert statuses == {"bundle": "ok", "tensorrt": "ok", "cuda": "unavailable", "webgpu": "unavailable", "cpu": "ok"}
    assert list(report["checks"]["tensorrt"]["gaps"]) == [
        f"batch {batch}, beam {beam}, length {length}"
        for batch in (1, 8, 32)
        for beam in (1, 5, 8)
        for length in (16, 48, 200)
    ]
    assert {"the shortlist"} < set(report["checks"]["cpu"]["gaps"])
    assert [report["versions"][name] for name in ("cuda", "tensorrt")] == ["12.6", "tensorrt 10.3.0"]


@pytest.mark.parametrize("limits", [SMALL_LIMITS, Limits(2, 2, 130)])
def test_doctor_keeps_to_the_engines_that_were_built(board, random_model, limits):
    built = len(build_engines(random_model.fp32, limits))
    assert examine(random_model.fp32, BackendSettings()).checks["tensorrt"].status == "ok"
    assert len(board.trt.state.built) == built


def test_doctor_catches_a_gpu_that_computes_wrongly(board, monkeypatch):
    plant_in_steps(monkeypatch, lambda _, found: found.update(best_ids=found["best_ids"][:, ::-1]))
    done = CliRunner().invoke(app, ["doctor", str(TINY_BUNDLE)])
    assert done.exit_code == 1
    assert [line.split()[0] for line in done.stdout.splitlines() if "failed:" in line] == ["tensorrt"]


@pytest.mark.parametrize("error", [0.3, -0.3, np.nan])
@pytest.mark.parametrize("shape", [(1, 1, 16), (8, 5, 48), (32, 8, 200)])
def test_doctor_names_the_one_shape_at_which_the_last_row_is_wrong(board, monkeypatch, shape, error):
    def fault(bucket, found):
        if bucket[:3] == shape:
            found["best_scores"][-1] += error

    plant_in_steps(monkeypatch, fault)
    report = examine(TINY_BUNDLE, BackendSettings())
    assert report.checks["tensorrt"].status == "failed"
    assert "for batch {}, beam {}, length {};".format(*shape) in report.checks["tensorrt"].detail
    assert "NaN" not in report.as_json()


@pytest.mark.parametrize(
    ("name", "fault"),
    [
        ("scores", lambda scores: np.where(scores > -1e30, np.float32(0), scores)),
        ("banned", np.zeros_like),
        ("banned", lambda banned: banned[:, :, :16]),
        ("banned", lambda banned: banned[:, :, :64]),
        ("parents", np.zeros_like),
        ("attended", np.zeros_like),
        ("attention", np.zeros_like),
    ],
)
def test_doctor_catches_a_gpu_that_gets_one_tensor_wrong(board, models, monkeypatch, name, fault):
    def faulty_step(runner, uploads, with_requested, step=Runner.step):
        if name in uploads:
            return step(runner, uploads | {name: fault(uploads[name])}, with_requested)
        downloads = step(runner, uploads, with_requested)
        return downloads | {name: fault(downloads[name])}

    build_engines(bundle := models / "subword" / "fp32", Limits(2, 3, 32))
    monkeypatch.setattr(Runner, "step", faulty_step)
    assert "over the limit" in examine(bundle, BackendSettings()).checks["tensorrt"].detail


def test_doctor_spells_at_every_shape(board, monkeypatch):
    shapes, spell_step = set(), Runner.spell_step
    monkeypatch.setattr(
        Runner, "spell_step", lambda self, *a, **k: shapes.add(self._bucket) or spell_step(self, *a, **k)
    )
    build_engines(bundle := FIXTURES / "v3" / "char" / "bundle", SMALL_LIMITS)
    assert examine(bundle, BackendSettings()).ok
    assert shapes == set(SMALL_LIMITS.buckets())


def test_an_unexpected_error_of_one_backend_is_a_finding(board, monkeypatch):
    plant_in_steps(monkeypatch, lambda bucket, found: bucket.no_such_name)
    checks = examine(TINY_BUNDLE, BackendSettings()).checks
    assert (checks["tensorrt"].status, checks["cpu"].status) == ("failed", "ok")
    assert checks["tensorrt"].detail.startswith("AttributeError")
    assert "faulty_step" in checks["tensorrt"].traceback


@pytest.mark.parametrize("version", ["v2-shared-weights", "v3"])
@pytest.mark.parametrize(
    "name",
    ["shortlist_step.part", "token_rows.part", "shortlist.json"],
)
def test_doctor_fails_a_bundle_that_a_translator_refuses(tmp_path, version, name):
    bundle = shutil.copytree(FIXTURES / version / "subword" / "int8-bundle", tmp_path / "bundle")
    replace_file(bundle, name, (bundle / name).read_bytes()[:100])
    with pytest.raises(EdgeNMTError) as refusal:
        Translator(bundle)
    report = examine(bundle, BackendSettings())
    assert not report.ok
    assert report.checks["cpu"].detail == str(refusal.value)


@pytest.mark.parametrize(
    ("bundle", "places"),
    [
        ("v1/subword/bundle", ["on TensorRT"]),
        ("v4/word/int8-bundle", ["native kernel"]),
        ("v2/char/bundle", ["on TensorRT"]),
        ("v5/char/int8-bundle", []),
        ("v3/subword/bundle", []),
    ],
)
def test_doctor_says_when_exporting_again_would_be_faster(bundle, places):
    report = examine(FIXTURES / bundle, BackendSettings())
    assert report.ok
    assert all(
        place in advice and "edgenmt export" in advice for place, advice in zip(places, report.advice, strict=True)
    )
    assert report.as_text().count("advice:") == len(places)


@pytest.mark.parametrize(("version", "warnings"), [("v2", 1), ("v3", 0)])
def test_so_does_build_even_with_cached_engines(board, caplog, version, warnings):
    build_engines(FIXTURES / version / "subword" / "bundle", Limits())
    caplog.clear()
    build_engines(FIXTURES / version / "subword" / "bundle", Limits())
    assert caplog.text.count("run `edgenmt export` on its checkpoint again") == warnings


def test_doctor_names_a_damaged_file_and_clashing_packages(tmp_path, monkeypatch):
    bundle = shutil.copytree(TINY_BUNDLE, tmp_path / "bundle")
    (bundle / "decoder_step.onnx").write_bytes(b"")
    monkeypatch.setattr(doctor.metadata, "version", lambda package: "1.23")
    report = examine(bundle, BackendSettings())
    assert not report.ok
    assert "decoder_step.onnx does not match its checksum" in report.checks["bundle"].detail
    assert "pip uninstall onnxruntime onnxruntime-gpu" in report.checks["packages"].detail


def test_a_jetsons_versions_are_read(tmp_path):
    made_up = {
        "proc/device-tree/model": "NVIDIA Jetson Orin Nano Developer Kit\0",
        "etc/nv_tegra_release": "# R36 (release), REVISION: 4.3, GCID: 1, BOARD: generic\n",
        "var/lib/dpkg/status": "Package: a\nVersion: 1\n\nPackage: nvidia-jetpack\nSection: meta\nVersion: 6.2+b77\n",
        "var/lib/nvpmodel/status": "pmode:0000 fmode:quiet\n",
        "proc/driver/nvidia/version": "NVRM version: NVIDIA UNIX Open Kernel Module for aarch64  540.4.0  Release\n",
    }
    assert doctor.describe_system(0, tmp_path)["board"] is None
    for name, text in made_up.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    found = doctor.describe_system(0, tmp_path)
    assert [found[name] for name in ("board", "jetpack", "jetson-linux", "power-mode", "driver")] == [
        "NVIDIA Jetson Orin Nano Developer Kit",
        "6.2+b77",
        "36.4.3",
        "0",
        "540.4.0",
    ]


@pytest.fixture
def report(board, monkeypatch, tmp_path):
    """Runs the command and returns its status and its file. Only this process has the stand-ins, so it measures too."""
    monkeypatch.setattr(bench, "ProcessPoolExecutor", lambda workers, context: ThreadPoolExecutor(workers))
    monkeypatch.setattr("edgenmt.cli._exit_cleanly_on_signals", lambda: None)
    monkeypatch.chdir(tmp_path)
    bundle = FIXTURES / "v3" / "subword" / "bundle"
    build_engines(bundle, Limits(2, 5, 32))

    def run(*flags, bundle=bundle):
        done = CliRunner().invoke(app, ["report", str(bundle), "--seconds", "0.01", *flags], catch_exceptions=False)
        return done.exit_code, json.loads((tmp_path / "edgenmt-report.json").read_text())

    return run


def test_a_report_has_parity_speed_and_warnings_but_none_of_the_text(board, report, tmp_path, caplog):
    board.trt.state.capturable = False
    (tmp_path / "lines").write_text("Mi amigo busca agua.\n")
    with caplog.at_level(logging.INFO, "edgenmt"):
        status, written = report("--input", "lines")
    assert (status, written["ok"], written["model"]["precision"]) == (0, True, "fp16")
    assert max(written["doctor"]["checks"]["tensorrt"]["gaps"].values()) < 0.05
    assert written["engine_activation_bytes"] == {"encoder.onnx": 4096, "decoder_step.onnx": 4096}
    assert [(run["beam_size"], list(run["backends"])) for run in written["bench"]] == [
        (1, ["tensorrt", "cpu"]),
        (5, ["tensorrt", "cpu"]),
    ]
    measured = written["bench"][1]["backends"]["tensorrt"]
    assert min(measured["p50_ms"], measured["sentences_per_second"]) > 0
    assert "joules_per_sentence" in measured
    assert any("cannot be captured" in line for line in written["log"])
    assert "amigo" not in json.dumps(written)


def test_a_failed_backend_is_reported_and_not_measured(report, monkeypatch):
    plant_in_steps(monkeypatch, lambda _, found: found.update(best_scores=found["best_scores"] - 1))
    status, written = report()
    assert (status, written["ok"], written["doctor"]["checks"]["tensorrt"]["status"]) == (1, False, "failed")
    assert [list(run["backends"]) for run in written["bench"]] == [["cpu"], ["cpu"]]


def test_a_report_fails_where_the_gpu_was_not_used(report):
    status, written = report(bundle=FIXTURES / "v3" / "subword" / "int8-bundle")
    assert (status, written["doctor"]["ok"], list(written["bench"][0]["backends"])) == (1, True, ["cpu"])
    assert "neither tensorrt nor cuda passed" in written["log"][-1]


@pytest.mark.parametrize("name", ["encoder.onnx", "shortlist.json", "sentencepiece.model"])
def test_a_damaged_bundle_is_reported_and_not_measured(report, tmp_path, name):
    bundle = shutil.copytree(FIXTURES / "v3" / "subword" / "bundle", tmp_path / "bundle")
    (bundle / name).write_bytes(b"")
    status, written = report(bundle=bundle)
    assert (status, written["bench"]) == (1, [])
    assert f"{name} does not match its checksum" in written["doctor"]["checks"]["bundle"]["detail"]


def test_a_failed_measurement_is_reported(report, monkeypatch):
    monkeypatch.setattr(Runner, "warm_up", lambda *arguments: 1 / 0)
    status, written = report()
    assert (status, written["doctor"]["ok"]) == (1, True)
    assert written["bench"][0]["unavailable"] == {"tensorrt": "ZeroDivisionError: division by zero"}


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--input", "lines", "--output", "./lines"], "would replace the text"),
        (["--output", "missing/report.json"], "cannot write"),
        (["--seconds", "0"], "above 0"),
    ],
)
def test_a_wrong_argument_is_refused_before_any_work(board, report, tmp_path, flags, message):
    (tmp_path / "lines").write_text("sal")
    with pytest.raises(InputError, match=message):
        report(*flags)
    assert not board.cuda.calls["cuGraphLaunch"]
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("lines", "sal")]
