"""Runs a bundle on a GPU provider of ONNX Runtime, with memory and state bound to the device."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from edgenmt.runtime.backends.base import Backend
from edgenmt.runtime.backends.onnxruntime.sessions import (
    GraphSession,
    OpenSession,
    Resident,
    Session,
    SessionSteps,
    load_graph,
    one_line_errors,
)
from edgenmt.runtime.backends.padding import PaddedDecoding
from edgenmt.runtime.bundle.bundle import Bundle
from edgenmt.runtime.bundle.graphs import Arrays, Graph, encoder_uploads
from edgenmt.runtime.text.tokenizer import TokenBatch


class GpuBackend(Backend):
    """The `cuda` or `webgpu` backend. `name` is also ONNX Runtime's name for the device."""

    def __init__(self, name: str, device_index: int, bundle: Bundle, open_session: OpenSession) -> None:
        def load(graph: Graph) -> GraphSession:
            return _GpuSession(graph, load_graph(bundle, graph.file, open_session), name, device_index)

        self.name = name
        self.step_graph = bundle.graphs.step
        self.encoder = load(bundle.graphs.encoder)
        self.step = load(bundle.graphs.step)
        self.char_step = load(bundle.graphs.char_step) if bundle.graphs.char_step else None
        self._lock = threading.Lock()

    @contextmanager
    def decode(self, source: TokenBatch, beam_size: int) -> Iterator[PaddedDecoding]:
        with self._lock:
            encoded: Resident = {}
            self.encoder.run(encoder_uploads(source), encoded)
            steps = SessionSteps(self.step, self.char_step, encoded)
            yield PaddedDecoding(self.step.graph, steps, source, len(source.lengths), beam_size)


class _GpuSession(GraphSession):
    """An ONNX Runtime session on a GPU, which keeps the encoder's memory and the decoder's state there between runs."""

    def __init__(self, graph: Graph, session: Session, device: str, device_index: int) -> None:
        super().__init__(graph, session)
        self._device = device
        self._device_index = device_index

    def _execute(self, uploads: Arrays, resident: Resident, written: list[str], downloads: list[str]) -> list[Any]:
        with one_line_errors(f"run on {self._device}"):
            # A binding that is used again would write into its last outputs, which are now the inputs.
            binding = self.session.io_binding()
            for name, array in uploads.items():
                binding.bind_cpu_input(name, array)
            for name, value in resident.items():
                binding.bind_ortvalue_input(name, value)
            for name in written:
                binding.bind_output(name, self._device, self._device_index)
            for name in downloads:
                binding.bind_output(name)
            # Binding copies on one stream and the graph runs on another. The run itself ends by waiting.
            binding.synchronize_inputs()
            self.session.run_with_iobinding(binding)
            outputs: list[Any] = binding.get_outputs()
            return outputs[: len(written)] + [value.numpy().copy() for value in outputs[len(written) :]]
