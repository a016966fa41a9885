import inspect
import json
import sys
import time
from dataclasses import replace

import pytest

from edgenmt.runtime import Translator
from edgenmt.runtime.apps import power
from edgenmt.runtime.apps.bench import BenchReport, Measurement, measure
from edgenmt.runtime.apps.power import PowerMeter
from edgenmt.runtime.bundle.bundle import Bundle
from tests.conftest import import_or_skip_outside_ci
from tests.stand_ins.nvml import Card, StandInCudaLibrary, StandInNvml
from tests.tiny_models import TINY_BUNDLE

MODULE, BOARD, CARD = "Jetson module", "Jetson module and carrier board", "graphics card"


def ina3221(**rails):
    """The chip's sysfs files, from each rail's millivolts and milliamps."""
    files = {"name": "ina3221", "in7_label": "sum of shunt voltages", "in7_input": 4000}
    for channel, (label, (millivolts, milliamps)) in enumerate(rails.items(), 1):
        files |= {f"in{channel}_label": label, f"in{channel}_input": millivolts, f"curr{channel}_input": milliamps}
    return files


def ina238(microwatts, **files):
    return {"name": "ina238", "in0_input": 2, "in1_input": 28000, "power1_input": microwatts, **files}


ORIN_NANO = [ina3221(VDD_IN=(5000, 1200), VDD_CPU_GPU_CV=(5000, 300), VDD_SOC=(5000, 250))]
AGX_ORIN = [
    ina3221(VDD_GPU_SOC=(19000, 200), VDD_CPU_CV=(19000, 100), VIN_SYS_5V0=(5000, 800)),
    ina3221(NC=("", ""), VDDQ_VDD2_1V8AO=(5000, 100)),
]
THOR_MODULE = ina3221(VDD_GPU=(12000, 500), VDD_CPU_SOC_MSS=(12000, 600), VIN_SYS_5V0=(5000, 1000))
MACHINES = {
    "Orin Nano": (ORIN_NANO, 6.0, MODULE),
    "AGX Orin": (AGX_ORIN, 3.8 + 1.9 + 4.0, MODULE),
    "AGX Orin with a carrier's own chips": ([*AGX_ORIN, ina3221(CAMERA=(5000, 90)), ina238(1_000_000)], 9.7, MODULE),
    "AGX Orin with a rail off": ([{**AGX_ORIN[0], "curr1_input": ""}, AGX_ORIN[1]], None, None),
    "Thor": ([THOR_MODULE, ina238(25_200_000, label="VIN")], 25.2, BOARD),
    "Thor with no label": ([THOR_MODULE, ina238(25_200_000)], 25.2, BOARD),
    "Thor with no INA238": ([THOR_MODULE], 6.0 + 7.2 + 5.0, MODULE),
    "Thor with an unreadable INA238": ([THOR_MODULE, ina238("", label="VIN")], 18.2, MODULE),
    "Thor with an INA238 on another rail": ([THOR_MODULE, ina238(1_000_000, label="FAN")], 18.2, MODULE),
    "Thor with two unlabelled INA238s": ([THOR_MODULE, ina238(1_000_000), ina238(25_200_000)], 18.2, MODULE),
    "another board with the same chips": ([ina3221(USB=(5000, 90)), ina238(1_000_000, label="VIN")], None, None),
    "no monitor": ([], None, None),
}


def make_up_sysfs(root, chips):
    for number, files in enumerate(chips):
        (folder := root / f"sys/bus/i2c/devices/1-004{number}/hwmon/hwmon{number}").mkdir(parents=True)
        for name, value in files.items():
            (folder / name).write_text(f"{value}\n")


def read_meter(root, cuda_device=None, during=lambda: None):
    meter = PowerMeter(root, cuda_device)
    with meter.measuring():
        during()
    return meter.mean_watts, meter.covers


@pytest.fixture
def nvml(monkeypatch):
    """Stand-ins for two cards, which CUDA numbers in the reverse of NVML's order."""
    nvml = StandInNvml([Card("0000:01:00.0", 50), Card("0000:65:00.0", 200)])
    monkeypatch.setitem(sys.modules, "pynvml", nvml)
    monkeypatch.setattr(power, "CDLL", lambda name: StandInCudaLibrary(nvml.cards[::-1]))
    yield nvml
    assert not nvml.users, "NVML was not shut down"


@pytest.fixture
def brief_phases(monkeypatch):
    """Even the shortest phase may give a card's figure, so that a None has another cause."""
    monkeypatch.setattr(power, "_NVML_SECONDS", 0)


@pytest.mark.parametrize("machine", MACHINES)
def test_a_jetsons_power_counts_each_watt_once(tmp_path, machine):
    chips, watts, covers = MACHINES[machine]
    make_up_sysfs(tmp_path, chips)
    assert read_meter(tmp_path) == (pytest.approx(watts), covers)


def test_a_rail_that_stops_answering_gives_no_figure(tmp_path):
    def lose_the_rail():
        time.sleep(0.1)
        next(tmp_path.rglob("curr1_input")).unlink()
        time.sleep(0.3)

    make_up_sysfs(tmp_path, ORIN_NANO)
    assert read_meter(tmp_path, during=lose_the_rail) == (None, None)


