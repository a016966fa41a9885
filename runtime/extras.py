"""Turns a missing optional dependency into one line with the install command."""

from collections.abc import Iterator
from contextlib import contextmanager

from edgenmt.runtime.errors import MissingExtraError

_EXTRA_OF = {"onnxruntime": "cpu", "sacrebleu": "eval", "torch": "train", "onnx": "train", "safetensors": "train"}


@contextmanager
def optional_imports() -> Iterator[None]:
    try:
        yield
    except ModuleNotFoundError as error:
        package = (error.name or "").partition(".")[0]
        if package not in _EXTRA_OF:
            raise
        raise MissingExtraError(
            f'{package} is not installed; in edgenmt\'s source folder, run: pip install ".[{_EXTRA_OF[package]}]"'
        ) from error
