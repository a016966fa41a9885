"""Serves the search's shrinking batch from a device batch whose shape never changes."""

import numpy as np

from edgenmt.runtime.arrays import Indices, Ints
from edgenmt.runtime.backends.base import BANNED, Candidates, Hypotheses, Steps

# Below any real hypothesis's candidates, the banned ones included, so that a spare slot never supplies one.
_SPARE_SLOT = BANNED * 1e5


class MaskedDecoding:
    """Finished sentences and spare slots are computed and ignored, since moving state would cost more on a GPU."""

    def __init__(self, steps: Steps, lengths: Ints, batch: int, beam: int) -> None:
        self._steps, self._shape = steps, (batch, beam)
        self._rows = np.arange(len(lengths))  # the device's row for each of the search's
        self._source_length = int(lengths.max())
        self._live_beam = 1

    def step(self, hypotheses: Hypotheses, count: int, with_attention: bool) -> Candidates:
        self._live_beam = hypotheses.tokens.shape[1]
        live = self._rows, slice(self._live_beam)
        tokens, parents = np.zeros((2, *self._shape), np.int32)
        scores = np.full(self._shape, _SPARE_SLOT, np.float32)
        banned = np.zeros((*self._shape, hypotheses.banned.shape[2]), np.int32)
        tokens[live], parents[live], scores[live], banned[live], spellings = hypotheses
        found = self._steps.step(Hypotheses(tokens, parents, scores, banned, spellings), count, with_attention)
        attention = None if found.attention is None else found.attention[live][:, :, : self._source_length]
        best = self._rows, slice(count)
        attended = None if found.attended is None else found.attended[live]
        return Candidates(found.scores[best], found.ids[best], attended, attention)

    def keep(self, rows: Indices) -> None:
        self._rows = self._rows[rows]

    def spell_step(self, characters: Ints, parents: Ints, first: bool) -> Ints:
        if first:
            rows, slots = np.divmod(parents, self._live_beam)
            parents = (self._rows[rows] * self._shape[1] + slots).astype(np.int32)
        return self._steps.spell_step(characters, parents, first)
