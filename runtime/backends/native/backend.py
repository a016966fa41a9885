"""Runs an int8 bundle on the native kernel."""

import os
from collections.abc import Sequence
from contextlib import nullcontext
from functools import partial
from itertools import repeat

from edgenmt.runtime.arrays import Indices, np
from edgenmt.runtime.backends.base import Decoding, ListSteps
from edgenmt.runtime.backends.cpu import CpuBackend
from edgenmt.runtime.backends.native import _kernel
from edgenmt.runtime.backends.native.weights import arrange_weights
from edgenmt.runtime.bundle.bundle import BUNDLE, Bundle
from edgenmt.runtime.bundle.graphs import Arrays
from edgenmt.runtime.bundle.shortlist import OwnTokens, Shortlist
from edgenmt.runtime.errors import BackendError
from edgenmt.runtime.text.tokenizer import Sentence, TokenBatch

_INSTRUCTIONS_VARIABLE = "EDGENMT_INSTRUCTIONS"


def choose_instructions() -> str:
    """Return the name of the processor's fastest instruction set, or of the one that the environment asks for."""
    available = _kernel.instruction_sets()
    if (name := os.environ.get(_INSTRUCTIONS_VARIABLE) or available[0]) not in available:
        raise BackendError(
            f"{_INSTRUCTIONS_VARIABLE} is {name!r}, which this processor lacks; use {', '.join(available)}, or unset it"
        )
    return name


class NativeBackend(CpuBackend):
    """The `cpu` backend on the native kernel."""

    takes_lists = True

    def __init__(self, bundle: Bundle, shortlist: Shortlist | None, threads: int) -> None:
        super().__init__(bundle, shortlist, threads)
        self._tokenizer = bundle.tokenizer
        self._own_tokens = shortlist and OwnTokens(shortlist, bundle.tokenizer.target.tokens)
        common, instructions = shortlist.common if shortlist else None, choose_instructions()
        arrange = partial(arrange_weights, info=bundle.info, tokenizer=bundle.tokenizer)
        self._model = bundle.read_weights(lambda *stored: _kernel.load(*arrange(*stored), common, instructions))

    def decode_lists(self, sources: Sequence[Sentence], forced: Sequence[Sequence[int]] = ()) -> ListSteps:
        ids, spellings = [source.ids for source in sources], []
        if self._tokenizer.speller:
            packed = self._tokenizer.pack_sources(sources)
            assert packed.spellings is not None
            ids = [row[: len(source.ids)] for row, source in zip(packed.ids.tolist(), sources, strict=True)]
            spellings = packed.spellings.tolist()
        own: list[list[int]] = [[]] * len(sources)
        if self._own_tokens:
            own = list(map(self._own_tokens.with_repeats, sources, forced or repeat(())))
        try:
            return _KernelSteps(_kernel.encode(self._model, ids, spellings, own))
        except ValueError as error:
            raise BUNDLE.damaged(self._folder, f"has files that do not fit each other ({error})") from error

    def decode(self, source: TokenBatch, beam_size: int) -> "nullcontext[Decoding]":
        steps = self.decode_lists(source.sentences, source.forced)
        return nullcontext(_ArraySteps(steps, len(source.sentences), len(self._tokenizer.target.tokens)))


class _KernelSteps:
    """The `ListSteps` of one batch in the kernel."""

    def __init__(self, batch: "_kernel.Batch") -> None:
        self._batch = batch
        self.step = partial(_kernel.step, batch)

    def spell_step(self, uploads: Arrays, first: bool) -> Arrays:
        characters = _kernel.spell(self._batch, uploads["characters"].tolist(), uploads["parents"].tolist(), first)
        return {"next_characters": np.array(characters, np.int32)}


class _ArraySteps:
    """Gives the kernel the interface of the decoder step's graph, so that the same checks apply to both."""

    def __init__(self, steps: ListSteps, batch: int, vocabulary_size: int) -> None:
        self._steps = steps
        self._vocabulary_size = vocabulary_size
        self._last_batch = batch
        self._rows = np.arange(batch)
        self.spell_step = steps.spell_step

    def keep(self, rows: Indices) -> None:
        self._rows = self._rows[rows]

    def step(self, uploads: Arrays, with_requested: bool) -> Arrays:
        batch, beam = uploads["tokens"].shape
        columns = []
        for name in ("tokens", "parents", "scores"):
            columns.append(np.zeros((self._last_batch, beam), uploads[name].dtype))
            columns[-1][self._rows] = uploads[name]
        tokens, parents, scores = (column.ravel().tolist() for column in columns)
        spellings = uploads["spellings"].tolist() if "spellings" in uploads else []
        banned, count = uploads["banned"].reshape(batch * beam, -1).tolist(), int(uploads["count"][0])
        best, attended, attention = self._steps.step(
            self._rows.tolist(), tokens, parents, scores, spellings, banned, None, count, True
        )
        self._last_batch, self._rows = batch, np.arange(batch)
        best_tokens, slots, best_scores = (np.reshape(part, (batch, count)) for part in zip(*best, strict=True))
        return {
            "best_ids": slots * self._vocabulary_size + best_tokens,
            "best_scores": best_scores.astype(np.float32),
            "attended": np.reshape(attended, (batch, beam)),
            "attention": np.frombuffer(attention, np.float32).reshape(batch, beam, -1),
        }
