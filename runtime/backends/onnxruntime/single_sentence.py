"""The CPU's fast path for a single sentence, which decodes over its shortlist.

Each step's weights evict all other code from the CPU cache, so even a small NumPy call costs microseconds here. Tensors
therefore stay bound to fixed buffers, which `struct` reads and writes.
"""

import struct
from abc import abstractmethod
from collections.abc import Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from onnxruntime import OrtValue

from edgenmt.runtime.arrays import Floats, Ints
from edgenmt.runtime.backends.base import BatchTopK
from edgenmt.runtime.backends.onnxruntime.sessions import GraphSession, Session, SessionSpelling
from edgenmt.runtime.backends.onnxruntime.shortlist import LoadedShortlist
from edgenmt.runtime.bundle.graphs import BANNED, Arrays
from edgenmt.runtime.text.reserved import EOS, RESERVED_TOKENS, UNK
from edgenmt.runtime.text.tokenizer import Sentence, Tokenizer

# The fast path's size limits. Beyond them, the overhead that it saves is negligible.
MAX_BEAM = 16
MAX_TOKENS = 200
_TYPES = {"tensor(uint8)": np.uint8, "tensor(float16)": np.float16, "tensor(float)": np.float32}


class SingleSentenceSessions(NamedTuple):
    encoder: Session
    greedy_step: Session
    beam_step: Session
    speller: GraphSession | None  # None unless the model spells


class BoundStep(NamedTuple):
    """A decoder step's graph, bound to input and output buffers for one source length and beam size."""

    binding: Any
    run: Any  # the native `run_with_iobinding`, which takes `bound` and skips Python's argument checks
    bound: Any
    write: Any  # packs into `inputs`
    read: Any  # unpacks `outputs`: columns, scores, and attention as bytes
    inputs: bytearray
    outputs: bytearray
    distinct_parents: list[Any]  # for each length, a view of that input's buffer


class Buffers:
    """The tensors that the single-sentence graphs are bound to. One set serves one sentence at a time."""

    def __init__(self, sessions: SingleSentenceSessions, common: int) -> None:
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
            tokens, scores, parents, parent_indices, distinct = numbers[1:].reshape(5, beam)
            prefixes = [OrtValue.ortvalue_from_numpy(distinct[:size])._ortvalue for size in range(1, beam + 1)]
            inputs |= {"tokens": tokens, "scores": scores.view(np.float32)[:, None], "count": np.array([count], "i8")}
            inputs |= {"parents": parents, "families": parent_indices, "o_and_h": self._o_and_h, "c": self._c}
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
    """Bind a session's inputs and outputs to NumPy arrays. The caller must keep the outputs' memory alive."""
    binding = session.io_binding()
    for name, array in inputs.items():
        binding.bind_cpu_input(name, array)
    for name, array in outputs.items():
        binding.bind_ortvalue_output(name, OrtValue.ortvalue_from_numpy(array))
    return binding


_STEPS_AHEAD = 16  # a timeout or a length cap is noticed at most this late


class CpuSingleSentenceDecoder:
    """Starts the decoding of single sentences, and keeps a pool of buffers for them."""

    def __init__(self, sessions: SingleSentenceSessions, shortlist: LoadedShortlist, tokenizer: Tokenizer) -> None:
        self.sessions, self.shortlist, self.tokenizer = sessions, shortlist, tokenizer
        self.common: list[int] = shortlist.common_ids.tolist()
        self.idle: list[Buffers] = []  # as many as there have been callers at once
        self._max_count = min(2 * MAX_BEAM, len(self.common))

    def takes(self, sentence: Sentence, count: int) -> bool:
        return count <= self._max_count and len(sentence.ids) <= MAX_TOKENS

    def decode(self, sentence: Sentence, count: int, banned: Sequence[int]) -> "_Stepper":
        try:
            buffers = self.idle.pop()
        except IndexError:
            buffers = Buffers(self.sessions, len(self.common))
        return (_GreedyStepper if count == 1 else _BeamStepper)(self, buffers, sentence, count, banned)


