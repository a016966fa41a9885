"""A bundle's engines for one set of limits, joined through their buffers on the device."""

import numpy as np

from edgenmt.runtime.arrays import Ints
from edgenmt.runtime.backends.base import Candidates, Hypotheses
from edgenmt.runtime.backends.tensorrt.driver import Device
from edgenmt.runtime.backends.tensorrt.engine import Engine
from edgenmt.runtime.backends.tensorrt.launch import Launch
from edgenmt.runtime.backends.tensorrt.shapes import Bucket, GraphShapes, with_bans
from edgenmt.runtime.backends.tensorrt.store import EngineStore
from edgenmt.runtime.bundle import CHAR_DECODER_STEP_FILE, DECODER_STEP_FILE, ENCODER_FILE
from edgenmt.runtime.text.tokenizer import TokenBatch

_MEMORY = ("keys", "values", "mask")


class Runner:
    """Holds one batch at a time. All that it makes belongs to `device`, and is freed with it."""

    def __init__(self, store: EngineStore, shapes: GraphShapes, device: Device) -> None:
        self._shapes, self._device = shapes, device
        self._engines: dict[str, Engine] = {}
        self._launches: dict[tuple[str, Bucket], Launch] = {}
        self._bucket = shapes.limits.largest
        try:
            self._runtime = store.library.trt.Runtime(store.library.logger)
        except TypeError as error:  # what the bindings raise when TensorRT cannot make an object
            raise store.library.start_failure() from error
        device.on_close(self._close)
        memory: dict[str, int] = {}
        for file in shapes.files:
            largest = shapes.tensors(file, shapes.limits.largest)
            self._engines[file] = Engine(
                store.library, device, store.load(self._runtime, file, shapes), largest, memory
            )
            memory = {name: self._engines[ENCODER_FILE].resident[name] for name in _MEMORY}
        # Only one context runs at a time, so all share one block.
        self._activations = device.allocate(max(engine.activation_size for engine in self._engines.values()))

    def encode(self, source: TokenBatch, bucket: Bucket) -> None:
        self._bucket = bucket
        lengths = np.ones(bucket.batch, np.int32)  # a spare row is one padding token
        lengths[: len(source.lengths)] = source.lengths
        inputs = {"source": source.ids, "lengths": lengths, "spellings": source.spellings}
        self._launch(ENCODER_FILE, bucket._replace(beam=1)).run(inputs)
        # The first state goes into slot 0 of each beam, so that the first step has the same shape as the others.
        encoder, decoder = self._engines[ENCODER_FILE], self._engines[DECODER_STEP_FILE]
        for name in "hco":
            size = self._state_size
            self._device.spread(decoder.resident[name], encoder.resident[name], bucket.batch, size, size * bucket.beam)

    def step(self, hypotheses: Hypotheses, count: int, with_attention: bool) -> Candidates:
        """Gives twice the beam's candidates, whatever the `count`."""
        launch = self._launch(DECODER_STEP_FILE, with_bans(self._bucket, hypotheses.banned.shape[2]))
        found = launch.run(hypotheses._asdict(), with_attention)
        return Candidates(found["best_scores"], found["best_ids"], found["attended"], found.get("attention"))

    def spell_step(self, characters: Ints, parents: Ints, first: bool) -> Ints:
        batch, beam = self._bucket[:2]
        if first:
            o = self._engines[DECODER_STEP_FILE].resident["o"]
            for name in "hc":
                self._device.copy(
                    self._engines[CHAR_DECODER_STEP_FILE].resident[name], o, batch * beam * self._state_size
                )
        launch = self._launch(CHAR_DECODER_STEP_FILE, Bucket(batch, beam, source=0))
        return launch.run({"characters": characters, "parents": parents})["next_characters"][: len(characters)]

    @property
    def _state_size(self) -> int:
        return self._engines[DECODER_STEP_FILE].size("h", (self._shapes.hidden,))

    def _launch(self, file: str, bucket: Bucket) -> Launch:
        if (file, bucket) not in self._launches:
            # The encoder's LSTM becomes a loop, which TensorRT may not let be captured.
            self._launches[file, bucket] = Launch(
                self._engines[file], self._shapes.tensors(file, bucket), self._activations, file != ENCODER_FILE
            )
        return self._launches[file, bucket]

    def _close(self) -> None:
        for engine in self._engines.values():
            engine.close()
        self._runtime = None
