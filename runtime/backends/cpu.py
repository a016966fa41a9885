"""The `cpu` backend, which runs on the native int8 kernel where it can, and else on ONNX Runtime."""

import platform
import sys
from functools import cached_property
from importlib import import_module
from typing import Literal, NamedTuple

from edgenmt.runtime.backends.base import Backend, BackendSettings, Capacity
from edgenmt.runtime.bundle.bundle import Bundle, reopen
from edgenmt.runtime.bundle.shortlist import Shortlist
from edgenmt.runtime.bundle.weights import WEIGHT_INDEX_FILE
from edgenmt.runtime.errors import BackendError, BundleError, EdgeNMTError, MissingExtraError, optional_imports

# These bound the memory of a batch of long sentences, and of wide beams.
_BATCH_TOKENS = 2048
_BATCH_HYPOTHESES = 1024

Implementation = Literal["native", "onnxruntime"]
# The backend names that ask for one implementation.
IMPLEMENTATIONS: dict[str, Implementation] = {"cpu-native": "native", "cpu-onnxruntime": "onnxruntime"}


class CpuBackend(Backend):
    """What both implementations share. Given a shortlist, a backend scores only that."""

    name = "cpu"

    def __init__(self, bundle: Bundle, shortlist: Shortlist | None, threads: int) -> None:
        self.step_graph = bundle.graphs.shortlist_step if shortlist else bundle.graphs.step
        self._has_shortlist = shortlist is not None
        self._folder = bundle.folder.absolute()
        self._fingerprint = bundle.fingerprint
        # A step's matmuls are too small to parallelise, so each thread takes a batch of its own.
        self._threads = threads

    def capacity(self, beam_size: int) -> Capacity:
        return Capacity(max(1, _BATCH_HYPOTHESES // beam_size), sys.maxsize, _BATCH_TOKENS, self._threads)

    def without_shortlist(self) -> Backend:
        return self._whole_vocabulary if self._has_shortlist else self

    @cached_property
    def _whole_vocabulary(self) -> Backend:
        return type(self)(reopen(self._folder, self._fingerprint), None, self._threads)


class Choice(NamedTuple):
    """The implementation that runs a bundle, and words for a person on why, and on how to get the other."""

    backend: type[CpuBackend]
    description: str


def choose_implementation(bundle: Bundle | None, wanted: Implementation | None) -> Choice:
    """Choose between the kernel and ONNX Runtime. One that is `wanted` and cannot run raises the reason."""
    obstacle = _obstacle_to_kernel(bundle)
    if obstacle and wanted == "native":
        raise obstacle
    if not obstacle and wanted != "onnxruntime":
        from edgenmt.runtime.backends.native.backend import NativeBackend, choose_instructions

        kernel = f"the native kernel, with {choose_instructions()} instructions"
        return Choice(NativeBackend, f"{kernel}; the backend cpu-onnxruntime uses ONNX Runtime instead")
    try:
        with optional_imports():
            from edgenmt.runtime.backends.onnxruntime.cpu import OnnxRuntimeBackend
    except MissingExtraError as error:
        raise MissingExtraError(f"{error}; or else {obstacle}" if obstacle and not wanted else str(error)) from error
    return Choice(OnnxRuntimeBackend, f"ONNX Runtime; {obstacle or 'the backend cpu uses the faster native kernel'}")


def _obstacle_to_kernel(bundle: Bundle | None) -> EdgeNMTError | None:
    if bundle and bundle.precision != "int8":
        return BundleError("for the native kernel, which takes only int8, export the checkpoint with --int8")
    if bundle and not bundle.has(WEIGHT_INDEX_FILE):
        return BundleError("for the native kernel, which cannot read this older bundle, export its checkpoint again")
    try:
        import_module("edgenmt.runtime.backends.native._kernel")
    except ImportError as error:
        fault = "was not compiled" if isinstance(error, ModuleNotFoundError) else f"does not load here ({error})"
        return BackendError(
            f"for the native kernel, which {fault}, install GCC or Clang and Python's headers, and then edgenmt again"
        )
    return None


def probe(settings: BackendSettings, bundle: Bundle | None = None) -> str:
    choice = choose_implementation(bundle, settings.cpu_implementation)
    if not choice.backend.takes_lists:
        from edgenmt.runtime.backends.onnxruntime.cpu import probe_cpu_provider

        probe_cpu_provider()
    return f"{platform.machine()}, on {choice.description}"


def load(bundle: Bundle, settings: BackendSettings) -> CpuBackend:
    choice = choose_implementation(bundle, settings.cpu_implementation)
    backend = choice.backend(bundle, bundle.read_shortlist() if settings.shortlist else None, settings.threads)
    backend.description = choice.description
    return backend
