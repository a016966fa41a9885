"""The live hypotheses of a batch, and the trail that leads back from them to the start."""

from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from edgenmt.runtime.arrays import Floats, Ints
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


@dataclass(frozen=True, slots=True)
class Path:
    """A finished hypothesis. Each list has one entry for each token; the end mark has none."""

    score: float
    truncated: bool
    ids: list[int]
    spelled: list[str]  # the character decoder's word for an `<unk>`, else empty
    attended: list[int]
    attention: list[Floats]  # empty unless it was asked for


class _Extension(NamedTuple):
    """How one frontier grew from the one before."""

    sentences: list[int]  # the sentence in each row, ascending
    tokens: Ints  # (batch, beam)
    parents: Ints  # (batch, beam), slots of the frontier before
    candidates: Candidates  # its attention belongs to those slots
    spelled: dict[tuple[int, int], str]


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

    def extend(self, candidates: Candidates, tokens: Ints, parents: Ints, scores: Floats) -> None:
        """Make the next frontier from chosen candidates of the last step."""
        fed_tokens, spellings, spelled = tokens, self._no_spellings, {}
        if self._speller and (unknown := tokens == UNK).any():
            rows, slots = unknown.nonzero()
            origins = (rows * self._live.tokens.shape[1] + parents[unknown]).astype(np.int32)
            words = spell_words(self._decoding, self._speller, origins)
            spelled = dict(zip(zip(rows.tolist(), slots.tolist(), strict=True), words, strict=True))
            fed_tokens, spellings = tokens.copy(), self._speller.target.spell(words)
            fed_tokens[unknown] = self.vocabulary_size + np.arange(len(words))
        self._trail.append(_Extension(self.sentences, tokens, parents, candidates, spelled))
        self._live = Hypotheses(fed_tokens, parents, scores, self._bans.after(tokens, parents), spellings)

    def keep(self, rows: list[int]) -> None:
        """Let every other row leave the batch."""
        if len(rows) == len(self.sentences):
            return
        self.sentences = [self.sentences[row] for row in rows]
        if rows:
            kept = np.array(rows)
            self._decoding.keep(kept)
            self._bans.keep(kept)
            tokens, parents, scores, banned, spellings = self._live
            self._live = Hypotheses(tokens[kept], parents[kept], scores[kept], banned[kept], spellings)

    def trace(self, sentence: int, ending: Ending) -> Path:
        ids, spelled, attended, attention = [], [], [], []
        slot = ending.slot
        for extension in reversed(self._trail[: ending.tokens]):
            row = bisect_left(extension.sentences, sentence)
            ids.append(extension.tokens.item(row, slot))
            spelled.append(extension.spelled.get((row, slot), ""))
            slot = extension.parents.item(row, slot)
            attended.append(extension.candidates.attended.item(row, slot))
            if extension.candidates.attention is not None:
                attention.append(extension.candidates.attention[row, slot])
        return Path(ending.score, ending.truncated, ids[::-1], spelled[::-1], attended[::-1], attention[::-1])
