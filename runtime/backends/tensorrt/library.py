"""Finds and loads TensorRT's Python module, and turns its logged failures into exceptions."""

import functools
import logging
from collections import deque
from importlib import import_module
from importlib.util import find_spec
from typing import Any

from edgenmt.runtime.backends.tensorrt.driver import Gpu
from edgenmt.runtime.errors import BackendError, MissingExtraError, install_command

logger = logging.getLogger(__name__)

_MODULES = ("tensorrt", "tensorrt_rtx")
_OLDEST = (10, 3)
# The compute capabilities that TensorRT-RTX compiles for. Its portable engines run on all but Turing.
TURING = (7, 5)
_LATER_RTX = (8, 0), (8, 6), (8, 9), (12, 0), (12, 1)


class Library:
    """The imported `tensorrt` or `tensorrt_rtx` module, with a logger that keeps its last errors."""

    def __init__(self, module: Any) -> None:
        self.trt = module
        self.is_rtx: bool = module.__name__ == "tensorrt_rtx"
        self.version = f"{module.__name__} {module.__version__}"
        self._errors = errors = deque[str](maxlen=2)

        class Logger(module.ILogger):  # type: ignore[misc]
            def log(self, severity: Any, message: str) -> None:
                if int(severity) <= int(module.ILogger.ERROR):
                    errors.append(" ".join(message.split()))
                elif int(severity) == int(module.ILogger.WARNING):
                    logger.warning(f"TensorRT: {message}")
                else:
                    logger.debug("TensorRT: %s", message)

        self.logger = Logger()

    def failure(self, action: str, remedy: str = "send us what `edgenmt report BUNDLE` writes") -> BackendError:
        """Return the error to raise when a TensorRT call has failed, with the cause that TensorRT logged."""
        cause = " / ".join(self._errors) or "it gave no reason"
        self._errors.clear()
        return BackendError(f"{self.version} cannot {action} ({cause}); {remedy}")

    def start_failure(self) -> BackendError:
        return self.failure("start", "install a build that suits the driver's CUDA version")


def require_library() -> str:
    """Return the name of the installed TensorRT module without importing it, which is slow. Raises if there is none."""
    for name in _MODULES:
        if (spec := find_spec(name)) and spec.origin:  # a mere folder of that name has no origin
            return name
    raise MissingExtraError(
        f"TensorRT is not installed; {install_command('tensorrt')} "
        "(on a Jetson: `sudo apt install nvidia-jetpack`, and a venv made with --system-site-packages)"
    )


def load_library(gpu: Gpu | None) -> Library:
    name = require_library()
    try:
        library = _wrap(import_module(name))
    except (ImportError, OSError) as error:
        raise BackendError(f"{name} is installed but does not load ({error}); install it again") from error
    if library.is_rtx:
        if gpu and gpu.compute_capability not in (TURING, *_LATER_RTX):
            raise BackendError(f"tensorrt_rtx does not run on the {gpu.name}; {install_command('tensorrt')}")
    elif tuple(map(int, library.trt.__version__.split(".")[:2])) < _OLDEST:
        raise BackendError(f"{library.version} is too old; install 10.3 or newer (JetPack 6.1 on a Jetson)")
    return library


# TensorRT keeps the first logger that it is given, so that one must live as long as the process.
_wrap = functools.cache(Library)
