"""Runs a bundle on a GPU provider of ONNX Runtime, with memory and state bound to the device."""

import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

from edgenmt.runtime.arrays import Ints
from edgenmt.runtime.backends.base import Candidates, Capacity, Hypotheses, LoneDecoder
from edgenmt.runtime.backends.masking import MaskedDecoding
from edgenmt.runtime.backends.sessions import (
    ENCODER_OUTPUTS,
    Session,
    Sessions,
    encoder_inputs,
    one_line_errors,
    step_inputs,
)
from edgenmt.runtime.text.tokenizer import TokenBatch

_NEXT_STATE = ["next_h", "next_c", "next_o"]
_CANDIDATES = ["best_scores", "best_ids", "attended"]


class BoundBackend:
    """`name` is also ONNX Runtime's name for the device."""

    lone_decoder: LoneDecoder | None = None

    def __init__(self, name: str, device_index: int, sessions: Sessions) -> None:
        self.name, self.sessions, self._device_index = name, sessions, device_index
        self._lock = threading.Lock()

    def capacity(self, beam_size: int) -> Capacity:
        return Capacity()

    @contextmanager
    def decode(self, source: TokenBatch, beam_size: int) -> Iterator[MaskedDecoding]:
        with self._lock:
            memory = self.run(self.sessions.encoder, encoder_inputs(source), {}, ENCODER_OUTPUTS, [])
            steps = _BoundSteps(self, dict(zip(ENCODER_OUTPUTS, memory, strict=True)))
            yield MaskedDecoding(steps, source.lengths, len(source.lengths), beam_size)

    def warmup(self) -> None:
        """Any first batch does it."""

    def close(self) -> None:
        """The sessions go with the last reference to them."""

    def run(
        self,
        session: Session,
        from_host: Mapping[str, Any],
        from_device: Mapping[str, Any],
        to_device: Sequence[str],
        to_host: Sequence[str],
    ) -> list[Any]:
        """Device values for `to_device`, then arrays for `to_host`."""
        with one_line_errors(f"run on {self.name}"):
            # A binding that is used again would write into its last outputs, which are now the inputs.
            binding = session.io_binding()
            for name, array in from_host.items():
                binding.bind_cpu_input(name, array)
            for name, value in from_device.items():
                binding.bind_ortvalue_input(name, value)
            for name in to_device:
                binding.bind_output(name, self.name, self._device_index)
            for name in to_host:
                binding.bind_output(name)
            # Binding copies on one stream and the graph runs on another. The run itself ends by waiting.
            binding.synchronize_inputs()
            session.run_with_iobinding(binding)
            outputs: list[Any] = binding.get_outputs()
            return outputs[: len(to_device)] + [value.numpy().copy() for value in outputs[len(to_device) :]]


class _BoundSteps:
    def __init__(self, backend: BoundBackend, state: dict[str, Any]) -> None:
        self._backend, self._state = backend, state
        self._spelling_state: dict[str, Any] = {}

    def step(self, hypotheses: Hypotheses, count: int, with_attention: bool) -> Candidates:
        backend, state = self._backend, self._state
        to_host = [*_CANDIDATES, "attention"] if with_attention else _CANDIDATES
        outputs = backend.run(backend.sessions.decoder, step_inputs(hypotheses, count), state, _NEXT_STATE, to_host)
        state["h"], state["c"], state["o"], scores, ids, attended = outputs[:6]
        return Candidates(scores, ids, attended, outputs[6] if with_attention else None)

    def spell_step(self, characters: Ints, parents: Ints, first: bool) -> Ints:
        backend, inputs = self._backend, {"characters": characters, "parents": parents}
        state = {"h": self._state["o"], "c": self._state["o"]} if first else self._spelling_state
        outputs = backend.run(backend.sessions.speller, inputs, state, ["next_h", "next_c"], ["next_characters"])
        self._spelling_state = {"h": outputs[0], "c": outputs[1]}
        next_characters: Ints = outputs[2]
        return next_characters
