"""Every error that edgenmt raises on purpose. Each message is one line with the cause and the remedy."""

import errno
from collections.abc import Iterator
from contextlib import contextmanager


class EdgeNMTError(Exception):
    """Base class of edgenmt's errors."""


class InputError(EdgeNMTError, ValueError):
    """A text, file or option that the caller gave cannot be used."""


class UnknownOptionError(InputError, TypeError):
    """A translation call was given a keyword argument that is not one of its options."""


class BundleError(InputError):
    """A bundle is missing, damaged, from a newer release, or int8 on a GPU backend."""


class BackendError(EdgeNMTError, RuntimeError):
    """A backend, such as TensorRT or ONNX Runtime, cannot start or has failed."""


class MissingExtraError(EdgeNMTError, ImportError):
    """An optional dependency is not installed."""


class TranslationTimeoutError(EdgeNMTError, TimeoutError):
    """A translation call ran past its `timeout`."""


class WriteError(EdgeNMTError, OSError):
    """A file could not be written for lack of room."""


@contextmanager
def naming_write_errors(destination: object) -> Iterator[None]:
    """Turn the errors of a full disk, which name no file, into a `WriteError` that names `destination`."""
    try:
        yield
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            raise
        named = WriteError(f"cannot write {destination}: {error.strerror}; make room there, or write somewhere else")
        named.strerror = error.strerror
        raise named from error


_EXTRA_OF = {
    "onnxruntime": "cpu",
    "onnxruntime_ep_webgpu": "webgpu",
    "cuda": "jetson",  # this extra is cuda-bindings alone, so it leaves any TensorRT as it is
    "sacrebleu": "eval",
    "transformers": "distill",
    **dict.fromkeys(("starlette", "uvicorn", "python_multipart"), "serve"),
    **dict.fromkeys(("torch", "onnx", "safetensors", "matplotlib", "openpyxl", "py3langid", "tomlkit"), "train"),
}
_ONNXRUNTIME_EXTRA_OF = {"cuda": "gpu", "webgpu": "webgpu"}


def install_command(extra: str) -> str:
    """Return the words that tell a user how to install one of the extras."""
    return f'in edgenmt\'s source folder, run: pip install ".[{extra}]"'


@contextmanager
def optional_imports(backend: str = "cpu", *, extra: str | None = None) -> Iterator[None]:
    """Turn a failed import of an optional dependency into a `MissingExtraError` with the install command.

    `backend` decides which build of onnxruntime is advised. `extra` overrides the advice for other packages.
    """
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
