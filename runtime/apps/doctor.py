"""Finds out which backends work here, and whether they compute a bundle correctly."""

import json
from contextlib import closing
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Literal

from edgenmt.runtime.apps.system import describe_system
from edgenmt.runtime.backends import BACKENDS, open_backend, probe_backend
from edgenmt.runtime.backends.base import BackendSettings
from edgenmt.runtime.bundle import BUNDLE, Bundle
from edgenmt.runtime.errors import BundleError, EdgeNMTError
from edgenmt.runtime.options import require_whole
from edgenmt.runtime.samples import measure_agreement


@dataclass(frozen=True)
class Finding:
    status: Literal["ok", "unavailable", "failed"]
    detail: str


@dataclass(frozen=True)
class Report:
    ok: bool
    versions: dict[str, str | None]
    checks: dict[str, Finding]

    def as_json(self) -> str:
        return json.dumps(asdict(self), indent=2)

    def as_text(self) -> str:
        width = max(map(len, [*self.versions, *self.checks])) + 2
        versions = [f"{name:{width}}{value or 'not found'}" for name, value in self.versions.items()]
        checks = [f"{name:{width}}{finding.status}: {finding.detail}" for name, finding in self.checks.items()]
        return "\n".join([*versions, "", *checks])


def examine(folder: Path | None, settings: BackendSettings) -> Report:
    require_whole("device_index", settings.device_index, 0)
    versions, checks, bundle = describe_system(settings.device_index), {}, None
    if versions["onnxruntime"] and versions["onnxruntime-gpu"]:
        remedy = "run `pip uninstall onnxruntime onnxruntime-gpu`, then install one of them"
        checks["packages"] = Finding("failed", f"onnxruntime and onnxruntime-gpu overwrite each other; {remedy}")
    if folder:
        try:
            bundle = Bundle(folder)
            files = bundle.verify()
            checks["bundle"] = Finding("ok", f"{bundle.info.architecture}, {bundle.precision}; {files} checksums match")
        except BundleError as error:
            if not (folder / BUNDLE.index_file).exists():
                raise  # a wrong path is the user's slip, and no finding
            bundle, checks["bundle"] = None, Finding("failed", str(error))
    checks |= {name: _examine_backend(name, bundle, settings) for name in BACKENDS}
    failed = any(finding.status == "failed" for finding in checks.values())
    return Report(not failed and any(checks[name].status == "ok" for name in BACKENDS), versions, checks)


def _examine_backend(name: str, bundle: Bundle | None, settings: BackendSettings) -> Finding:
    try:
        if bundle and name != "cpu":
            bundle.require_gpu_precision()
        hardware = probe_backend(name, settings)
    except EdgeNMTError as error:
        return Finding("unavailable", str(error))
    if bundle is None:
        return Finding("ok", hardware)
    try:
        with closing(open_backend(name, bundle, settings)) as backend:
            agreement = measure_agreement(bundle, backend)
    except EdgeNMTError as error:
        return Finding("failed", str(error))
    if agreement.passed:
        return Finding("ok", f"{hardware}; {agreement}")
    remedy = "use another backend, and report this with --json"
    return Finding("failed", f"{hardware}; {agreement}, over the limit of {agreement.tolerance}; {remedy}")
