"""Lists the backends that can run a bundle's graphs, and chooses and opens one."""

import logging
from importlib import import_module

from edgenmt.runtime.backends.base import Backend, BackendSettings
from edgenmt.runtime.backends.cpu import IMPLEMENTATIONS
from edgenmt.runtime.bundle.bundle import Bundle
from edgenmt.runtime.errors import BackendError, InputError, MissingExtraError, optional_imports

logger = logging.getLogger(__name__)

# Each backend's module, which has `probe` and `load`. They are imported on demand, since each needs its own extra.
BACKENDS = {
    "tensorrt": "edgenmt.runtime.backends.tensorrt.backend",
    "cuda": "edgenmt.runtime.backends.onnxruntime.cuda",
    "webgpu": "edgenmt.runtime.backends.onnxruntime.webgpu",
    "cpu": "edgenmt.runtime.backends.cpu",
}
# WebGPU is left out: it may run on a software driver, far slower than the CPU backend.
_BEST_FIRST = ("tensorrt", "cuda", "cpu")


def open_backend(name: str, bundle: Bundle, settings: BackendSettings) -> Backend:
    """Open the named backend for a bundle. If it cannot run, this raises, and never falls back to another."""
    if name in IMPLEMENTATIONS:
        name, settings = "cpu", settings._replace(cpu_implementation=IMPLEMENTATIONS[name])
    if name not in BACKENDS:
        raise InputError(f"there is no backend {name!r}; use auto, {', '.join([*BACKENDS, *IMPLEMENTATIONS])}")
    if name != "cpu":
        bundle.require_gpu_precision()
    with optional_imports(name):
        backend: Backend = import_module(BACKENDS[name]).load(bundle, settings)
    return backend


def probe_backend(name: str, settings: BackendSettings) -> str:
    """Describe the hardware that a backend would run on, or raise the error that opening it would. Needs no bundle."""
    with optional_imports(name):
        hardware: str = import_module(BACKENDS[name]).probe(settings)
    return hardware


def choose_backend(name: str, bundle: Bundle, settings: BackendSettings) -> tuple[Backend, str]:
    """Open the named backend, or for "auto" the best one that works. Returns it with the reason for the choice."""
    if name != "auto":
        backend = open_backend(name, bundle, settings)
        return backend, _with_description("asked for by name", backend)
    if bundle.precision == "int8":
        backend = open_backend("cpu", bundle, settings)
        reason = _with_description("the bundle is int8", backend)
        logger.info(f"using the cpu backend ({'the bundle is int8' if backend.takes_lists else reason})")
        return backend, reason
    absent, failures = [], []
    for candidate in _BEST_FIRST:
        try:
            backend = open_backend(candidate, bundle, settings)
        except MissingExtraError as error:
            absent.append(candidate)
            last_missing = error
        except BackendError as error:
            failures.append(f"{candidate} failed: {error}")
        else:
            reasons = [*failures, f"not installed: {', '.join(absent)}"] if absent else failures
            reason = "; ".join(reasons) or "the first choice"
            # A GPU that was set up and then goes unused must not pass unnoticed.
            logger.log(logging.WARNING if failures else logging.INFO, f"using the {candidate} backend ({reason})")
            return backend, _with_description(reason, backend)
    if not failures:
        raise last_missing
    if "cpu" in absent:
        failures.append(str(last_missing))
    raise BackendError(f"no backend works: {'; '.join(failures)}")


def _with_description(reason: str, backend: Backend) -> str:
    return f"{reason}; it runs on {backend.description}" if backend.description else reason
