"""Measures a Jetson's energy use from its INA3221 power monitors."""

import statistics
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

_TOTAL_RAIL = "VDD_IN"
_COUNTED_IN_ANOTHER = "VDDQ_VDD2_1V8AO"  # AGX Orin has no total, and VIN_SYS_5V0 includes this rail
_SAMPLE_SECONDS = 0.05


class PowerMeter:
    def __init__(self, root: Path = Path("/")) -> None:
        rails: list[tuple[str, Path, Path]] = []
        for label in sorted(root.glob("sys/bus/i2c/devices/*/hwmon/hwmon*/in[123]_label")):
            millivolts, milliamps = (label.with_name(f"{kind}{label.name[2]}_input") for kind in ("in", "curr"))
            try:
                if label.with_name("name").read_text().strip() == "ina3221":
                    int(millivolts.read_text()), int(milliamps.read_text())
                    rails.append((label.read_text().strip(), millivolts, milliamps))
            except (OSError, ValueError):  # a channel that is switched off cannot be read
                continue
        totals = [rail for rail in rails if rail[0] == _TOTAL_RAIL]
        self._rails = totals or [rail for rail in rails if rail[0] != _COUNTED_IN_ANOTHER]
        self._samples: list[float] = []

    @property
    def mean_watts(self) -> float | None:
        """Of the whole board, during `measuring`. None where there is no monitor."""
        return statistics.fmean(self._samples) if self._samples else None

    @contextmanager
    def measuring(self) -> Iterator[None]:
        done = threading.Event()
        sampler = threading.Thread(target=self._sample, args=[done])
        sampler.start()
        try:
            yield
        finally:
            done.set()
            sampler.join()

    def _sample(self, done: threading.Event) -> None:
        while self._rails:
            self._samples.append(sum(int(mv.read_text()) * int(ma.read_text()) for _, mv, ma in self._rails) / 1e6)
            if done.wait(_SAMPLE_SECONDS):
                return
