"""A loaded TensorRT engine with its buffers, and the execution contexts that run it at fixed shapes."""

import logging
import math
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

from edgenmt.runtime.backends.tensorrt.driver import ALIGNMENT, Device, Pinned
from edgenmt.runtime.backends.tensorrt.library import Library
from edgenmt.runtime.backends.tensorrt.shapes import Shapes, TensorShapes
from edgenmt.runtime.bundle.graphs import Arrays, Graph, Role, next_name
from edgenmt.runtime.errors import BackendError

logger = logging.getLogger(__name__)


class Staging(NamedTuple):
    """A pinned host buffer and a device buffer, in which small tensors lie side by side so that one copy moves all."""

    host: Pinned
    device: int


class Engine:
    """A deserialised TensorRT engine with buffers for its inputs and outputs.

    `shared` has the addresses of tensors that another engine's buffers already hold, such as the encoder's memory.
    """

    def __init__(
        self, library: Library, device: Device, engine: Any, largest: TensorShapes, shared: Mapping[str, int]
    ) -> None:
        self.library = library
        self.device = device
        self._engine = engine
        self._rtx_settings = _rtx_settings(library, engine) if library.is_rtx else None
        self.capturable = True  # until a capture fails
        self.activation_size: int = engine.device_memory_size_v2
        names = [name for group in largest for name in group]
        self.types: dict[str, np.dtype[Any]] = {
            name: np.dtype(library.trt.nptype(engine.get_tensor_dtype(name))) for name in names
        }
        self.resident = {
            name: shared.get(name) or device.allocate(self.size(name, shape))
            for name, shape in (largest.resident_inputs | largest.resident_outputs).items()
        }
        self.uploads, self.downloads, self.on_request = map(
            self._stage, (largest.uploads, largest.downloads, largest.on_request)
        )
        # TensorRT reads these on the host. All of the engine's shapes share them, since only one runs at a time.
        self.shape_inputs = {name: device.allocate_pinned(self.size(name, (1,))) for name in largest.shape_inputs}

    def write_shape_inputs(self, values: Mapping[str, int]) -> None:
        for name, value in values.items():
            self.shape_inputs[name].content.view(self.types[name])[0] = value

    def size(self, name: str, shape: tuple[int, ...]) -> int:
        return math.prod(shape) * self.types[name].itemsize

    def lay_out(self, shapes: Shapes) -> tuple[dict[str, int], int]:
        """Return each tensor's aligned offset in a staging buffer, and the bytes that they take in all."""
        offsets = {}
        end = 0
        for name, shape in shapes.items():
            offsets[name] = -(-end // ALIGNMENT) * ALIGNMENT
            end = offsets[name] + self.size(name, shape)
        return offsets, end

    def new_context(self) -> Any:
        """Create a TensorRT execution context, whose activation memory the caller must supply."""
        user_managed = self.library.trt.ExecutionContextAllocationStrategy.USER_MANAGED
        context = self._engine.create_execution_context(self._rtx_settings[0] if self._rtx_settings else user_managed)
        if context is None:
            raise self.library.failure("make an execution context", "free GPU memory")
        return context

    def close(self) -> None:
        """Release TensorRT's objects now, since a traceback may keep this one alive."""
        self._rtx_settings = self._engine = None

    def _stage(self, shapes: Shapes) -> Staging:
        _, size = self.lay_out(shapes)
        return Staging(self.device.allocate_pinned(size), self.device.allocate(size))


def _rtx_settings(library: Library, engine: Any) -> tuple[Any, Any]:
    """Return TensorRT-RTX's runtime config for an engine, and a kernel cache that must be kept alive with it.

    Without the shared cache, it would compile kernels again for each execution context.
    """
    trt = library.trt
    config = engine.create_runtime_config()
    config.set_execution_context_allocation_strategy(trt.ExecutionContextAllocationStrategy.USER_MANAGED)
    # By default it starts on slow general kernels, and a CUDA graph would keep those for ever.
    config.dynamic_shapes_kernel_specialization_strategy = trt.DynamicShapesKernelSpecializationStrategy.EAGER
    kernels = config.create_runtime_cache()
    if not config.set_runtime_cache(kernels):
        raise library.failure("share compiled kernels")
    return config, kernels


class ExecutionContext:
    """A TensorRT execution context whose shapes and addresses never change, so that it can be run as a CUDA graph."""

    def __init__(self, engine: Engine, graph: Graph, tensors: TensorShapes, activations: int, capture: bool) -> None:
        self._engine = engine
        self._device = engine.device
        self._wants_capture = capture
        self._replay: Callable[[], None] | None = None
        self._addresses = dict(engine.resident)
        self._padding = {tensor.name: tensor.padding for tensor in graph.inputs_of(Role.UPLOAD)}
        self._inputs, self._upload_size = self._place(tensors.uploads, engine.uploads)
        self._outputs, self._download_size = self._place(tensors.downloads, engine.downloads)
        self._on_request, self._request_size = self._place(tensors.on_request, engine.on_request)
        # An engine may not write where it reads, and swapping two buffers would need a second CUDA graph.
        self._carried = [
            (engine.resident[name], engine.resident[next_name(name)], engine.size(name, tensors.resident_inputs[name]))
            for name in (tensor.name for tensor in graph.inputs_of(Role.STATE))
        ]
        self._shape_inputs = tensors.shape_inputs
        self._context = engine.new_context()
        self._device.on_close(self._close)
        self._bind(tensors, activations)

    def run(self, uploads: Arrays, with_requested: bool = False) -> Arrays:
        """Pad the inputs to this context's shape, run the engine, wait for it, and return copies of its outputs."""
        device, engine = self._device, self._engine
        for name, view in self._inputs.items():
            view.fill(self._padding[name])
            view[tuple(map(slice, uploads[name].shape))] = uploads[name]
        engine.write_shape_inputs(self._shape_inputs)
        (self._replay or self._enqueue)()
        if with_requested:
            device.download(engine.on_request.host.address, engine.on_request.device, self._request_size)
        device.synchronize()
        views = self._outputs | self._on_request if with_requested else self._outputs
        outputs = {name: view.copy() for name, view in views.items()}
        if self._wants_capture:  # TensorRT finishes setting a shape up in its first run, so capture follows that
            self._capture()
        return outputs

    def _enqueue(self) -> None:
        device, engine = self._device, self._engine
        device.upload(engine.uploads.device, engine.uploads.host.address, self._upload_size)
        if not self._context.execute_async_v3(device.stream_handle):
            raise engine.library.failure("run an engine")
        for target, source, size in self._carried:
            device.copy(target, source, size)
        if self._download_size:
            device.download(engine.downloads.host.address, engine.downloads.device, self._download_size)

    def _capture(self) -> None:
        self._wants_capture = False
        if not self._engine.capturable:
            return
        try:
            self._replay = self._device.capture(self._enqueue)
        except BackendError as error:
            self._engine.capturable = False
            logger.warning(f"steps will be slower, since they cannot be captured as a CUDA graph: {error}")

    def _place(self, shapes: Shapes, staging: Staging) -> tuple[Arrays, int]:
        """Give tensors their addresses in a staging buffer, and return their host views and their total bytes."""
        offsets, size = self._engine.lay_out(shapes)
        self._addresses |= {name: staging.device + offset for name, offset in offsets.items()}
        types = self._engine.types
        content = staging.host.content
        return {name: np.ndarray(shape, types[name], content, offsets[name]) for name, shape in shapes.items()}, size

    def _bind(self, tensors: TensorShapes, activations: int) -> None:
        library = self._engine.library
        self._context.set_device_memory(activations, self._engine.activation_size)
        for name, shape in (tensors.uploads | tensors.resident_inputs).items():
            if not self._context.set_input_shape(name, shape):
                raise library.failure(f"give {name} the shape {shape}")
        self._engine.write_shape_inputs(self._shape_inputs)  # the outputs' shapes depend on them
        on_host = {name: pinned.address for name, pinned in self._engine.shape_inputs.items()}
        for name, address in (self._addresses | on_host).items():
            if not self._context.set_tensor_address(name, address):
                raise library.failure(f"bind {name}")
        # The buffers were sized from the declared shapes; a larger output would overwrite its neighbour.
        for name, shape in (tensors.resident_outputs | tensors.downloads | tensors.on_request).items():
            if (actual := tuple(self._context.get_tensor_shape(name))) != shape:
                raise library.failure(f"run this engine, whose {name} has the shape {actual} and not {shape}")

    def _close(self) -> None:
        """Drop the execution context and the views of freed memory, since a traceback may keep this object alive."""
        self._context = self._replay = None
        self._inputs = self._outputs = self._on_request = {}
