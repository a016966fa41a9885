"""The TensorRT backend: picks the engines and the shape for each batch."""

import threading
import traceback
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from edgenmt.runtime.backends.base import Backend, BackendSettings, BatchShape, Capacity
from edgenmt.runtime.backends.padding import PaddedDecoding
from edgenmt.runtime.backends.tensorrt.cache import EngineStore
from edgenmt.runtime.backends.tensorrt.driver import Device, Gpu, find_gpu
from edgenmt.runtime.backends.tensorrt.library import load_library, require_library
from edgenmt.runtime.backends.tensorrt.runner import Runner
from edgenmt.runtime.backends.tensorrt.shapes import GraphShapes, Limits
from edgenmt.runtime.bundle.bundle import Bundle
from edgenmt.runtime.bundle.graphs import encoder_uploads
from edgenmt.runtime.errors import BackendError
from edgenmt.runtime.text.tokenizer import TokenBatch


class TensorRtBackend(Backend):
    """The `tensorrt` backend. It pads each batch to a fixed shape, and runs one batch at a time."""

    name = "tensorrt"

    def __init__(self, bundle: Bundle, store: EngineStore, gpu: Gpu) -> None:
        self.step_graph = bundle.graphs.step
        self._bundle = bundle
        self._store = store
        self._gpu = gpu
        self._limits = store.limits()
        self._lock = threading.Lock()
        self._closed = False
        self._open: dict[Limits, tuple[Device, Runner]] = {}
        with self._reserve(self._limits):
            pass  # so that a missing engine fails now, not at the first text

    def capacity(self, beam_size: int) -> Capacity:
        return self._limits.for_beam(beam_size).capacity

    def fixed_shapes(self) -> list[BatchShape]:
        return [BatchShape(bucket.batch, bucket.beam, bucket.source) for bucket in self._limits.buckets()]

    @contextmanager
    def decode(self, source: TokenBatch, beam_size: int) -> Iterator[PaddedDecoding]:
        limits = self._limits.for_beam(beam_size)
        bucket = limits.bucket(len(source.ids), beam_size, source.ids.shape[1])
        with self._reserve(limits) as runner:
            runner.encode(encoder_uploads(source), bucket)
            yield PaddedDecoding(self.step_graph, runner, source, bucket.batch, bucket.beam)

    def warmup(self) -> None:
        """Run the engines once at every fixed shape, so that their CUDA graphs are captured."""
        with self._reserve(self._limits) as runner:
            for bucket in self._limits.buckets():
                runner.warm_up(bucket)

    def activation_bytes(self) -> dict[str, int]:
        """The activation memory that each engine asks for, by its graph's file."""
        with self._reserve(self._limits) as runner:
            return {file: engine.activation_size for file, engine in runner.engines.items()}

    def close(self) -> None:
        with self._lock, ExitStack() as closing:
            self._closed = True
            while self._open:
                closing.callback(self._open.popitem()[1][0].close)

    @contextmanager
    def _reserve(self, limits: Limits) -> Iterator[Runner]:
        """Take the GPU for this thread, and yield the engines for these limits, loading them on first use."""
        with self._lock:
            if self._closed:
                raise BackendError("this Translator is closed; make a new one")
            if limits not in self._open:
                self._open[limits] = self._load(limits)
            device, runner = self._open[limits]
            with device.current():
                try:
                    yield runner
                except BaseException:
                    device.synchronize()  # Ctrl-C can leave a copy in flight, which the next batch would race with
                    raise

    def _load(self, limits: Limits) -> tuple[Device, Runner]:
        device = Device(self._gpu)
        try:
            with device.current():
                return device, Runner(self._store, GraphShapes(self._bundle, limits), device)
        except BaseException as error:
            traceback.clear_frames(error.__traceback__)  # else a half-loaded engine lives as long as the error
            device.close()
            raise


def probe(settings: BackendSettings) -> str:
    require_library()
    gpu = find_gpu(settings.device_index)
    return f"{load_library(gpu).version} on {gpu.name}"


def load(bundle: Bundle, settings: BackendSettings) -> TensorRtBackend:
    require_library()
    gpu = find_gpu(settings.device_index)
    store = EngineStore(bundle, load_library(gpu), gpu, settings.cache_dir, settings.allow_build)
    return TensorRtBackend(bundle, store, gpu)
