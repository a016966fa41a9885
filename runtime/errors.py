"""Every error that edgenmt raises on purpose. Each message is one line with the cause and the remedy."""

from collections.abc import Iterator
from contextlib import contextmanager


class EdgeNMTError(Exception):
    """Base class of edgenmt's errors."""


class InputError(EdgeNMTError, ValueError):
    """A text, file or option that the caller gave cannot be used."""


class UnknownOptionError(InputError, TypeError):
    """A call was given a keyword that is no option."""


class BundleError(InputError):
    """A bundle is missing, damaged, from a newer release, or int8 on a GPU backend."""


class BackendError(EdgeNMTError, RuntimeError):
    """The backend that was asked for cannot run."""


class MissingExtraError(EdgeNMTError, ImportError):
    """An optional dependency is not installed."""


class TranslationTimeoutError(EdgeNMTError, TimeoutError):
    """A call ran past its `timeout`."""


_EXTRA_OF = {
    "onnxruntime": "cpu",
    "onnxruntime_ep_webgpu": "webgpu",
    "cuda": "jetson",  # this extra is cuda-bindings alone, so it leaves any TensorRT as it is
    "sacrebleu": "eval",
    **dict.fromkeys(("starlette", "uvicorn", "python_multipart"), "serve"),
    **dict.fromkeys(("torch", "onnx", "safetensors", "matplotlib", "py3langid", "tomlkit"), "train"),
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
