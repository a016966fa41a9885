"""The `cuda` backend: runs a bundle on ONNX Runtime's CUDA provider."""

import sys
from contextlib import redirect_stdout

import onnxruntime

from edgenmt.runtime.backends.base import BackendSettings
from edgenmt.runtime.backends.onnxruntime.iobinding import GpuBackend
from edgenmt.runtime.backends.onnxruntime.sessions import OpenSession, Session, one_line_errors, probe_provider
from edgenmt.runtime.bundle.bundle import Bundle
from edgenmt.runtime.errors import BackendError, MissingExtraError, install_command

_PROVIDER = "CUDAExecutionProvider"
_REMEDY = (
    f"check that `nvidia-smi` lists the GPU, and to get CUDA and cuDNN, {install_command('gpu')} "
    '(add "onnxruntime-gpu<1.27" if `nvidia-smi` shows CUDA 12)'
)


def probe(settings: BackendSettings) -> str:
    probe_provider(_opener(settings.device_index))
    return f"CUDA device {settings.device_index}"


def load(bundle: Bundle, settings: BackendSettings) -> GpuBackend:
    return GpuBackend("cuda", settings.device_index, bundle, _opener(settings.device_index))


def _opener(device_index: int) -> OpenSession:
    if _PROVIDER not in onnxruntime.get_available_providers():
        raise MissingExtraError(
            "this onnxruntime has no CUDA provider; run `pip uninstall onnxruntime onnxruntime-gpu`, "
            f"then {install_command('gpu')}"
        )
    # CUDA and cuDNN from their wheels are not on the loader's path. What this prints must stay out of the output.
    with redirect_stdout(sys.stderr):
        onnxruntime.preload_dlls()
    # TF32 would round the inputs of fp32 matmuls to 10 bits.
    provider = _PROVIDER, {"device_id": device_index, "use_tf32": 0, "cudnn_conv_algo_search": "HEURISTIC"}

    def open_session(graph: bytes, options: onnxruntime.SessionOptions) -> Session:
        with one_line_errors("start CUDA", _REMEDY):
            session = Session(graph, options, providers=[provider], enable_fallback=False)
        if _PROVIDER not in session.get_providers():
            raise BackendError(f"onnxruntime-gpu could not start CUDA and would run on the CPU; {_REMEDY}")
        return session

    return open_session