class _Stepper(SessionSpelling):
    """Runs the encoder for one sentence, and holds what its greedy or beam steps need."""

    def __init__(
        self, shared: CpuSingleSentenceDecoder, buffers: Buffers, sentence: Sentence, count: int, banned: Sequence[int]
    ) -> None:
        super().__init__(shared.sessions.speller)
        self._shared = shared
        self._buffers = buffers
        self._length = len(sentence.ids)
        self._count = count
        own = shared.shortlist.own_tokens(sentence)
        tables = shared.shortlist.token_rows.covering(own)
        self._tokens = shared.common + own  # by column
        self._token_gates, self._own_rows = tables.gates, tables.rows.take(own, axis=0)
        self._attention: list[bytes] = []
        self._beam = 0
        self._step: BoundStep
        buffers.mask[: len(RESERVED_TOKENS)] = _reserved_mask(tuple(banned))
        buffers.encode(shared.tokenizer, sentence)

    def keep(self, rows: list[int]) -> None:
        """Do nothing: a batch of one sentence has no other rows to drop."""

    def attention(self, step: int, row: int, slot: int) -> Floats:
        return np.frombuffer(self._attention[step], np.float32, self._length, 4 * slot * self._length)

    def attended(self, step: int, row: int, slot: int) -> int:
        return int(self.attention(step, row, slot).argmax())

    def release(self) -> None:
        self._shared.idle.append(self._buffers)

    def _bind(self, beam: int) -> None:
        self._beam, self._step = beam, self._buffers.step_for(self._length, beam, self._count)
        # Not through the Python wrapper, which would keep these alive, once for every shape that it has met.
        self._step.bound.bind_input("token_gates", self._token_gates)
        self._step.bound.bind_input("own_rows", self._own_rows)

    @abstractmethod
    def step(self, tokens: list[int], parents: list[int], scores: list[float], spellings: Ints | None) -> BatchTopK: ...

    def spell_step(self, uploads: Arrays, first: bool) -> Arrays:
        self.resident["o"] = self._buffers.o[None, : self._beam]
        return super().spell_step(uploads, first)


class _GreedyStepper(_Stepper):
    """Decodes one sentence greedily, several steps ahead of the search, since a step needs only the last argmax."""

    _ahead: Sequence[tuple[int, float]] = ()

    def step(self, tokens: list[int], parents: list[int], scores: list[float], spellings: Ints | None) -> BatchTopK:
        if not self._ahead:
            self._run_ahead(tokens[0], spellings)
        (token, score), self._ahead = self._ahead[0], self._ahead[1:]
        return [((token,), parents, (scores[0] + score,))]

    def _run_ahead(self, token: int, spellings: Ints | None) -> None:
        if is_first := not self._attention:
            self._bind(1)
        binding, run, bound, write, read, inputs, outputs, _ = self._step
        if spellings is not None:
            binding.bind_cpu_input("spellings", spellings)
        found, token_of, attended = [], self._tokens, self._attention
        for _ in range(_STEPS_AHEAD):
            write(inputs, 0, is_first, token)
            run(bound, None)
            column, score, attention = read(outputs)
            token = token_of[column]
            attended.append(attention)
            found.append((token, score))
            if is_first:
                is_first, self._buffers.mask[EOS] = False, 0.0
            if token in (EOS, UNK):  # after `<unk>`, the next step may have to read a spelled word
                break
        self._ahead = found


class _BeamStepper(_Stepper):
    _distinct_count = 0

    def step(self, tokens: list[int], parents: list[int], scores: list[float], spellings: Ints | None) -> BatchTopK:
        if len(tokens) != self._beam:
            self._bind(len(tokens))
            self._distinct_count = 0
        if len(self._attention) == 1:
            self._buffers.mask[EOS] = 0.0
        binding, run, bound, write, read, inputs, outputs, distinct_parents = self._step
        if spellings is not None:
            binding.bind_cpu_input("spellings", spellings)
        distinct_count, parent_indices = _pack_parent_indices(tuple(parents))
        if distinct_count != self._distinct_count:
            self._distinct_count = distinct_count
            bound.bind_ortvalue_input("distinct_parents", distinct_parents[distinct_count - 1])
        write(inputs, 0, not self._attention, *tokens, *scores, parent_indices)
        run(bound, None)
        best, token_of, width = read(outputs), self._tokens, len(self._tokens)
        self._attention.append(best[-1])
        best_tokens, slots = [], []
        for column in best[: self._count]:
            best_tokens.append(token_of[column % width])
            slots.append(column // width)
        return [(best_tokens, slots, best[self._count : -1])]


@lru_cache(maxsize=1024)
def _reserved_mask(banned: tuple[int, ...]) -> memoryview:
    """Return the logit mask of the reserved tokens at the first step, which bans EOS as well as `banned`."""
    return np.array([BANNED * (token in (EOS, *banned)) for token in range(len(RESERVED_TOKENS))], np.float32).data


@lru_cache(maxsize=4096)
def _pack_parent_indices(parents: tuple[int, ...]) -> tuple[int, bytes]:
    """Return the number of distinct parents in a beam, and the step's three parent inputs packed as int32.

    They are each hypothesis's parent, that parent's index among the distinct ones, and the distinct parents.
    """
    distinct = sorted(set(parents))
    rows = *parents, *map(distinct.index, parents), *distinct
    return len(distinct), struct.pack(f"{len(rows)}i", *rows)
