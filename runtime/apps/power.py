"""Measures the power that a Jetson or an NVIDIA graphics card draws."""

import logging
import math
import statistics
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from ctypes import CDLL, byref, c_int, create_string_buffer
from functools import partial
from importlib import import_module
from pathlib import Path

logger = logging.getLogger(__name__)

# Each module's INA3221 rails that do not overlap. Its other rails are fed from these.
_THOR_RAILS = ("VDD_GPU", "VDD_CPU_SOC_MSS", "VIN_SYS_5V0")
_MODULE_RAILS = (
    ("VDD_IN",),  # Orin Nano and Orin NX
    ("VDD_GPU_SOC", "VDD_CPU_CV", "VIN_SYS_5V0"),  # AGX Orin, whose VIN_SYS_5V0 includes VDDQ_VDD2_1V8AO
    _THOR_RAILS,
)
_SAMPLE_SECONDS = 0.05
# NVML's energy counter moves in coarse steps, and from Ampere on its power is a mean of the past second.
_NVML_SECONDS = 1.0

Reading = Callable[[], float | None]  # None when the sensor gives nothing


class PowerMeter:
    """Measures the mean power drawn during `measuring()`: by a Jetson, or else by the card with index `cuda_device`.

    `mean_watts`, and `covers`, which names the hardware that drew them, stay None unless every reading succeeds.
    """

    def __init__(self, root: Path = Path("/"), cuda_device: int | None = None) -> None:
        self._root = root
        self._cuda_device = cuda_device
        self.mean_watts: float | None = None
        self.covers: str | None = None

    @contextmanager
    def measuring(self) -> Iterator[None]:
        self.mean_watts = self.covers = None
        # Thor has NVML too, but its GPU is no graphics card.
        is_jetson = (self._root / "etc/nv_tegra_release").exists()
        with ExitStack() as stack:
            if monitor := _find_jetson_monitor(self._root):
                stack.enter_context(self._sampling(*monitor))
            elif self._cuda_device is not None and not is_jetson:
                self._start_on_card(self._cuda_device, stack)
            yield

    def _start_on_card(self, cuda_device: int, stack: ExitStack) -> None:
        """Measure a graphics card's power through NVML until `stack` closes, if the card and its driver allow."""
        try:
            nvml = import_module("pynvml")
        except ImportError:
            logger.warning("the card's energy is not measured; run `pip install nvidia-ml-py`")
            return
        with suppress(nvml.NVMLError, OSError):
            nvml.nvmlInit()
            stack.callback(_call_or_none, nvml.nvmlShutdown, nvml.NVMLError)
            card = nvml.nvmlDeviceGetHandleByPciBusId(_pci_bus_id(cuda_device))

            def read_joules() -> float | None:
                return _call_or_none(lambda: nvml.nvmlDeviceGetTotalEnergyConsumption(card) / 1e3, nvml.NVMLError)

            def read_watts() -> float | None:
                return _call_or_none(lambda: nvml.nvmlDeviceGetPowerUsage(card) / 1e3, nvml.NVMLError)

            if read_joules():  # cards before Volta have no counter
                stack.enter_context(self._counting("graphics card", read_joules))
            else:
                stack.enter_context(self._sampling("graphics card", read_watts, delay=_NVML_SECONDS))

    @contextmanager
    def _counting(self, covers: str, read_joules: Reading) -> Iterator[None]:
        """Measure mean power by reading an energy counter before and after the block."""
        before = read_joules()
        started = time.perf_counter()
        yield
        after = read_joules()
        seconds = time.perf_counter() - started
        if before is not None and after is not None and seconds >= _NVML_SECONDS:
            self._record(covers, (after - before) / seconds)

    @contextmanager
    def _sampling(self, covers: str, read_watts: Reading, delay: float = 0) -> Iterator[None]:
        """Measure mean power by sampling it on a thread during the block, starting after `delay` seconds."""
        samples: list[float | None] = []
        done = threading.Event()

        def sample() -> None:
            if delay and done.wait(delay):
                return
            samples.append(read_watts())
            while not done.wait(_SAMPLE_SECONDS):
                samples.append(read_watts())

        sampler = threading.Thread(target=sample)
        sampler.start()
        try:
            yield
        finally:
            done.set()
            sampler.join()
        readings = [watts for watts in samples if watts is not None]
        if readings and len(readings) == len(samples):
            self._record(covers, statistics.fmean(readings))

    def _record(self, covers: str, watts: float) -> None:
        if watts > 0:  # anything else is a sensor that is stuck or was reset
            self.mean_watts = watts
            self.covers = covers


def _find_jetson_monitor(root: Path) -> tuple[str, Reading] | None:
    """Find a Jetson's power monitors, and return the hardware that they cover and a function that reads its watts."""
    rails: dict[str, list[Path]] = {}  # by label: the files of millivolts and milliamps
    board_inputs: list[list[Path]] = []  # each the file of microwatts
    for chip in sorted(root.glob("sys/bus/i2c/devices/*/hwmon/hwmon*")):
        name = _read_text(chip / "name")
        if name == "ina3221":
            for channel in (1, 2, 3):
                label = _read_text(chip / f"in{channel}_label")
                rails[label] = [chip / f"in{channel}_input", chip / f"curr{channel}_input"]
        elif name == "ina238" and _read_text(chip / "label") in ("VIN", ""):
            board_inputs.append([chip / "power1_input"])

    candidates = []
    # Thor's INA238 is at the carrier board's input, so it includes the module's rails. Not every carrier has one.
    if rails.keys() >= set(_THOR_RAILS) and len(board_inputs) == 1:
        candidates.append(("Jetson module and carrier board", board_inputs))
    for labels in _MODULE_RAILS:
        if rails.keys() >= set(labels):
            candidates.append(("Jetson module", [rails[label] for label in labels]))
    for covers, files in candidates:
        if _read_rails(files) is not None:
            return covers, partial(_read_rails, files)
    return None


def _read_rails(rails: list[list[Path]]) -> float | None:
    """Return the total watts of a Jetson's power rails. The numbers in each rail's files multiply to microwatts."""
    try:
        return sum(math.prod(int(file.read_text()) for file in files) for files in rails) / 1e6
    except (OSError, ValueError):  # a channel that is switched off cannot be read
        return None


def _read_text(file: Path) -> str:
    """A sysfs attribute, or "" if it cannot be read."""
    try:
        return file.read_text(errors="replace").strip()
    except OSError:
        return ""


def _call_or_none(call: Callable[[], float], error: type[Exception]) -> float | None:
    try:
        return call()
    except error:
        return None


def _pci_bus_id(cuda_device: int) -> str:
    """A CUDA device's PCI address. NVML numbers cards in another order, and ignores CUDA_VISIBLE_DEVICES."""
    # The `gpu` extra has no cuda-bindings, so this calls the driver itself.
    driver = CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
    device = c_int()
    bus_id = create_string_buffer(32)
    if (
        driver.cuInit(0)
        or driver.cuDeviceGet(byref(device), cuda_device)
        or driver.cuDeviceGetPCIBusId(bus_id, len(bus_id), device)
    ):
        raise OSError(f"CUDA gives no PCI address for device {cuda_device}")
    return bus_id.value.decode()
