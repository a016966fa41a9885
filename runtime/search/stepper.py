"""Connects the search, which works in lists, to a backend's decoder step, which takes arrays and banned tokens."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from edgenmt.runtime.arrays import Floats, Indices, Ints
from edgenmt.runtime.backends.base import BatchTopK, Decoding
from edgenmt.runtime.bundle.graphs import BANNED, Arrays
from edgenmt.runtime.search.constraints import Bans
from edgenmt.runtime.text.reserved import PAD, UNK


@dataclass
class BatchStepper:
    """The `Stepper` for a batch on any backend. It keeps each step's outputs, so that attention can be read later."""

    decoding: Decoding
    bans: Bans
    batch_size: int
    top_k: int  # candidates that a step returns for each sentence
    vocabulary_size: int
    with_attention: bool
    prefixes: Sequence[Sequence[int]] = ()  # for each row, the tokens that its first steps must take
    scores_banned: bool = False  # as `Graph.scores_banned`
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
            self.prefixes = self.prefixes and [self.prefixes[row] for row in kept]
            chosen, live_scores = chosen.take(kept, axis=1), live_scores[kept]
        live_tokens, live_parents = chosen[0], chosen[1]
        written = live_tokens
        if spellings is not None:  # an id past the vocabulary is a spelled word, which counts as `<unk>`
            written = np.where(live_tokens < self.vocabulary_size, live_tokens, np.int32(UNK))
        banned = self.bans.after(written, live_parents) if self._steps else self.bans.at_start()
        count = min(self.top_k, chosen.shape[2] * self.vocabulary_size)
        uploads = step_uploads(live_tokens, live_parents, live_scores, banned, spellings, count)
        position = len(self._steps)
        if forced := {row: prefix[position] for row, prefix in enumerate(self.prefixes) if position < len(prefix)}:
            best = self._forced_step(uploads, np.array([*forced]), np.array([*forced.values()], np.int32))
        else:
            best = self.decoding.step(uploads, self.with_attention)
        self._steps.append(best)
        if self.top_k == 1:
            return [(best["best_ids"].ravel().tolist(), (), best["best_scores"].ravel().tolist())]
        slots, best_tokens = np.divmod(best["best_ids"], self.vocabulary_size)
        return list(zip(best_tokens.tolist(), slots.tolist(), best["best_scores"].tolist(), strict=True))

    def _forced_step(self, uploads: Arrays, rows: Indices, tokens: Ints) -> Arrays:
        """Run a step at which each of these rows has one candidate: its first hypothesis, extended by its token."""
        banned = uploads["banned"].copy()
        [count] = uploads["count"]
        if self.scores_banned:
            banned[rows, 0, 0] = tokens
            best = self.decoding.step(uploads | {"banned": banned}, True)
            scores = best["banned_scores"][rows, 0, 0]
        else:  # the token's score is among those of all the candidates
            banned[rows, 0] = np.where(banned[rows, 0] == tokens[:, None], PAD, banned[rows, 0])
            everything = np.array([banned.shape[1] * self.vocabulary_size], np.int32)
            best = self.decoding.step(uploads | {"banned": banned, "count": everything}, self.with_attention)
            scores = best["best_scores"][rows, (best["best_ids"][rows] == tokens[:, None]).argmax(axis=1)]
        best_ids, best_scores = best["best_ids"][:, :count].copy(), best["best_scores"][:, :count].copy()
        best_ids[rows], best_scores[rows] = PAD, BANNED
        best_ids[rows, 0], best_scores[rows, 0] = tokens, scores
        return best | {"best_ids": best_ids, "best_scores": best_scores}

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
