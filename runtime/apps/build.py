"""`edgenmt build`: builds a bundle's TensorRT engines ahead of its first translation."""

import logging
from pathlib import Path

from edgenmt.runtime.backends import probe_backend
from edgenmt.runtime.backends.base import BackendSettings
from edgenmt.runtime.backends.tensorrt.backend import TensorRtBackend
from edgenmt.runtime.backends.tensorrt.cache import EngineStore
from edgenmt.runtime.backends.tensorrt.driver import find_gpu
from edgenmt.runtime.backends.tensorrt.library import load_library, require_library
from edgenmt.runtime.backends.tensorrt.shapes import Limits
from edgenmt.runtime.bundle.bundle import Bundle
from edgenmt.runtime.errors import BackendError, EdgeNMTError, MissingExtraError, optional_imports
from edgenmt.runtime.options import require_whole

logger = logging.getLogger(__name__)


def can_run_tensorrt() -> bool:
    try:
        probe_backend("tensorrt", BackendSettings())
    except EdgeNMTError:
        return False
    return True


def build_engines(folder: Path, limits: Limits, cache_dir: Path | None = None, device_index: int = 0) -> list[Path]:
    """Build a bundle's missing TensorRT engines, and return the files of all of them."""
    require_whole("device_index", device_index, 0)
    bundle = Bundle(folder)
    bundle.require_gpu_precision()
    name = require_library()
    try:
        with optional_imports():
            gpu = find_gpu(device_index)
    except (BackendError, MissingExtraError):
        # TensorRT-RTX needs no GPU to build, and its engines are portable.
        if name != "tensorrt_rtx" or device_index:
            raise
        gpu = None
    store = EngineStore(bundle, load_library(gpu), gpu, cache_dir)
    engines = store.build_all(limits)
    if gpu:
        # Load the engines, which rebuilds any that passes its checksum but that TensorRT rejects.
        TensorRtBackend(bundle, store, gpu).close()
    if advice := bundle.export_again_advice().get("tensorrt"):
        logger.warning(advice)
    return engines
