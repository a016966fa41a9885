"""A loaded TensorRT engine and its buffers, which are allocated once, for the largest shapes."""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from edgenmt.runtime.backends.tensorrt.driver import ALIGNMENT, Device, Pinned
from edgenmt.runtime.backends.tensorrt.library import Library
from edgenmt.runtime.backends.tensorrt.shapes import Shapes, TensorShapes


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
