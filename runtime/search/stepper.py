"""Connects the search, which works in lists, to a backend's decoder step, and applies its constraints."""

from array import array
from collections.abc import Sequence
from dataclasses import dataclass, field
from operator import getitem

from edgenmt.runtime.arrays import Floats, Indices, Ints, np
from edgenmt.runtime.backends.base import BatchTopK, Decoding, ListSteps
from edgenmt.runtime.bundle.graphs import BANNED, Arrays
from edgenmt.runtime.search.constraints import Bans
from edgenmt.runtime.text.reserved import EOS, PAD, UNK


@dataclass
class BatchStepper:
    """The `Stepper` for a backend that takes arrays. It keeps each step's outputs, so attention can be read later."""

    decoding: Decoding
    bans: Bans
    batch_size: int
    top_k: int  # candidates that a step returns for each sentence
    vocabulary_size: int
    with_attention: bool
    prefixes: Sequence[Sequence[int]] = ()  # for each row, the tokens that its first steps must take
    scores_banned: bool = False  # as `Graph.scores_banned`
    _steps: list[Arrays] = field(default_factory=list)
    _beams: list[int] = field(default_factory=list)  # the width of each step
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
        self._beams.append(chosen.shape[2])
        if self.top_k == 1:
            return [(best["best_ids"].ravel().tolist(), [0] * self.batch_size, best["best_scores"].ravel().tolist())]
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

    def attention(self, step: int, index: int) -> list[float]:
        weights: list[float] = self._steps[step]["attention"][divmod(index, self._beams[step])].tolist()
        return weights

    def attended(self, indexes: Sequence[int]) -> list[int]:
        steps = zip(self._steps, self._beams, indexes, strict=False)
        return [int(step["attended"][divmod(index, beam)]) for step, beam, index in steps]


class ListStepper:
    """The `Stepper` for a backend that takes lists. `standing` is each sentence's `standing_bans`."""

    def __init__(
        self,
        steps: ListSteps,
        standing: list[list[int]],
        no_repeat_ngram_size: int,
        batch_size: int,
        top_k: int,
        vocabulary_size: int,
        with_attention: bool,
        prefixes: Sequence[Sequence[int]],
    ) -> None:
        self.spell_step = steps.spell_step
        self._step = steps.step
        self._standing = standing
        self._ngram_bans = Bans(standing, no_repeat_ngram_size) if no_repeat_ngram_size else None
        self._top_k = top_k
        self._vocabulary_size = vocabulary_size
        self._with_attention = with_attention
        self._prefixes = prefixes
        self._batch_size = batch_size  # of the last step
        self._rows = list(range(batch_size))  # those of its rows that go on
        self._attended: list[list[int]] = []  # by step
        self._attention: list[bytes] = []

    def step(self, tokens: list[int], parents: list[int], scores: list[float], spellings: Ints | None) -> BatchTopK:
        rows, history, banned, forced = self._rows, self._attended, self._standing, None
        if not history:
            banned = [[EOS, *each] for each in banned]
        elif self._ngram_bans:
            banned = self._with_repeats(self._ngram_bans, tokens, parents)
        if self._prefixes:
            forced = [prefix[len(history)] if len(history) < len(prefix) else -1 for prefix in self._prefixes]
        words = [] if spellings is None else spellings.tolist()
        best, attended, attention = self._step(
            rows, tokens, parents, scores, words, banned, forced, self._top_k, self._with_attention
        )
        history.append(attended)
        self._attention.append(attention)
        if len(rows) < self._batch_size:
            self._batch_size = len(rows)
            self._rows = list(range(len(rows)))
        return best

    def _with_repeats(self, bans: Bans, tokens: list[int], parents: list[int]) -> list[list[int]]:
        """Return each live hypothesis's bans, with the tokens that would repeat an n-gram."""
        chosen, origins = np.array([tokens, parents], np.int32).reshape(2, self._batch_size, -1)[:, self._rows]
        bans.keep(np.array(self._rows))
        banned = bans.after(np.where(chosen < self._vocabulary_size, chosen, np.int32(UNK)), origins)
        listed: list[list[int]] = banned.reshape(chosen.size, -1).tolist()
        return listed

    def keep(self, rows: list[int]) -> None:
        self._rows = rows
        self._standing = [self._standing[row] for row in rows]
        self._prefixes = self._prefixes and [self._prefixes[row] for row in rows]

    def attention(self, step: int, index: int) -> list[float]:
        size = len(self._attention[step]) // len(self._attended[step])
        return array("f", self._attention[step][index * size : (index + 1) * size]).tolist()

    def attended(self, indexes: Sequence[int]) -> list[int]:
        return list(map(getitem, self._attended, indexes))


def step_uploads(
    tokens: Ints, parents: Ints, scores: Floats, banned: Ints, spellings: Ints | None, count: int
) -> Arrays:
    """Name the arrays of the live hypotheses as the decoder step's inputs, asking for `count` candidates a sentence."""
    uploads: Arrays = {"tokens": tokens, "parents": parents, "scores": scores, "banned": banned}
    uploads["count"] = np.array([count], np.int32)
    if spellings is not None:
        uploads["spellings"] = spellings
    return uploads