@pytest.mark.parametrize(("lacking", "tolerance"), [("has_power", 0.1), ("has_counter", 1e-6)])
def test_a_card_is_read_by_its_counter_or_else_its_power(tmp_path, nvml, lacking, tolerance):
    setattr(nvml.cards[1], lacking, False)
    assert read_meter(tmp_path, 0, lambda: time.sleep(0.2)) == (None, None)
    nvml.cards[1].made = time.perf_counter()
    assert read_meter(tmp_path, 0, lambda: time.sleep(1.4)) == (pytest.approx(200, rel=tolerance), CARD)


@pytest.mark.parametrize("fault", ["no package", "no driver", "no libcuda", "no device", "no sensor", "stuck", "lost"])
def test_a_card_that_cannot_be_read_gives_no_figure(tmp_path, nvml, brief_phases, monkeypatch, caplog, fault):
    def fail_to_load(name):
        raise OSError(name)

    def work():
        time.sleep(0.15)
        if fault == "lost":
            card.has_counter = False

    card = nvml.cards[1]
    nvml.has_driver = fault != "no driver"
    card.has_counter = card.has_power = fault != "no sensor"
    if fault == "stuck":
        card.watts = 0
    if fault == "no package":
        monkeypatch.setitem(sys.modules, "pynvml", None)
    if fault == "no libcuda":
        monkeypatch.setattr(power, "CDLL", fail_to_load)
    assert read_meter(tmp_path, 2 if fault == "no device" else 0, work) == (None, None)
    assert ("nvidia-ml-py" in caplog.text) == (fault == "no package")


def test_an_error_in_the_measured_work_passes_through(tmp_path, nvml):
    with pytest.raises(FileNotFoundError):
        read_meter(tmp_path, 0, (tmp_path / "absent").read_text)


def test_a_jetson_is_never_read_as_a_card(tmp_path, nvml, brief_phases):
    (tmp_path / "etc").mkdir()
    (tmp_path / "etc/nv_tegra_release").touch()
    assert read_meter(tmp_path, 0, lambda: time.sleep(0.15)) == (None, None)
    make_up_sysfs(tmp_path, ORIN_NANO)
    assert read_meter(tmp_path, 0) == (6.0, MODULE)


@pytest.mark.parametrize(
    ("backend", "arguments", "watts"),
    [("tensorrt", {}, 200), ("cuda", {"device_index": 1}, 50), ("cpu", {}, None), ("webgpu", {}, None)],
)
def test_only_cuda_backends_report_their_cards_energy(
    tmp_path, nvml, brief_phases, monkeypatch, backend, arguments, watts
):
    monkeypatch.setattr(Translator, "backend", backend)  # the CPU does the work under that name
    for card in nvml.cards:
        card.has_counter = False
        card.made -= 1
    measured = measure(TINY_BUNDLE, {"backend": "cpu", **arguments}, ["Un perro."], {"beam_size": 1}, 0.01, tmp_path)
    assert measured.joules_per_sentence == (watts and pytest.approx(watts / measured.sentences_per_second))
    assert measured.energy_covers == (watts and CARD)


def test_the_nvml_stand_in_has_the_real_names_and_arguments():
    real, stand_in = import_or_skip_outside_ci("pynvml"), StandInNvml([])
    assert issubclass(real.NVMLError, Exception)
    names = [name for name in vars(StandInNvml) if name.startswith("nvml")]
    assert len(names) == 5
    for name in names:
        assert inspect.signature(getattr(stand_in, name)) == inspect.signature(getattr(real, name)), name


def test_the_report_says_what_the_energy_covers():
    on_card = Measurement(1, 2, 3, 4000, 50000, 600, 0.07, CARD)
    on_cpu = replace(on_card, joules_per_sentence=None, energy_covers=None)
    report = BenchReport("text", 1, {"cuda": on_card, "cpu": on_cpu}, {})
    assert [" ".join(line.split()) for line in report.as_text().splitlines()[1:]] == [
        "backend load s p50 ms p95 ms sentences/s tokens/s peak MB J/sentence",
        "cuda 1.00 2.00 3.00 4,000 50,000 600 0.0700",
        "cpu 1.00 2.00 3.00 4,000 50,000 600 -",
        "J/sentence of cuda covers the graphics card",
    ]
    assert [row["energy_covers"] for row in json.loads(report.as_json())["backends"].values()] == [CARD, None]


def test_joules_are_power_over_throughput(tmp_path):
    make_up_sysfs(tmp_path, ORIN_NANO)
    measured = measure(TINY_BUNDLE, {"backend": "cpu"}, ["Un perro tiene pan."], {"beam_size": 1}, 0.01, tmp_path)
    assert measured.joules_per_sentence * measured.sentences_per_second == pytest.approx(6.0)
    assert measured.energy_covers == MODULE
    assert measured.tokens_per_second / measured.sentences_per_second == pytest.approx(
        len(Bundle(TINY_BUNDLE).tokenizer.target.encode("A dog has bread.").ids)
    )
