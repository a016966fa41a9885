"""Compiles an ONNX graph into a TensorRT engine."""

import logging
import threading
import time
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import ExitStack
from typing import Any

from edgenmt.runtime.backends.tensorrt.driver import Device, Gpu
from edgenmt.runtime.backends.tensorrt.library import TURING, Library
from edgenmt.runtime.backends.tensorrt.shapes import GraphShapes
from edgenmt.runtime.bundle.bundle import Bundle
from edgenmt.runtime.bundle.graphs import Graph
from edgenmt.runtime.errors import BackendError

logger = logging.getLogger(__name__)

_REPORT_SECONDS = 10


class EngineBuilder:
    """Builds TensorRT engines for one GPU or, with TensorRT-RTX, portable ones."""

    def __init__(self, library: Library, gpu: Gpu | None) -> None:
        self._library = library
        portable = library.is_rtx and (gpu is None or gpu.compute_capability != TURING)
        self._gpu = None if portable else gpu

    @property
    def target(self) -> str:
        """A description of the GPUs that the built engines can run on."""
        return str(self._gpu or "any RTX GPU from Ampere on")

    def build(self, graph: Graph, bundle: Bundle, shapes: GraphShapes) -> bytes:
        """Build a serialised engine, and log the progress. TensorRT runs on another thread, so that Ctrl-C works."""
        logger.info(f"building {graph.file} with {self._library.version} for {self.target}")
        started = time.monotonic()
        cancelled = threading.Event()
        phases: list[str] = []
        with ThreadPoolExecutor(1) as pool:
            try:
                job = pool.submit(self._compile, graph, bundle, shapes, _monitor(self._library.trt, cancelled, phases))
                while wait([job], _REPORT_SECONDS).not_done:
                    logger.info(": ".join([f"{graph.file}, {time.monotonic() - started:.0f} s", *phases[:2]]))
            finally:
                cancelled.set()
        return job.result()

    def _compile(self, graph: Graph, bundle: Bundle, shapes: GraphShapes, monitor: Any) -> bytes:
        with ExitStack() as stack:
            if self._gpu:
                device = Device(self._gpu)
                stack.callback(device.close)
                stack.enter_context(device.current())
            try:
                return self._serialize(graph, bundle, shapes, monitor)
            except TypeError as error:  # what the bindings raise when TensorRT cannot make an object
                raise self._library.start_failure() from error

    def _serialize(self, graph: Graph, bundle: Bundle, shapes: GraphShapes, monitor: Any) -> bytes:
        library = self._library
        trt = self._library.trt
        builder = trt.Builder(library.logger)
        network = builder.create_network(1 << int(trt.NetworkDefinitionCreationFlag.STRONGLY_TYPED))
        parser = trt.OnnxParser(network, library.logger)
        bundle.read_external_data()  # for its checksum: the parser reads that file itself, beside the graph's path
        if not parser.parse(bundle.read_graph(graph.file), str(bundle.folder.absolute() / graph.file)):
            cause = " / ".join(" ".join(parser.get_error(index).desc().split()) for index in range(parser.num_errors))
            raise BackendError(f"{library.version} cannot read {graph.file} ({cause}); upgrade TensorRT")

        profile = shapes.profile(graph)
        ranges = builder.create_optimization_profile()
        inputs = [tensors.uploads | tensors.resident_inputs for tensors in profile]
        for tensor in inputs[0]:
            ranges.set_shape(tensor, *(group[tensor] for group in inputs))
        for tensor in profile[0].shape_inputs:
            ranges.set_shape_input(tensor, *([tensors.shape_inputs[tensor]] for tensors in profile))

        config = builder.create_builder_config()
        self._configure(config, shapes.limits.workspace_mb)
        config.progress_monitor = monitor
        if config.add_optimization_profile(ranges) < 0:
            raise library.failure(f"take the shapes of {graph.file}")
        engine = builder.build_serialized_network(network, config)
        if engine is None:
            raise library.failure(f"build {graph.file}", "run `edgenmt build` with lower limits or more --workspace-mb")
        return bytes(engine)

    def _configure(self, config: Any, workspace_mb: int) -> None:
        trt = self._library.trt
        config.set_memory_pool_limit(trt.MemoryPoolType.WORKSPACE, workspace_mb << 20)
        config.clear_flag(trt.BuilderFlag.TF32)  # it would round the inputs of fp32 matmuls to 10 bits
        config.max_aux_streams = 0  # the graphs are small, and each extra stream needs activation memory of its own
        if self._library.is_rtx:
            config.set_flag(trt.BuilderFlag.REQUIRE_USER_ALLOCATION)  # else it cannot be captured
            if self._gpu:
                config.num_compute_capabilities = 1
                config.set_compute_capability(trt.ComputeCapability.SM75, 0)


def _monitor(trt: Any, cancelled: threading.Event, phases: list[str]) -> Any:
    """Make a TensorRT progress monitor that lists the running `phases`, and stops the build once `cancelled` is set."""

    class Monitor(trt.IProgressMonitor):  # type: ignore[misc]
        def phase_start(self, phase_name: str, parent_phase: str | None, num_steps: int) -> None:
            phases.append(phase_name)

        def step_complete(self, phase_name: str, step: int) -> bool:
            return not cancelled.is_set()

        def phase_finish(self, phase_name: str) -> None:
            if phase_name in phases:
                phases.remove(phase_name)

    return Monitor()
