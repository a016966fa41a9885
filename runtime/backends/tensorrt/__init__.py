"""Builds and runs TensorRT engines, with TensorRT and the CUDA driver alone."""

from edgenmt.runtime.backends.base import BackendSettings
from edgenmt.runtime.backends.tensorrt.backend import TensorRtBackend
from edgenmt.runtime.backends.tensorrt.cache import EngineStore
from edgenmt.runtime.backends.tensorrt.driver import find_gpu
from edgenmt.runtime.backends.tensorrt.library import load_library, require_library
from edgenmt.runtime.bundle.bundle import Bundle


def probe(settings: BackendSettings) -> str:
    require_library()
    gpu = find_gpu(settings.device_index)
    return f"{load_library(gpu).version} on {gpu.name}"


def load(bundle: Bundle, settings: BackendSettings) -> TensorRtBackend:
    require_library()
    gpu = find_gpu(settings.device_index)
    store = EngineStore(bundle, load_library(gpu), gpu, settings.cache_dir, settings.allow_build)
    return TensorRtBackend(bundle, store, gpu)
