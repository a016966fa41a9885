"""The CUDA driver calls that running a TensorRT engine needs. Every status is checked.

They go to the driver, not to CUDA's runtime library: the copy of that inside `cuda-bindings` is built for servers,
while the driver is always the board's own.
"""

import ctypes
import functools
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from importlib import import_module
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from edgenmt.runtime.errors import BackendError

ALIGNMENT = 256  # bytes; TensorRT requires it of every tensor's address, on the host too


class Gpu(NamedTuple):
    """The properties of one CUDA device, which decide whether an engine can run on it."""

    number: int
    name: str
    compute_capability: tuple[int, int]
    multiprocessors: int  # all that tells one Orin module from another
    cuda_version: str  # the newest that the driver supports

    def __str__(self) -> str:
        major, minor = self.compute_capability
        return f"{self.name}, compute capability {major}.{minor}, {self.multiprocessors} multiprocessors"


class Pinned(NamedTuple):
    """A block of page-locked host memory, for asynchronous copies to and from the GPU."""

    address: int
    content: NDArray[np.uint8]


def find_gpu(index: int) -> Gpu:
    cuda = import_module("cuda.bindings.driver")
    try:
        _call(cuda.cuInit, 0)
    except RuntimeError as error:  # the bindings raise their own when there is no driver
        cause = str(error).partition(";")[0] if isinstance(error, BackendError) else "no NVIDIA driver is installed"
        raise BackendError(f"CUDA does not start ({cause}); install NVIDIA's driver, or use another backend") from error
    if index >= (count := _call(cuda.cuDeviceGetCount)):
        raise BackendError(f"there is no GPU {index}, since CUDA sees {count}; give a device index below that")
    device = _call(cuda.cuDeviceGet, index)
    attributes = cuda.CUdevice_attribute
    name = _call(cuda.cuDeviceGetName, 256, device).partition(b"\0")[0].decode(errors="replace")
    major = _call(cuda.cuDeviceGetAttribute, attributes.CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, device)
    minor = _call(cuda.cuDeviceGetAttribute, attributes.CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, device)
    multiprocessors = _call(cuda.cuDeviceGetAttribute, attributes.CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, device)
    version = _call(cuda.cuDriverGetVersion)
    return Gpu(index, name, (major, minor), multiprocessors, f"{version // 1000}.{version % 1000 // 10}")


class Device:
    """A CUDA stream on one GPU, with all the memory that was allocated for it. Use it inside `current()`."""

    def __init__(self, gpu: Gpu) -> None:
        self._cuda = cuda = import_module("cuda.bindings.driver")
        self._owned = ExitStack()
        self._context = primary_context(gpu.number)
        with self.current():
            # A blocking stream would wait for the host's work on the default one.
            self._stream = _call(cuda.cuStreamCreate, int(cuda.CUstream_flags.CU_STREAM_NON_BLOCKING))
        self._owned.callback(_call, cuda.cuStreamDestroy, self._stream)
        self.stream_handle = int(self._stream)

    @contextmanager
    def current(self) -> Iterator[None]:
        """Make this GPU's context current on the calling thread, and restore the thread's own afterwards."""
        _call(self._cuda.cuCtxPushCurrent, self._context)
        try:
            yield
        finally:
            _call(self._cuda.cuCtxPopCurrent)

    def allocate(self, size: int) -> int:
        pointer = _call(self._cuda.cuMemAlloc, max(size, 1))
        self._owned.callback(_call, self._cuda.cuMemFree, pointer)
        return int(pointer)

    def allocate_pinned(self, size: int) -> Pinned:
        # CUDA promises an alignment only for device memory.
        start = int(_call(self._cuda.cuMemHostAlloc, size + ALIGNMENT, 0))
        self._owned.callback(_call, self._cuda.cuMemFreeHost, start)
        address = start + -start % ALIGNMENT
        return Pinned(address, np.frombuffer(memoryview((ctypes.c_uint8 * size).from_address(address)), np.uint8))

    def on_close(self, release: Callable[[], None]) -> None:
        """Register a function that `close` calls. They are called in the reverse order of registration."""
        self._owned.callback(release)

    def upload(self, target: int, source: int, size: int) -> None:
        _call(self._cuda.cuMemcpyHtoDAsync, target, source, size, self._stream)

    def download(self, target: int, source: int, size: int) -> None:
        _call(self._cuda.cuMemcpyDtoHAsync, target, source, size, self._stream)

    def copy(self, target: int, source: int, size: int) -> None:
        _call(self._cuda.cuMemcpyDtoDAsync, target, source, size, self._stream)

    def spread(self, target: int, source: int, rows: int, row_size: int, pitch: int) -> None:
        """Do a strided device copy: contiguous rows go to addresses that are `pitch` bytes apart."""
        copy = self._cuda.CUDA_MEMCPY2D()
        copy.srcMemoryType = copy.dstMemoryType = self._cuda.CUmemorytype.CU_MEMORYTYPE_DEVICE
        copy.srcDevice = source
        copy.srcPitch = row_size
        copy.dstDevice = target
        copy.dstPitch = pitch
        copy.WidthInBytes, copy.Height = row_size, rows
        _call(self._cuda.cuMemcpy2DAsync, copy, self._stream)

    def synchronize(self) -> None:
        _call(self._cuda.cuStreamSynchronize, self._stream)

    def capture(self, enqueue: Callable[[], None]) -> Callable[[], None]:
        """Capture what `enqueue` puts on the stream as a CUDA graph, and return a function that launches the graph."""
        cuda = self._cuda
        # In the global mode, a capture would break the CUDA calls of the host's other threads.
        _call(cuda.cuStreamBeginCapture, self._stream, cuda.CUstreamCaptureMode.CU_STREAM_CAPTURE_MODE_THREAD_LOCAL)
        with ExitStack() as recording:
            try:
                enqueue()
            finally:  # even a failed capture must be ended
                graph = _call(cuda.cuStreamEndCapture, self._stream)
                recording.callback(_call, cuda.cuGraphDestroy, graph)
            executable = _call(cuda.cuGraphInstantiate, graph, 0)
        self._owned.callback(_call, cuda.cuGraphExecDestroy, executable)
        return lambda: _call(cuda.cuGraphLaunch, executable, self._stream)

    def close(self) -> None:
        with self.current(), self._owned:
            self.synchronize()


@functools.cache
def primary_context(number: int) -> Any:
    """A GPU's primary context, which TensorRT and the host's other CUDA libraries share.

    It is retained until the process ends. CUDA resets it at its last release, which would destroy what TensorRT keeps
    in it from one build or engine to the next.
    """
    cuda = import_module("cuda.bindings.driver")
    return _call(cuda.cuDevicePrimaryCtxRetain, _call(cuda.cuDeviceGet, number))


def _call(function: Callable[..., tuple[Any, ...]], *arguments: object) -> Any:
    status, *results = function(*arguments)
    if int(status):
        remedy = "check the driver with `nvidia-smi`, or send us what `edgenmt report BUNDLE` writes"
        if status.name == "CUDA_ERROR_OUT_OF_MEMORY":
            remedy = "free GPU memory, or run `edgenmt build` with a lower --max-batch-size"
        raise BackendError(f"{function.__name__} gave {status.name}; {remedy}")
    return results[0] if results else None
