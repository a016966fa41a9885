"""Carries the search's lists to a backend that takes arrays, and adds the bans."""

from collections.abc import Sequence

import numpy as np

from edgenmt.runtime.arrays import Floats, Ints
from edgenmt.runtime.backends.base import Best, Candidates, Decoding, Hypotheses
from edgenmt.runtime.search.bans import Bans
from edgenmt.runtime.text.reserved import UNK


class BatchFeed:
    def __init__(
        self, decoding: Decoding, bans: Bans, batch: int, count: int, vocabulary_size: int, with_attention: bool
    ) -> None:
        self._decoding, self._bans, self._batch, self._count = decoding, bans, batch, count
        self._size, self._with_attention = vocabulary_size, with_attention
        self._steps: list[Candidates] = []
        self._kept: Sequence[int] | None = None

    def step(self, tokens: list[int], parents: list[int], scores: list[float], spellings: Ints | None) -> Best:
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
        hypotheses = Hypotheses(live_tokens, live_parents, live_scores, banned, spellings)
        self._steps.append(best := self._decoding.step(hypotheses, count, self._with_attention))
        if self._count == 1:
            return [(best.ids.ravel().tolist(), (), best.scores.ravel().tolist())]
        slots, best_tokens = np.divmod(best.ids, self._size)
        return list(zip(best_tokens.tolist(), slots.tolist(), best.scores.tolist(), strict=True))

    def spell_step(self, characters: Ints, parents: Ints, first: bool) -> Ints:
        return self._decoding.spell_step(characters, parents, first)

    def keep(self, rows: list[int]) -> None:
        self._kept = rows

    def attention(self, step: int, row: int, slot: int) -> Floats:
        attention = self._steps[step].attention
        assert attention is not None
        weights: Floats = attention[row, slot]
        return weights

    def attended(self, step: int, row: int, slot: int) -> int:
        attended = self._steps[step].attended
        return int(self.attention(step, row, slot).argmax() if attended is None else attended[row, slot])
