"""One engine at one shape: a context whose shapes and addresses never change, so that it can be a CUDA graph."""

import logging
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from edgenmt.runtime.backends.tensorrt.engine import Engine, Staging
from edgenmt.runtime.backends.tensorrt.shapes import Shapes, Tensors
from edgenmt.runtime.errors import BackendError

logger = logging.getLogger(__name__)

Arrays = dict[str, NDArray[Any]]


class Launch:
    def __init__(self, engine: Engine, tensors: Tensors, activations: int, capture: bool) -> None:
        self._engine, self._device, self._wants_capture = engine, engine.device, capture
        self._replay: Callable[[], None] | None = None
        self._addresses = dict(engine.resident)
        self._inputs, self._upload_size = self._place(tensors.uploads, engine.uploads)
        self._outputs, self._download_size = self._place(tensors.downloads, engine.downloads)
        self._on_request, self._request_size = self._place(tensors.on_request, engine.on_request)
        # An engine may not write where it reads, and swapping two buffers would need a second graph.
        self._carried = [
            (engine.resident[name], engine.resident[f"next_{name}"], engine.size(name, shape))
            for name, shape in tensors.resident_inputs.items()
            if f"next_{name}" in tensors.resident_outputs
        ]
        self._shape_values = {
            name: np.array([value], engine.types[name]) for name, value in tensors.shape_inputs.items()
        }
        self._context = engine.new_context()
        self._device.on_close(self._close)
        self._bind(tensors, activations)

    def run(self, inputs: Mapping[str, NDArray[Any] | None], with_extras: bool = False) -> Arrays:
        """Pads the inputs with zeros. Waits once, and returns copies."""
        device, engine = self._device, self._engine
        engine.uploads.host.content[: self._upload_size] = 0
        for name, view in self._inputs.items():
            array = inputs[name]
            assert array is not None
            view[tuple(map(slice, array.shape))] = array
        (self._replay or self._enqueue)()
        if with_extras:
            device.download(engine.on_request.host.address, engine.on_request.device, self._request_size)
        device.synchronize()
        views = self._outputs | self._on_request if with_extras else self._outputs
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
        offsets, size = self._engine.lay_out(shapes)
        self._addresses |= {name: staging.device + offset for name, offset in offsets.items()}
        types, content = self._engine.types, staging.host.content
        return {name: np.ndarray(shape, types[name], content, offsets[name]) for name, shape in shapes.items()}, size

    def _bind(self, tensors: Tensors, activations: int) -> None:
        library = self._engine.library
        self._context.set_device_memory(activations, self._engine.activation_size)
        for name, shape in (tensors.uploads | tensors.resident_inputs).items():
            if not self._context.set_input_shape(name, shape):
                raise library.failure(f"give {name} the shape {shape}")
        on_host = {name: value.ctypes.data for name, value in self._shape_values.items()}
        for name, address in (self._addresses | on_host).items():
            if not self._context.set_tensor_address(name, address):
                raise library.failure(f"bind {name}")
        # The buffers were sized from the documented shapes; a larger output would overwrite its neighbour.
        for name, shape in (tensors.resident_outputs | tensors.downloads | tensors.on_request).items():
            if (actual := tuple(self._context.get_tensor_shape(name))) != shape:
                raise library.failure(f"run this engine, whose {name} has the shape {actual} and not {shape}")

    def _close(self) -> None:
        """A traceback may keep this object alive, but must not keep the context or views of freed memory."""
        self._context = self._replay = None
        self._inputs = self._outputs = self._on_request = {}
