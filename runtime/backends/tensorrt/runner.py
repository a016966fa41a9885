"""Runs a bundle's TensorRT engines in turn, passing memory and state between them on the device."""

import numpy as np

from edgenmt.runtime.backends.tensorrt.cache import EngineStore
from edgenmt.runtime.backends.tensorrt.driver import Device
from edgenmt.runtime.backends.tensorrt.engine import Engine, ExecutionContext
from edgenmt.runtime.backends.tensorrt.shapes import Bucket, GraphShapes, with_bans, with_words
from edgenmt.runtime.bundle.graphs import Arrays, Graph, Role, Tensor


class Runner:
    """Runs the encoder and decoder engines for one batch at a time. Its buffers belong to `device`, and go with it."""

    def __init__(self, store: EngineStore, shapes: GraphShapes, device: Device) -> None:
        self._shapes = shapes
        self._graphs = shapes.graphs
        self._device = device
        self.engines: dict[str, Engine] = {}  # by graph file
        self._contexts: dict[tuple[str, Bucket], ExecutionContext] = {}
        self._bucket = shapes.limits.largest
        try:
            self._runtime = store.library.trt.Runtime(store.library.logger)
        except TypeError as error:  # what the bindings raise when TensorRT cannot make an object
            raise store.library.start_failure() from error
        device.on_close(self._close)
        memory: dict[str, int] = {}  # addresses
        for graph in shapes.graphs.portable:
            loaded = store.load(self._runtime, graph, shapes)
            engine = Engine(store.library, device, loaded, shapes.tensors(graph, shapes.limits.largest), memory)
            self.engines[graph.file] = engine
            memory |= {tensor.name: engine.resident[tensor.name] for tensor in graph.outputs_of(Role.MEMORY)}
        # Only one context runs at a time, so all share one block.
        self._activations = device.allocate(max(engine.activation_size for engine in self.engines.values()))

    def encode(self, uploads: Arrays, bucket: Bucket) -> None:
        self._bucket = bucket
        self._context_for(self._graphs.encoder, bucket._replace(beam=1)).run(uploads)
        # The first state goes into slot 0 of each beam, so that the first step has the same shape as the others.
        for tensor in self._graphs.step.inputs_of(Role.STATE):
            target, source, size = self._initial_state(tensor, self._graphs.step, self._graphs.encoder)
            self._device.spread(target, source, bucket.batch, size, size * bucket.beam)

    def step(self, uploads: Arrays, with_requested: bool) -> Arrays:
        """Run one decoder step. It always returns twice the beam size in candidates, however many are asked for."""
        sizes = self._graphs.step.axis_sizes(uploads)
        bucket = with_bans(self._bucket, sizes["bans"])
        if "words" in sizes:
            bucket = with_words(bucket, sizes["words"])
        return self._context_for(self._graphs.step, bucket).run(uploads, with_requested)

    def spell_step(self, uploads: Arrays, first: bool) -> Arrays:
        graph = self._graphs.char_step
        (batch, beam) = self._bucket[:2]
        assert graph
        if first:
            for tensor in graph.inputs_of(Role.STATE):
                target, source, size = self._initial_state(tensor, graph, self._graphs.step)
                self._device.copy(target, source, batch * beam * size)
        downloads = self._context_for(graph, Bucket(batch, beam, source=0)).run(uploads)
        words = graph.axis_sizes(uploads)["words"]
        return {name: array[:words] for name, array in downloads.items()}

    def warm_up(self, bucket: Bucket) -> None:
        """Run each engine on dummy input, so that its CUDA graphs for this padded shape are captured."""
        self.encode(self._padding(self._graphs.encoder, bucket), bucket)
        self.step(self._padding(self._graphs.step, bucket), with_requested=False)
        if char_step := self._graphs.char_step:
            self.step(self._padding(self._graphs.step, with_words(bucket, 1)), with_requested=False)
            self.spell_step(self._padding(char_step, bucket), first=True)

    def _padding(self, graph: Graph, bucket: Bucket) -> Arrays:
        sizes = self._shapes.axis_sizes(graph, bucket)
        return {tensor.name: np.full(tensor.shape(sizes), tensor.padding) for tensor in graph.inputs_of(Role.UPLOAD)}

    def _initial_state(self, tensor: Tensor, graph: Graph, preceding: Graph) -> tuple[int, int, int]:
        """Return the address of a state input, the address of its initial value, and its size for one hypothesis."""
        engine = self.engines[graph.file]
        shape = tensor.shape(self._shapes.axis_sizes(graph, self._bucket._replace(batch=1, beam=1)))
        source = self.engines[preceding.file].resident[tensor.initial or tensor.name]
        return engine.resident[tensor.name], source, engine.size(tensor.name, shape)

    def _context_for(self, graph: Graph, bucket: Bucket) -> ExecutionContext:
        if (graph.file, bucket) not in self._contexts:
            # The encoder's LSTM becomes a loop, which may not be capturable as a CUDA graph.
            capture = graph is not self._graphs.encoder
            tensors = self._shapes.tensors(graph, bucket)
            context = ExecutionContext(self.engines[graph.file], graph, tensors, self._activations, capture)
            self._contexts[graph.file, bucket] = context
        return self._contexts[graph.file, bucket]

    def _close(self) -> None:
        for engine in self.engines.values():
            engine.close()
        self._runtime = None
