import json

import pytest
from typer.testing import CliRunner

from edgenmt.cli import app
from edgenmt.runtime import InputError
from edgenmt.runtime.apps.bench import run_bench
from tests.tiny_models import TINY_BUNDLE


def test_bench_reports_each_backend_or_why_not():
    report = run_bench(TINY_BUNDLE, None, None, 1, 0.01, {})
    assert {*report.backends, *report.unavailable} == {"tensorrt", "cuda", "webgpu", "cpu"}
    cpu = report.backends["cpu"]
    assert 0 < cpu.p50_ms <= cpu.p95_ms
    assert 20 < cpu.peak_memory_mb < 2000
    assert "made-up sentences" in report.as_text()
    assert f" {cpu.p95_ms:.2f} " in report.as_text()


def test_bench_prints_json_for_the_users_lines(random_model, tmp_path):
    (file := tmp_path / "text").write_text("sal y pan\n\n")
    command = ["bench", str(random_model.int8), "--input", str(file), "--seconds", "0.01", "--json"]
    report = json.loads(CliRunner().invoke(app, command).stdout)
    assert (report["text"], list(report["backends"])) == (str(file), ["cpu"])
    file.write_text("1 2 3\n")
    with pytest.raises(InputError, match="no words"):
        run_bench(random_model.int8, file, None, 1, 0.01, {})
