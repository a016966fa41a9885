"""The tensors of a lone sentence's graphs, bound once for each shape."""

import struct
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from onnxruntime import OrtValue

from edgenmt.runtime.backends.onnxruntime.sessions import GraphSession, Session
from edgenmt.runtime.text.tokenizer import Tokenizer
from edgenmt.runtime.text.vocabularies import Sentence

# Past these, a step's fixed costs no longer matter.
MAX_BEAM = 16
MAX_TOKENS = 200
_TYPES = {"tensor(uint8)": np.uint8, "tensor(float16)": np.float16, "tensor(float)": np.float32}


class LoneSessions(NamedTuple):
    encoder: Session
    greedy_step: Session
    beam_step: Session
    speller: GraphSession | None  # None unless the model spells


class BoundStep(NamedTuple):
    binding: Any
    run: Any  # with `bound`, `run_with_iobinding` without its checks in Python
    bound: Any
    write: Any  # packs into `inputs`
    read: Any  # unpacks `outputs`: columns, scores, and attention as bytes
    inputs: bytearray
    outputs: bytearray
    distinct_parents: list[Any]  # for each length, a view of that input's buffer


class Buffers:
    """Serves one sentence at a time."""

    def __init__(self, sessions: LoneSessions, common: int) -> None:
        self._sessions = sessions
        rows = MAX_TOKENS, MAX_TOKENS, MAX_BEAM, MAX_BEAM
        self._keys, self._values, self._o_and_h, self._c = (
            np.zeros((count, tensor.shape[1]), _TYPES[tensor.type])
            for count, tensor in zip(rows, sessions.encoder.get_outputs(), strict=True)
        )
        self.o = np.zeros_like(self._c)
        self._source, self._mask = np.zeros((MAX_TOKENS, 1), np.int32), np.zeros(common, np.float32)
        self.mask: Any = self._mask.data
        self._source_bytes = self._source.data
        self._encodings: dict[int, Any] = {}
        self._steps: dict[tuple[int, int, int], BoundStep] = {}

    def encode(self, tokenizer: Tokenizer, sentence: Sentence) -> None:
        ids, length, encoder = sentence.ids, len(sentence.ids), self._sessions.encoder
        if (binding := self._encodings.get(length)) is None:
            outputs = {**self._memory(length), "o_and_h": self._o_and_h[:1], "c": self._c[:1]}
            binding = self._encodings[length] = _bind(encoder, {"source": self._source[:length]}, outputs)
        if tokenizer.speller:
            packed = tokenizer.pack_sources([sentence])
            ids = packed.ids[0].tolist()
            binding.bind_cpu_input("spellings", packed.spellings)
        struct.pack_into(f"{length}i", self._source_bytes, 0, *ids)
        encoder._sess.run_with_iobinding(binding._iobinding, None)

    def step_for(self, length: int, beam: int, count: int) -> BoundStep:
        if (step := self._steps.get((length, beam, count))) is None:
            if len(self._steps) > 3 * MAX_TOKENS:
                self._steps.clear()
            step = self._steps[length, beam, count] = self._bind_step(length, beam, count)
        return step

    def _memory(self, length: int) -> dict[str, NDArray[Any]]:
        return {"keys": self._keys[:length], "values": self._values[:length]}

    def _bind_step(self, length: int, beam: int, count: int) -> BoundStep:
        sent = struct.Struct("ii" if count == 1 else f"i{beam}i{beam}f{12 * beam}s")
        received = struct.Struct(f"{count}q{count}f{4 * beam * length}s")
        sending, receiving = bytearray(sent.size), bytearray(received.size)
        numbers = np.frombuffer(sending, np.int32)
        inputs = {"is_first": numbers[:1].reshape(()), "common_mask": self._mask, **self._memory(length)}
        if count == 1:
            session, prefixes = self._sessions.greedy_step, []
            inputs |= {"tokens": numbers[1:].reshape(()), "o_and_h": self._o_and_h[:1], "c": self._c[:1]}
        else:
            session = self._sessions.beam_step
            tokens, scores, parents, families, distinct = numbers[1:].reshape(5, beam)
            prefixes = [OrtValue.ortvalue_from_numpy(distinct[:size])._ortvalue for size in range(1, beam + 1)]
            inputs |= {"tokens": tokens, "scores": scores.view(np.float32)[:, None], "count": np.array([count], "i8")}
            inputs |= {"parents": parents, "families": families, "o_and_h": self._o_and_h, "c": self._c}
        # The new state is computed from all of the old, so one buffer holds both.
        outputs = {
            "next_o_and_h": self._o_and_h[:beam],
            "next_c": self._c[:beam],
            "best_columns": np.frombuffer(receiving, np.int64, count)[None],
            "best_scores": np.frombuffer(receiving, np.float32, count, 8 * count)[None],
            "attention": np.frombuffer(receiving, np.float32, offset=12 * count).reshape(beam, length),
        }
        if self._sessions.speller:
            outputs["o"] = self.o[:beam]
        binding, run = _bind(session, inputs, outputs), session._sess.run_with_iobinding
        return BoundStep(
            binding, run, binding._iobinding, sent.pack_into, received.unpack, sending, receiving, prefixes
        )


def _bind(session: Session, inputs: dict[str, NDArray[Any]], outputs: dict[str, NDArray[Any]]) -> Any:
    """The caller keeps the outputs' memory alive."""
    binding = session.io_binding()
    for name, array in inputs.items():
        binding.bind_cpu_input(name, array)
    for name, array in outputs.items():
        binding.bind_ortvalue_output(name, OrtValue.ortvalue_from_numpy(array))
    return binding
