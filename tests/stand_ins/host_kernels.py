"""Runs the TensorRT stand-in's kernels on a real CUDA stream, as host functions, which a CUDA graph can hold.

This puts the product's CUDA calls on real hardware where TensorRT is not to be had.
"""

import ctypes

from cuda.bindings import driver

from tests.stand_ins.cuda_driver import host_bytes


def _call(function, *arguments):
    status, *results = function(*arguments)
    assert status == driver.CUresult.CUDA_SUCCESS, (function.__name__, status)
    return results[0] if results else None


class HostKernels:
    def __init__(self):
        self.errors, self.captured, self._pinned, self._callbacks = [], 0, {}, []

    def is_capturing(self, stream):
        return _call(driver.cuStreamIsCapturing, stream) != driver.CUstreamCaptureStatus.CU_STREAM_CAPTURE_STATUS_NONE

    def break_capture(self, stream):
        [status] = driver.cuStreamSynchronize(stream)
        return status != driver.CUresult.CUDA_SUCCESS

    def launch_kernel(self, stream, reads, writes, scratch, compute, check):
        self.captured += self.is_capturing(stream)
        for span in {*reads, *writes} - set(self._pinned):
            self._pinned[span] = int(_call(driver.cuMemHostAlloc, span[1], 0))

        @ctypes.CFUNCTYPE(None, ctypes.c_void_p)
        def run(_):
            try:
                results = compute([host_bytes(self._pinned[span], span[1]) for span in reads])
                for span, content in zip(writes, results, strict=True):
                    host_bytes(self._pinned[span], span[1])[:] = content
            except Exception as error:  # it cannot pass through CUDA's thread
                self.errors.append(error)

        self._callbacks.append(run)
        for span in reads:
            _call(driver.cuMemcpyDtoHAsync, self._pinned[span], *span, stream)
        # cuda-bindings frees its wrapper of a host function after one call, and a graph calls it again.
        assert ctypes.CDLL("libcuda.so.1").cuLaunchHostFunc(ctypes.c_void_p(stream), run, None) == 0
        for span in writes:
            _call(driver.cuMemcpyHtoDAsync, span[0], self._pinned[span], span[1], stream)
