"""The live hypotheses of a batch, and the trail that leads back from them to the start."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from edgenmt.runtime.arrays import Floats, Ints
from edgenmt.runtime.backends.base import BatchTopK, Stepper
from edgenmt.runtime.options import Deadline, DecodingOptions
from edgenmt.runtime.text.reserved import BOS, EOS, UNK
from edgenmt.runtime.text.tokenizer import WORD_MARKS, Sentence, Speller, Tokenizer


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
    rows: list[int]  # these two: where in its step each token was written
    slots: list[int]
    feed: Stepper

    def attended(self, position: int) -> int:
        return self.feed.attended(position, self.rows[position], self.slots[position])

    def attention(self, position: int) -> Floats:
        """Only if the search was asked for it."""
        return self.feed.attention(position, self.rows[position], self.slots[position])


# How one frontier grew from the one before: the row of each sentence; tokens and parent slots, row by row;
# and spelled words, indexed like the tokens.
_Extension = tuple[dict[int, int], list[int], list[int], dict[int, str]]
_NONE_SPELLED: dict[int, str] = {}


class Frontier:
    """Runs steps and remembers them. Which candidates live on is the caller's choice.

    Only back-pointers are kept, so a step copies no history, and only the winners are ever read out.
    """

    def __init__(
        self,
        feed: Stepper,
        tokenizer: Tokenizer,
        sources: Sequence[Sentence],
        options: DecodingOptions,
        deadline: Deadline,
    ) -> None:
        self.vocabulary_size = len(tokenizer.target.tokens)
        self.sentences = list(range(len(sources)))  # the sentence in each row
        self._rows = dict(enumerate(self.sentences))  # the row of each sentence
        self.caps = [options.length_cap(len(source.ids)) for source in sources]  # by sentence
        self._feed, self._deadline, self._speller = feed, deadline, tokenizer.speller
        self._no_spellings = self._speller.target.spell([""]) if self._speller else None
        self._trail: list[_Extension] = []
        self._width = 1

    def start(self) -> BatchTopK:
        """One hypothesis for each sentence, so that the first step does not compute the same thing beam times."""
        batch = len(self.sentences)
        return self._feed.step([BOS] * batch, [0] * batch, [0.0] * batch, self._no_spellings)

    def extend(
        self, tokens: list[int], parents: list[int], scores: list[float], unfinished: Sequence[int]
    ) -> BatchTopK | None:
        """Step on from chosen candidates, given row after row. Other rows than `unfinished` leave."""
        fed_tokens, spellings, spelled = tokens, self._no_spellings, _NONE_SPELLED
        if self._speller:
            last_width, self._width = self._width, len(tokens) // len(self.sentences)
            if unknown := [index for index, token in enumerate(tokens) if token == UNK]:
                origins = np.array([index // self._width * last_width + parents[index] for index in unknown], np.int32)
                words = spell_words(self._feed, self._speller, origins)
                spelled = dict(zip(unknown, words, strict=True))
                fed_tokens, spellings = tokens.copy(), self._speller.target.spell(words)
                for word, index in enumerate(unknown):
                    fed_tokens[index] = self.vocabulary_size + word
        self._trail.append((self._rows, tokens, parents, spelled))
        if not unfinished:
            return None
        if len(unfinished) < len(self.sentences):
            rows = _fill_gaps(unfinished)
            self.sentences = [self.sentences[row] for row in rows]
            self._rows = {sentence: row for row, sentence in enumerate(self.sentences)}
            self._feed.keep(rows)
        self._deadline.check()
        return self._feed.step(fed_tokens, parents, scores, spellings)

    def trace(self, sentence: int, ending: Ending) -> Path:
        ids, path_rows, slots, words, slot = [], [], [], {}, ending.slot
        for position in range(ending.tokens - 1, -1, -1):
            rows, tokens, parents, spelled = self._trail[position]
            row = rows[sentence]
            index = row * len(tokens) // len(rows) + slot
            slot = parents[index]
            ids.append(tokens[index])
            path_rows.append(row)
            slots.append(slot)
            if index in spelled:
                words[position] = spelled[index]
        return Path(ending.score, ending.truncated, ids[::-1], words, path_rows[::-1], slots[::-1], self._feed)


def _fill_gaps(rows: Sequence[int]) -> list[int]:
    """The same rows, with the last ones in the places of those that left, so that a backend has least to move."""
    staying, beyond = set(rows), [row for row in rows if row >= len(rows)]
    return [row if row in staying else beyond.pop() for row in range(len(rows))]


def spell_words(feed: Stepper, speller: Speller, parents: Ints) -> list[str]:
    """Spell greedily, all at once, from these hypotheses of the last step, counted across the batch."""
    words = [""] * len(parents)
    unfinished = np.arange(len(parents))
    characters = np.full(len(parents), BOS, np.int32)
    for position in range(speller.max_word_length - WORD_MARKS):
        characters = feed.spell_step({"characters": characters, "parents": parents}, position == 0)["next_characters"]
        parents = np.flatnonzero(characters != EOS).astype(np.int32)
        if not len(parents):
            break
        unfinished, characters = unfinished[parents], characters[parents]
        for word, character in zip(unfinished.tolist(), characters.tolist(), strict=True):
            words[word] += speller.target.tokens[character]
    return words
