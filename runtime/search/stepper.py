"""Carries the search's lists to a backend that takes arrays, and adds the bans."""

from collections.abc import Sequence

import numpy as np

from edgenmt.runtime.arrays import Floats, Ints
from edgenmt.runtime.backends.base import BatchTopK, Decoding
from edgenmt.runtime.bundle.graphs import Arrays
from edgenmt.runtime.search.constraints import Bans
from edgenmt.runtime.text.reserved import UNK


class BatchStepper:
    def __init__(
        self, decoding: Decoding, bans: Bans, batch: int, count: int, vocabulary_size: int, with_attention: bool
    ) -> None:
        self._decoding, self._bans, self._batch, self._count = decoding, bans, batch, count
        self._size, self._with_attention = vocabulary_size, with_attention
        self._steps: list[Arrays] = []
        self._kept: Sequence[int] | None = None

    def step(self, tokens: list[int], parents: list[int], scores: list[float], spellings: Ints | None) -> BatchTopK:
        chosen = np.array(tokens + parents, np.int32).reshape(2, self._batch, -1)
        live_scores = np.array(scores, np.float32).reshape(self._batch, -1)
        if self._kept is not None:
            kept, self._batch, self._kept = np.array(self._kept), len(self._kept), None
            self._decoding.keep(kept)
            self._bans.keep(kept)
            chosen, live_scores = chosen.take(kept, axis=1), live_scores[kept]
        live_tokens, live_parents = chosen[0], chosen[1]
        written = live_tokens if spellings is None else np.where(live_tokens < self._size, live_tokens, np.int32(UNK))
        banned = self._bans.after(written, live_parents) if self._steps else self._bans.at_start()
        count = min(self._count, chosen.shape[2] * self._size)
        uploads = step_uploads(live_tokens, live_parents, live_scores, banned, spellings, count)
        self._steps.append(best := self._decoding.step(uploads, self._with_attention))
        if self._count == 1:
            return [(best["best_ids"].ravel().tolist(), (), best["best_scores"].ravel().tolist())]
        slots, best_tokens = np.divmod(best["best_ids"], self._size)
        return list(zip(best_tokens.tolist(), slots.tolist(), best["best_scores"].tolist(), strict=True))

    def spell_step(self, uploads: Arrays, first: bool) -> Arrays:
        return self._decoding.spell_step(uploads, first)

    def keep(self, rows: list[int]) -> None:
        self._kept = rows

    def attention(self, step: int, row: int, slot: int) -> Floats:
        weights: Floats = self._steps[step]["attention"][row, slot]
        return weights

    def attended(self, step: int, row: int, slot: int) -> int:
        return int(self._steps[step]["attended"][row, slot])


def step_uploads(
    tokens: Ints, parents: Ints, scores: Floats, banned: Ints, spellings: Ints | None, count: int
) -> Arrays:
    """The live hypotheses as the decoder step's inputs, asking for `count` candidates of each sentence."""
    uploads: Arrays = {
        "tokens": tokens,
        "parents": parents,
        "scores": scores,
        "banned": banned,
        "count": np.array([count], np.int32),
    }
    if spellings is not None:
        uploads["spellings"] = spellings
    return uploads
