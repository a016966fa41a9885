"""Connects the search, which works in lists, to a backend's decoder step, which takes arrays and banned tokens."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from edgenmt.runtime.arrays import Floats, Ints
from edgenmt.runtime.backends.base import BatchTopK, Decoding
from edgenmt.runtime.bundle.graphs import Arrays
from edgenmt.runtime.search.constraints import Bans
from edgenmt.runtime.text.reserved import UNK


@dataclass
class BatchStepper:
    """The `Stepper` for a batch on any backend. It keeps each step's outputs, so that attention can be read later."""

    decoding: Decoding
    bans: Bans
    batch_size: int
    top_k: int  # candidates that a step returns for each sentence
    vocabulary_size: int
    with_attention: bool
    _steps: list[Arrays] = field(default_factory=list)
    _rows_to_keep: Sequence[int] | None = None

    def step(self, tokens: list[int], parents: list[int], scores: list[float], spellings: Ints | None) -> BatchTopK:
        chosen = np.array(tokens + parents, np.int32).reshape(2, self.batch_size, -1)
        live_scores = np.array(scores, np.float32).reshape(self.batch_size, -1)
        if self._rows_to_keep is not None:
            kept = np.array(self._rows_to_keep)
            self.batch_size = len(kept)
            self._rows_to_keep = None
            self.decoding.keep(kept)
            self.bans.keep(kept)
            chosen, live_scores = chosen.take(kept, axis=1), live_scores[kept]
        live_tokens, live_parents = chosen[0], chosen[1]
        written = live_tokens
        if spellings is not None:  # an id past the vocabulary is a spelled word, which counts as `<unk>`
            written = np.where(live_tokens < self.vocabulary_size, live_tokens, np.int32(UNK))
        banned = self.bans.after(written, live_parents) if self._steps else self.bans.at_start()
        count = min(self.top_k, chosen.shape[2] * self.vocabulary_size)
        uploads = step_uploads(live_tokens, live_parents, live_scores, banned, spellings, count)
        self._steps.append(best := self.decoding.step(uploads, self.with_attention))
        if self.top_k == 1:
            return [(best["best_ids"].ravel().tolist(), (), best["best_scores"].ravel().tolist())]
        slots, best_tokens = np.divmod(best["best_ids"], self.vocabulary_size)
        return list(zip(best_tokens.tolist(), slots.tolist(), best["best_scores"].tolist(), strict=True))

    def spell_step(self, uploads: Arrays, first: bool) -> Arrays:
        return self.decoding.spell_step(uploads, first)

    def keep(self, rows: list[int]) -> None:
        self._rows_to_keep = rows

    def attention(self, step: int, row: int, slot: int) -> Floats:
        weights: Floats = self._steps[step]["attention"][row, slot]
        return weights

    def attended(self, step: int, row: int, slot: int) -> int:
        return int(self._steps[step]["attended"][row, slot])


def step_uploads(
    tokens: Ints, parents: Ints, scores: Floats, banned: Ints, spellings: Ints | None, count: int
) -> Arrays:
    """Name the arrays of the live hypotheses as the decoder step's inputs, asking for `count` candidates a sentence."""
    uploads: Arrays = {"tokens": tokens, "parents": parents, "scores": scores, "banned": banned}
    uploads["count"] = np.array([count], np.int32)
    if spellings is not None:
        uploads["spellings"] = spellings
    return uploads
