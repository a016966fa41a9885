"""Turns a missing optional dependency into one line with the install command."""

from collections.abc import Iterator
from contextlib import contextmanager

from edgenmt.runtime.errors import MissingExtraError

_EXTRA_OF = {
    "onnxruntime": "cpu",
    "onnxruntime_ep_webgpu": "webgpu",
    "cuda": "jetson",  # this extra is cuda-bindings alone, so it leaves any TensorRT as it is
    "sacrebleu": "eval",
    **dict.fromkeys(("starlette", "uvicorn", "python_multipart"), "serve"),
    **dict.fromkeys(("torch", "onnx", "safetensors", "babel", "matplotlib", "py3langid", "tomlkit"), "train"),
}
_ONNXRUNTIME_EXTRA_OF = {"cuda": "gpu", "webgpu": "webgpu"}


def install_command(extra: str) -> str:
    return f'in edgenmt\'s source folder, run: pip install ".[{extra}]"'


@contextmanager
def optional_imports(backend: str = "cpu", *, extra: str | None = None) -> Iterator[None]:
    """`extra` is the caller's own, for a package that several extras bring."""
    try:
        yield
    except ModuleNotFoundError as error:
        package = (error.name or "").partition(".")[0]
        if package not in _EXTRA_OF:
            raise
        if package == "onnxruntime":
            extra = _ONNXRUNTIME_EXTRA_OF.get(backend, "cpu")
        shown = "cuda-bindings" if package == "cuda" else package
        raise MissingExtraError(f"{shown} is not installed; {install_command(extra or _EXTRA_OF[package])}") from error
