"""A strict stand-in for `cuda.bindings.driver`. Work waits until a synchronisation, and misuse raises `Fault`."""

import ctypes
import functools
import itertools
import threading
from collections import Counter

import numpy as np
from cuda.bindings import driver as real

POISON = 0xFF  # NaN as a float and -1 as an id
Status = real.CUresult


class Fault(AssertionError):
    """What hardware would answer with a crash, or worse, with wrong text."""


def require(condition, fault):
    if not condition:
        raise Fault(fault)


class Allocation:
    def __init__(self, size, address=None):
        self.pinned, self.freed = address is None, False
        # CUDA promises no alignment for host memory, so it gets less than TensorRT needs.
        block = np.full(size + 256, POISON, np.uint8)
        self.data = block[(64 - block.ctypes.data) % 256 :][:size]
        self.address = self.data.ctypes.data if self.pinned else address


def _api(needs_context=True):
    def wrap(function):
        @functools.wraps(function)
        def call(self, *arguments):
            name = function.__name__
            self.calls[name] += 1
            require(self.stack or not needs_context, f"{name} without a current context")
            if self.failing == (name, self.calls[name]):
                return Status.CUDA_ERROR_OUT_OF_MEMORY, None
            result = function(self, *arguments)
            if isinstance(result, Status):
                return result, None
            return (Status.CUDA_SUCCESS,) if result is None else (Status.CUDA_SUCCESS, result)

        return call

    return wrap


