"""`edgenmt report`: checks and measures a device in one go, for its owner to send to the maintainers."""

import json
import logging
from contextlib import closing, suppress
from dataclasses import asdict, dataclass, field
from pathlib import Path

from edgenmt.runtime.apps.bench import BenchReport, Workload, make_workload, measure_in_subprocess, recording_log
from edgenmt.runtime.apps.doctor import Diagnosis, examine
from edgenmt.runtime.backends import BACKENDS
from edgenmt.runtime.backends.base import BackendSettings
from edgenmt.runtime.backends.tensorrt import backend as tensorrt
from edgenmt.runtime.bundle.bundle import Bundle
from edgenmt.runtime.errors import BundleError, EdgeNMTError
from edgenmt.runtime.options import DEFAULT_BEAM_SIZE

logger = logging.getLogger(__name__)


@dataclass
class DeviceReport:
    """The result of `edgenmt report`: `doctor`'s findings and `bench`'s figures, and none of the translated text."""

    ok: bool
    model: dict[str, object]
    doctor: Diagnosis
    engine_activation_bytes: dict[str, int] = field(default_factory=dict)  # by graph, as TensorRT states them
    bench: list[BenchReport] = field(default_factory=list)  # greedy, then with the default beam
    log: list[str] = field(default_factory=list)

    def as_json(self) -> str:
        return json.dumps(asdict(self), indent=2)

    def as_text(self) -> str:
        return "\n\n".join([self.doctor.as_text(), *map(BenchReport.as_text, self.bench)])


def make_report(
    folder: Path, file: Path | None, seconds: float, settings: BackendSettings, encoding: str | None = None
) -> DeviceReport:
    """Verify every backend and benchmark those that pass. Failures go into the report; only a bad argument raises."""
    workload = None
    model: dict[str, object] = {}
    with suppress(BundleError):  # `examine` reports it
        bundle = Bundle(folder)
        workload = make_workload(bundle, file, seconds, encoding)  # first, so that a wrong argument builds no engine
        model = asdict(bundle.info) | {"precision": bundle.precision, "format_version": bundle.version}
        model["vocabulary_size"] = len(bundle.tokenizer.target.tokens)
    with recording_log() as log:
        logger.info("checking each backend against PyTorch's scores")
        doctor = examine(folder, settings)
        report = DeviceReport(doctor.ok, model, doctor)
        passed = [name for name in BACKENDS if doctor.checks[name].status == "ok" and doctor.checks[name].gaps]
        if "tensorrt" in passed:
            with suppress(EdgeNMTError), closing(tensorrt.load(bundle, settings)) as backend:  # `bench` reports it
                report.engine_activation_bytes = backend.activation_bytes()
        if workload and passed:
            report.bench = [_bench(folder, passed, workload, beam, settings) for beam in (1, DEFAULT_BEAM_SIZE)]
        has_nvidia_gpu = any(doctor.versions[name] for name in ("jetson-linux", "driver", "gpu"))
        if has_nvidia_gpu and not {"tensorrt", "cuda"}.intersection(passed):
            logger.warning(
                "this device has an NVIDIA GPU, but neither tensorrt nor cuda passed on it; their lines say why"
            )
            report.ok = False
        elif passed == ["cpu"]:
            logger.warning("only the CPU was checked, since no GPU backend works here")
    report.log = [record.getMessage() for record in log]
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
