"""`edgenmt doctor`: finds out which backends work here, and whether they compute a bundle correctly."""

import json
import math
import platform
import re
import traceback
from dataclasses import asdict, dataclass, field
from importlib import metadata
from pathlib import Path
from typing import Literal

from edgenmt.runtime.apps.bench import MADE_UP_LENGTH_CAP, made_up_lines
from edgenmt.runtime.backends import BACKENDS, cpu, probe_backend
from edgenmt.runtime.backends.base import BackendSettings
from edgenmt.runtime.backends.tensorrt.driver import find_gpu
from edgenmt.runtime.backends.tensorrt.library import load_library
from edgenmt.runtime.bundle.bundle import BUNDLE, Bundle
from edgenmt.runtime.errors import BundleError, EdgeNMTError, optional_imports
from edgenmt.runtime.options import require_whole
from edgenmt.runtime.translator import Translator
from edgenmt.runtime.verification import verify_backend

_BATCH_LINES = 4
_REMEDY = "use another backend, and send us what `edgenmt report BUNDLE` writes"


@dataclass(frozen=True)
class Finding:
    """The outcome of one of the checks of `edgenmt doctor`."""

    status: Literal["ok", "unavailable", "failed"]
    detail: str
    gaps: dict[str, float | None] = field(default_factory=dict)  # largest difference from PyTorch; None for NaN
    traceback: str | None = None  # of an error that edgenmt did not expect


@dataclass(frozen=True)
class Diagnosis:
    """The result of `edgenmt doctor`: software versions, and a finding for the bundle and each backend."""

    ok: bool
    versions: dict[str, str | None]
    checks: dict[str, Finding]
    advice: list[str]

    def as_json(self) -> str:
        return json.dumps(asdict(self), indent=2)

    def as_text(self) -> str:
        width = max(map(len, [*self.versions, *self.checks])) + 2
        versions = [f"{name:{width}}{value or 'not found'}" for name, value in self.versions.items()]
        checks = [f"{name:{width}}{finding.status}: {finding.detail}" for name, finding in self.checks.items()]
        return "\n".join([*versions, "", *checks, *(f"\nadvice: {advice}" for advice in self.advice)])


def examine(folder: Path | None, settings: BackendSettings) -> Diagnosis:
    """Check every backend, and verify the bundle in `folder` on each if one is given."""
    require_whole("device_index", settings.device_index, 0)
    versions = describe_system(settings.device_index)
    checks = {}
    bundle = None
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
                raise  # a wrong path is a usage error, not a failed check
            bundle = None
            checks["bundle"] = Finding("failed", str(error))
    checks |= {name: _examine_backend(name, bundle, settings) for name in BACKENDS}
    failed = any(finding.status == "failed" for finding in checks.values())
    advice = list(bundle.export_again_advice().values()) if bundle else []
    return Diagnosis(not failed and any(checks[name].status == "ok" for name in BACKENDS), versions, checks, advice)


def _examine_backend(name: str, bundle: Bundle | None, settings: BackendSettings) -> Finding:
    try:
        if bundle and name != "cpu":
            bundle.require_gpu_precision()
        hardware = cpu.probe(settings, bundle) if name == "cpu" else probe_backend(name, settings)
    except EdgeNMTError as error:
        return Finding("unavailable", str(error))
    if bundle is None:
        return Finding("ok", hardware)
    try:
        agreement = verify_backend(bundle, name, settings)
        if agreement.passed:
            _translate(bundle, name, settings)
    except EdgeNMTError as error:
        return Finding("failed", str(error))
    except Exception as error:  # a GPU library may raise anything, and the other backends still need their check
        cause = " ".join(f"{type(error).__name__}: {error}".split())
        return Finding("failed", f"{cause}; {_REMEDY}", traceback=traceback.format_exc())
    gaps = {run: gap if math.isfinite(gap) else None for run, gap in agreement.gaps.items()}
    if agreement.passed:
        return Finding("ok", f"{hardware}; {agreement}", gaps)
    first, *others = agreement.failures
    where = f"{first}, and {len(others)} more" if others else first
    return Finding(
        "failed", f"{hardware}; {agreement}, over the limit of {agreement.tolerance} for {where}; {_REMEDY}", gaps
    )


def _translate(bundle: Bundle, name: str, settings: BackendSettings) -> None:
    """Translate one line and then several with a real `Translator`, to show any error that an application would get."""
    lines = made_up_lines(bundle)[:_BATCH_LINES]
    with Translator(
        bundle.folder, backend=name, device_index=settings.device_index, cache_dir=settings.cache_dir
    ) as translator:
        for texts in (lines[:1], lines):
            translator.translate_batch(texts, beam_size=1, max_decoding_length=MADE_UP_LENGTH_CAP)


_PACKAGES = ("edgenmt", "numpy", "cuda-bindings", "onnxruntime", "onnxruntime-gpu", "onnxruntime-ep-webgpu")


def describe_system(device_index: int, root: Path = Path("/")) -> dict[str, str | None]:
    """Return the names and versions of the board, GPU, driver and libraries, with None for what is absent."""

    def find(path: str, pattern: str) -> str | None:
        try:
            match = re.search(pattern, (root / path).read_text(errors="replace"), re.MULTILINE)
        except OSError:
            return None
        return ".".join(match.groups()) if match else None

    return {
        "system": platform.platform(),
        "python": platform.python_version(),
        "board": find("proc/device-tree/model", r"([^\0\n]+)"),
        "jetpack": find("var/lib/dpkg/status", r"^Package: nvidia-jetpack(?:-runtime)?\n(?:.+\n)*?Version: (\S+)"),
        "jetson-linux": find("etc/nv_tegra_release", r"R(\d+) \(release\), REVISION: ([\d.]+)"),
        "power-mode": find("var/lib/nvpmodel/status", r"pmode:0*(\d+)"),
        "driver": find("proc/driver/nvidia/version", r"^NVRM version:.*?\s(\d+\.\d+(?:\.\d+)?)\s"),
        **_describe_gpu(device_index),
        "tensorrt": _tensorrt_version(),
        **{package: _version(package) for package in _PACKAGES},
    }


def _describe_gpu(index: int) -> dict[str, str | None]:
    try:
        with optional_imports():
            gpu = find_gpu(index)
    except EdgeNMTError:
        return {"gpu": None, "cuda": None}
    return {"gpu": str(gpu), "cuda": gpu.cuda_version}


def _tensorrt_version() -> str | None:
    """Return TensorRT's version from its module if that loads, since pip does not know of JetPack's copy."""
    try:
        return load_library(None).version
    except EdgeNMTError:
        return _version("tensorrt")


def _version(package: str) -> str | None:
    try:
        return metadata.version(package)
    except metadata.PackageNotFoundError:
        return None
