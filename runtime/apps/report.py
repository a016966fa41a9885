"""Checks and measures a device in one go, for its owner to send to the maintainers."""

import json
import logging
import sys
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import asdict, dataclass, field
from logging.handlers import BufferingHandler
from pathlib import Path

from edgenmt.runtime.apps.bench import BenchReport, Workload, make_workload, measure_in_subprocess
from edgenmt.runtime.apps.doctor import Report, examine
from edgenmt.runtime.backends import BACKENDS, tensorrt
from edgenmt.runtime.backends.base import BackendSettings
from edgenmt.runtime.bundle.bundle import Bundle
from edgenmt.runtime.options import DEFAULT_BEAM_SIZE

logger = logging.getLogger(__name__)


@dataclass
class DeviceReport:
    """What `doctor` found and `bench` measured. It holds none of the text that was translated."""

    ok: bool
    model: dict[str, object]
    doctor: Report
    engine_activation_bytes: dict[str, int] = field(default_factory=dict)  # by graph, as TensorRT states them
    bench: list[BenchReport] = field(default_factory=list)  # greedy, then with the default beam
    log: list[str] = field(default_factory=list)

    def as_json(self) -> str:
        return json.dumps(asdict(self), indent=2)

    def as_text(self) -> str:
        return "\n\n".join([self.doctor.as_text(), *map(BenchReport.as_text, self.bench)])


def make_report(folder: Path, file: Path | None, seconds: float, settings: BackendSettings) -> DeviceReport:
    """Check every backend, then measure those that passed. A backend's failure is reported, not raised."""
    bundle = Bundle(folder)
    workload = make_workload(
        bundle, file, seconds
    )  # first, so that a wrong argument is refused before minutes of building
    model = {
        **asdict(bundle.info),
        "vocabulary_size": len(bundle.tokenizer.target.tokens),
        "precision": bundle.precision,
        "format_version": bundle.version,
    }
    with _recording_log() as log:
        logger.info("checking each backend against PyTorch's scores")
        doctor = examine(folder, settings)
        report = DeviceReport(doctor.ok, model, doctor, log=log)
        passed = [name for name in BACKENDS if doctor.checks[name].status == "ok"]
        if "tensorrt" in passed:
            with closing(tensorrt.load(bundle, settings)) as backend:
                report.engine_activation_bytes = backend.activation_bytes()
        for beam_size in (1, DEFAULT_BEAM_SIZE) if passed else ():
            report.bench.append(_bench(folder, passed, workload, beam_size, settings))
    report.ok &= not any(bench.unavailable for bench in report.bench)
    return report


def _bench(
    folder: Path, names: list[str], workload: Workload, beam_size: int, settings: BackendSettings
) -> BenchReport:
    report = BenchReport(workload.description, beam_size, {}, {})
    for name in names:
        arguments = {"backend": name, "device_index": settings.device_index, "cache_dir": settings.cache_dir}
        try:
            report.backends[name] = measure_in_subprocess(folder, arguments, workload, beam_size)
        except Exception as error:  # whatever fails on a device is what the report is for
            report.unavailable[name] = f"{type(error).__name__}: {error}"
    return report


@contextmanager
def _recording_log() -> Iterator[list[str]]:
    """A list that holds, when the block ends, what edgenmt logged in it, such as TensorRT's warnings."""
    handler, lines = BufferingHandler(capacity=sys.maxsize), list[str]()
    logging.getLogger("edgenmt").addHandler(handler)
    try:
        yield lines
    finally:
        logging.getLogger("edgenmt").removeHandler(handler)
        lines += [record.getMessage() for record in handler.buffer]