class StandInDriver:
    CUDA_MEMCPY2D, CUmemorytype, CUstream_flags = real.CUDA_MEMCPY2D, real.CUmemorytype, real.CUstream_flags
    CUdevice_attribute, CUstreamCaptureMode = real.CUdevice_attribute, real.CUstreamCaptureMode

    def __init__(self, name="Orin", compute_capability=(8, 7)):
        self.name, self.compute_capability = name, compute_capability
        self.multiprocessors = 8
        self.calls, self.bytes_moved = Counter(), Counter()
        self.failing = None  # (function, which call of it)
        self.allocations, self.retained = [], 0
        self.streams, self.graphs, self.recording = {}, {}, {}
        self._downloading, self._threads = set(), threading.local()
        self._handles = itertools.count(1 << 40, 1 << 32)

    @property
    def stack(self):
        return self._threads.__dict__.setdefault("stack", [])

    def check_nothing_leaked(self):
        require(all(allocation.freed for allocation in self.allocations), "leak of memory")
        require(
            not (self.streams or self.graphs or self.retained > 1 or self.stack), "leak of a stream, graph or context"
        )

    def region(self, address, size, pinned=False):
        for allocation in self.allocations:
            if 0 <= (offset := int(address) - allocation.address) < len(allocation.data):
                require(not allocation.freed, "use after free")
                require(allocation.pinned == pinned, "host and device memory mixed up")
                require(offset + size <= len(allocation.data), "undersized buffer")
                return allocation.data[offset : offset + size]
        raise Fault("unset or wild address")

    def submit(self, stream, start):
        """`start` runs at each launch, and returns the work that the next synchronisation does."""
        require(stream in self.streams, "use after free of a stream, or the default stream")
        if stream in self.recording:
            self.recording[stream].append(start)
        else:
            self.streams[stream].append(start())

    def launch_kernel(self, stream, reads, writes, scratch, compute, check):
        """For the TensorRT stand-in. `reads` and `writes` are (address, size), and `compute` maps bytes to bytes."""
        require(self.stack, "a kernel without a current context")
        spans = sorted([*reads, *writes, scratch])
        require(all(a + size <= b for (a, size), (b, _) in itertools.pairwise(spans)), "undersized buffer: overlap")

        def run():
            inputs = [self.region(*span) for span in reads]
            self.region(*scratch)[:] = POISON
            for span, content in zip(writes, compute(inputs), strict=True):
                self.region(*span)[:] = content

        def start():
            check()
            for span in spans:
                self.region(*span)
            return run

        self.submit(stream, start)

    def break_capture(self, stream):
        if stream in self.recording:
            self.recording[stream].append(None)
        return stream in self.recording

    def is_capturing(self, stream):
        return stream in self.recording

    @_api(needs_context=False)
    def cuInit(self, flags):
        require(flags == 0, "flags must be 0")

    @_api(needs_context=False)
    def cuDriverGetVersion(self):
        return 12060

    @_api(needs_context=False)
    def cuDeviceGetCount(self):
        return 1

    @_api(needs_context=False)
    def cuDeviceGet(self, ordinal):
        return Status.CUDA_ERROR_INVALID_DEVICE if ordinal else "device"

    @_api(needs_context=False)
    def cuDeviceGetName(self, length, device):
        return f"{self.name}\0".encode().ljust(length)

    @_api(needs_context=False)
    def cuDeviceGetAttribute(self, attribute, device):
        if attribute.name.endswith("MULTIPROCESSOR_COUNT"):
            return self.multiprocessors
        return self.compute_capability[attribute.name.endswith("MINOR")]

    @_api(needs_context=False)
    def cuDevicePrimaryCtxRetain(self, device):
        """There is no release: CUDA would reset the context at the last one, under TensorRT's feet."""
        self.retained += 1
        return "context"

    @_api(needs_context=False)
    def cuCtxPushCurrent(self, context):
        require(self.retained, "use after free of the context")
        self.stack.append(context)

    @_api()
    def cuCtxPopCurrent(self):
        return self.stack.pop()

    @_api()
    def cuStreamCreate(self, flags):
        self.streams[stream := next(self._handles)] = []
        return stream

    @_api()
    def cuStreamDestroy(self, stream):
        require(not self.streams.pop(stream), "a stream was destroyed with work on it")

    @_api()
    def cuStreamSynchronize(self, stream):
        require(stream not in self.recording, "a synchronisation during capture")
        queue, self.streams[stream] = self.streams[stream], []
        for work in queue:
            work()

    @_api()
    def cuMemAlloc(self, size):
        if not size:
            return Status.CUDA_ERROR_INVALID_VALUE
        self.allocations.append(Allocation(size, next(self._handles)))
        return self.allocations[-1].address

    @_api()
    def cuMemHostAlloc(self, size, flags):
        self.allocations.append(Allocation(size))
        return self.allocations[-1].address

    @_api()
    def cuMemFree(self, address):
        self._free(address, pinned=False)

    @_api()
    def cuMemFreeHost(self, address):
        self._free(address, pinned=True)

    @_api()
    def cuMemcpyHtoDAsync(self, target, source, size, stream):
        def start():
            self.bytes_moved["up"] += size
            sent = self.region(source, size, pinned=True).copy()

            def run():
                require((self.region(source, size, pinned=True) == sent).all(), "write before synchronising")
                self.region(target, size)[:] = sent

            return run

        self.submit(stream, start)

    @_api()
    def cuMemcpyDtoHAsync(self, target, source, size, stream):
        def run():
            self._downloading.remove(target)
            self.region(target, size, pinned=True)[:] = self.region(source, size)

        def start():
            self.bytes_moved["down"] += size
            # A read cannot be seen, so it gets poison, and the next launch shows that nobody waited.
            require(target not in self._downloading, "read before synchronising")
            self._downloading.add(target)
            self.region(target, size, pinned=True)[:] = POISON
            return run

        self.submit(stream, start)

    @_api()
    def cuMemcpyDtoDAsync(self, target, source, size, stream):
        self.submit(stream, lambda: functools.partial(self._copy, target, source, size))

    @_api()
    def cuMemcpy2DAsync(self, copy, stream):
        require(copy.srcMemoryType == copy.dstMemoryType == real.CUmemorytype.CU_MEMORYTYPE_DEVICE, "memory type")
        for row in range(copy.Height):
            places = int(copy.dstDevice) + row * copy.dstPitch, int(copy.srcDevice) + row * copy.srcPitch
            self.submit(stream, lambda places=places: functools.partial(self._copy, *places, copy.WidthInBytes))

    @_api()
    def cuStreamBeginCapture(self, stream, mode):
        require(mode == real.CUstreamCaptureMode.CU_STREAM_CAPTURE_MODE_THREAD_LOCAL, "capture disturbs other threads")
        self.recording[stream] = []

    @_api()
    def cuStreamEndCapture(self, stream):
        if None in (recorded := self.recording.pop(stream)):
            return Status.CUDA_ERROR_STREAM_CAPTURE_INVALIDATED
        self.graphs[graph := next(self._handles)] = recorded
        return graph

    @_api()
    def cuGraphInstantiate(self, graph, flags):
        self.graphs[executable := next(self._handles)] = self.graphs[graph]
        return executable

    @_api()
    def cuGraphLaunch(self, executable, stream):
        require(executable in self.graphs, "use after free of a graph")
        for start in self.graphs[executable]:
            self.submit(stream, start)

    @_api()
    def cuGraphDestroy(self, graph):
        del self.graphs[graph]

    @_api()
    def cuGraphExecDestroy(self, executable):
        del self.graphs[executable]

    def _copy(self, target, source, size):
        self.region(target, size)[:] = self.region(source, size)

    def _free(self, address, pinned):
        self.region(address, 1, pinned)
        [allocation] = [allocation for allocation in self.allocations if allocation.address == address]
        allocation.freed, allocation.data[:] = True, POISON


def host_bytes(address, size):
    return np.frombuffer((ctypes.c_uint8 * size).from_address(address), np.uint8)
