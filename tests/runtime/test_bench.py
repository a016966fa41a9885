import json

import pytest
from typer.testing import CliRunner

from edgenmt.cli import app
from edgenmt.runtime import InputError
from edgenmt.runtime.apps.bench import run_bench
from edgenmt.runtime.apps.measure import measure
from edgenmt.runtime.apps.power import PowerMeter
from edgenmt.runtime.bundle import Bundle
from tests.tiny_models import TINY_BUNDLE

ORIN_NANO = [("ina3221", {"VDD_IN": (5000, 1200), "VDD_CPU_GPU_CV": (5000, 300), "VDD_SOC": (5000, 250)})]
AGX_ORIN = [
    ("ina3221", {"VDD_GPU_SOC": (19000, 200), "VDD_CPU_CV": (19000, 100), "VIN_SYS_5V0": (5000, 800)}),
    ("ina3221", {"NC": ("", ""), "VDDQ_VDD2_1V8AO": (5000, 100)}),
    ("another chip", {"VIN": (12000, 1000)}),
]


def make_up_sysfs(root, chips):
    for number, (name, rails) in enumerate(chips):
        (folder := root / f"sys/bus/i2c/devices/1-004{number}/hwmon/hwmon{number}").mkdir(parents=True)
        (folder / "name").write_text(f"{name}\n")
        for channel, (label, (millivolts, milliamps)) in enumerate(rails.items(), 1):
            for file, value in {"in{}_label": label, "in{}_input": millivolts, "curr{}_input": milliamps}.items():
                (folder / file.format(channel)).write_text(f"{value}\n")


@pytest.mark.parametrize(("chips", "watts"), [(ORIN_NANO, 6.0), (AGX_ORIN, 3.8 + 1.9 + 4.0), ([], None)])
def test_the_boards_power_counts_each_rail_once(tmp_path, chips, watts):
    make_up_sysfs(tmp_path, chips)
    meter = PowerMeter(tmp_path)
    with meter.measuring():
        pass
    assert meter.mean_watts == pytest.approx(watts)


def test_joules_are_power_over_throughput(tmp_path):
    make_up_sysfs(tmp_path, ORIN_NANO)
    measured = measure(TINY_BUNDLE, {"backend": "cpu"}, ["Un perro tiene pan."], {"beam_size": 1}, 0.01, tmp_path)
    assert measured.joules_per_sentence * measured.sentences_per_second == pytest.approx(6.0)
    assert measured.tokens_per_second / measured.sentences_per_second == pytest.approx(
        len(Bundle(TINY_BUNDLE).tokenizer.target.encode("A dog has bread.").ids)
    )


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
