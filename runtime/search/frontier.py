"""The live hypotheses of a batch, and the trail that leads back from them to the start."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from edgenmt.runtime.arrays import Floats
from edgenmt.runtime.backends.base import Candidates, Decoding, Hypotheses
from edgenmt.runtime.options import Deadline, DecodingOptions
from edgenmt.runtime.search.bans import Bans
from edgenmt.runtime.search.spelling import spell_words
from edgenmt.runtime.text.reserved import BOS, UNK
from edgenmt.runtime.text.tokenizer import Tokenizer
from edgenmt.runtime.text.vocabularies import Sentence


class Ending(NamedTuple):
    """Where a hypothesis ended: in which slot of its sentence's beam, after how many tokens."""

    score: float
    tokens: int
    slot: int
    truncated: bool


class Path(NamedTuple):
    """A finished hypothesis. Each list has one entry for each token; the end mark has none."""

    score: float
    truncated: bool
    ids: list[int]
    spelled: dict[int, str]  # by position, the character decoder's word for an `<unk>`
    origins: list[tuple[Candidates, int, int]]  # the step, row and slot that wrote each token

    def attended(self, position: int) -> int:
        candidates, row, slot = self.origins[position]
        if candidates.attended is None:
            return int(self.attention(position).argmax())
        return int(candidates.attended[row, slot])

    def attention(self, position: int) -> Floats:
        """Only if the search was asked for it."""
        candidates, row, slot = self.origins[position]
        assert candidates.attention is not None
        weights: Floats = candidates.attention[row, slot]
        return weights


# How one frontier grew from the one before: the row of each sentence; tokens and parent slots, row by row;
# the step's candidates; and spelled words, indexed like the tokens.
_Extension = tuple[dict[int, int], list[int], list[int], Candidates, dict[int, str]]


class Frontier:
    """Runs steps and remembers them. Which candidates live on is the caller's choice.

    Only back-pointers are kept, so a step copies no history, and only the winners are ever read out.
    """

    def __init__(
        self,
        decoding: Decoding,
        tokenizer: Tokenizer,
        sources: Sequence[Sentence],
        options: DecodingOptions,
        deadline: Deadline,
    ) -> None:
        self.vocabulary_size = len(tokenizer.target.tokens)
        self.sentences = list(range(len(sources)))  # the sentence in each row
        self._rows = dict(enumerate(self.sentences))  # the row of each sentence
        self.caps = [options.length_cap(len(source.ids)) for source in sources]  # by sentence
        self._options, self._deadline, self._speller = options, deadline, tokenizer.speller
        self._decoding = decoding
        ban_unknown = tokenizer.architecture == "subword"
        self._bans = Bans([source.ids for source in sources], ban_unknown, options.no_repeat_ngram_size)
        self._no_spellings = self._speller.target.spell([""]) if self._speller else None
        self._trail: list[_Extension] = []
        # One hypothesis for each sentence, so that the first step does not compute the same thing beam times.
        zeros = np.zeros((len(sources), 1), np.int32)
        self._live = Hypotheses(zeros + BOS, zeros, zeros.astype(np.float32), self._bans.at_start(), self._no_spellings)

    def step(self, count: int) -> Candidates:
        self._deadline.check()
        count = min(count, self._live.tokens.shape[1] * self.vocabulary_size)
        return self._decoding.step(self._live, count, self._options.return_attention)

    def extend(
        self, candidates: Candidates, tokens: list[int], parents: list[int], scores: ArrayLike, unfinished: list[int]
    ) -> None:
        """Make the next frontier from chosen candidates, given row after row. Other rows than `unfinished` leave."""
        batch, fed_tokens, spellings = len(self.sentences), tokens, self._no_spellings
        spelled: dict[int, str] = {}
        if self._speller and UNK in tokens:
            width, last_width = len(tokens) // batch, self._live.tokens.shape[1]
            unknown = [index for index, token in enumerate(tokens) if token == UNK]
            origins = np.array([index // width * last_width + parents[index] for index in unknown], np.int32)
            words = spell_words(self._decoding, self._speller, origins)
            spelled = dict(zip(unknown, words, strict=True))
            fed_tokens, spellings = tokens.copy(), self._speller.target.spell(words)
            for word, index in enumerate(unknown):
                fed_tokens[index] = self.vocabulary_size + word
        self._trail.append((self._rows, tokens, parents, candidates, spelled))
        if not unfinished:
            self.sentences = []
            return
        chosen = np.array(fed_tokens + parents, np.int32).reshape(2, batch, -1)
        live_scores = np.array(scores, np.float32).reshape(batch, -1)
        if len(unfinished) < batch:
            rows = _fill_gaps(unfinished)
            self.sentences, kept = [self.sentences[row] for row in rows], np.array(rows)
            self._rows = {sentence: row for row, sentence in enumerate(self.sentences)}
            self._decoding.keep(kept)
            self._bans.keep(kept)
            chosen, live_scores = chosen.take(kept, axis=1), live_scores[kept]
        live_tokens, live_parents = chosen[0], chosen[1]
        written = np.where(live_tokens < self.vocabulary_size, live_tokens, np.int32(UNK)) if spelled else live_tokens
        self._live = Hypotheses(
            live_tokens, live_parents, live_scores, self._bans.after(written, live_parents), spellings
        )

    def follow(self, best: Candidates, tokens: list[int], unfinished: list[int]) -> None:
        """`extend` for a beam of one. In the usual case the candidates are the next hypotheses as they stand."""
        parents = [0] * len(tokens)
        if len(unfinished) < len(tokens) or (self._speller and UNK in tokens):
            self.extend(best, tokens, parents, best.scores, unfinished)
            return
        self._trail.append((self._rows, tokens, parents, best, {}))
        zeros = self._live.parents
        self._live = Hypotheses(best.ids, zeros, best.scores, self._bans.after(best.ids, zeros), self._no_spellings)

    def trace(self, sentence: int, ending: Ending) -> Path:
        ids, origins, words, slot = [], [], {}, ending.slot
        for position in range(ending.tokens - 1, -1, -1):
            rows, tokens, parents, candidates, spelled = self._trail[position]
            row = rows[sentence]
            index = row * len(tokens) // len(rows) + slot
            slot = parents[index]
            ids.append(tokens[index])
            origins.append((candidates, row, slot))
            if index in spelled:
                words[position] = spelled[index]
        return Path(ending.score, ending.truncated, ids[::-1], words, origins[::-1])


def _fill_gaps(rows: list[int]) -> list[int]:
    """The same rows, with the last ones in the places of those that left, so that a backend has least to move."""
    staying, beyond = set(rows), [row for row in rows if row >= len(rows)]
    return [row if row in staying else beyond.pop() for row in range(len(rows))]
