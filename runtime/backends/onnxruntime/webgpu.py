"""The `webgpu` backend: an ONNX Runtime plugin that reaches any maker's GPU through Vulkan, Direct3D or Metal."""

import functools
from typing import Any

import onnxruntime
import onnxruntime_ep_webgpu

from edgenmt.runtime.backends.base import BackendSettings
from edgenmt.runtime.backends.onnxruntime.iobinding import GpuBackend
from edgenmt.runtime.backends.onnxruntime.sessions import OpenSession, Session, one_line_errors, probe_provider
from edgenmt.runtime.bundle.bundle import Bundle
from edgenmt.runtime.errors import BackendError, InputError

_PROVIDER = onnxruntime_ep_webgpu.get_ep_name()
_REMEDY = "install your GPU's driver, and on Linux the Vulkan loader (libvulkan1)"


def probe(settings: BackendSettings) -> str:
    probe_provider(_opener(settings.device_index))
    return "the system's preferred adapter"


def load(bundle: Bundle, settings: BackendSettings) -> GpuBackend:
    return GpuBackend("webgpu", 0, bundle, _opener(settings.device_index))


def _opener(device_index: int) -> OpenSession:
    if device_index:
        raise InputError("WebGPU takes the system's preferred adapter and cannot pick one; leave device_index at 0")
    _register_plugin()
    if not (devices := _devices()):
        raise BackendError(f"WebGPU finds no GPU; {_REMEDY}")

    def open_session(graph: bytes, options: onnxruntime.SessionOptions) -> Session:
        options.add_provider_for_devices(devices[:1], {})
        with one_line_errors("start WebGPU", _REMEDY):
            session = Session(graph, options, enable_fallback=False)
        if _PROVIDER not in session.get_providers():
            raise BackendError(f"WebGPU did not start and onnxruntime would run on the CPU; {_REMEDY}")
        return session

    return open_session


@functools.cache
def _register_plugin() -> None:
    """Register the WebGPU plugin, once: ONNX Runtime refuses a second time, even if the first found no GPU."""
    with one_line_errors("load the WebGPU plugin"):
        if not _devices() and _PROVIDER not in onnxruntime.get_available_providers():  # the host may have done it
            onnxruntime.register_execution_provider_library("webgpu", onnxruntime_ep_webgpu.get_library_path())


def _devices() -> list[Any]:
    return [device for device in onnxruntime.get_ep_devices() if device.ep_name == _PROVIDER]
