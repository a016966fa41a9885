"""Reads the versions of the hardware and software that translation depends on."""

import platform
import re
from importlib import metadata
from pathlib import Path

from edgenmt.runtime.backends.tensorrt.driver import find_gpu
from edgenmt.runtime.backends.tensorrt.library import load_library
from edgenmt.runtime.errors import EdgeNMTError
from edgenmt.runtime.extras import optional_imports

_PACKAGES = ("edgenmt", "numpy", "cuda-bindings", "onnxruntime", "onnxruntime-gpu", "onnxruntime-ep-webgpu")


def describe_system(device_index: int, root: Path = Path("/")) -> dict[str, str | None]:
    """None stands for what is absent."""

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
    """JetPack's comes from apt, so pip may not know it."""
    try:
        return load_library(None).version
    except EdgeNMTError:
        return _version("tensorrt")


def _version(package: str) -> str | None:
    try:
        return metadata.version(package)
    except metadata.PackageNotFoundError:
        return None
