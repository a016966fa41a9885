"""Gives words the capitals and accents with which a model met them."""

import re
from collections.abc import Collection
from functools import cached_property

from edgenmt.runtime.text.normalize import without_accents
from edgenmt.runtime.text.reserved import UNK
from edgenmt.runtime.text.tokenizer import SubwordVocabulary, Vocabulary

_WORD = re.compile(r"[^\W\d_]+")
_LETTERS_PER_PIECE = 3


class Casing:
    def __init__(self, vocabulary: Vocabulary, words: Collection[str] | None = None) -> None:
        """A model that reads by spelling has no vocabulary to ask, so `words` stands in for it."""
        self._vocabulary, self._words = vocabulary, words

    def usual(self, word: str) -> str:
        """In lower case or with a capital, whichever is commoner."""
        return min(word.lower(), word.capitalize(), key=self._rarity)

    def is_familiar(self, word: str) -> bool:
        """Whether capitals that spell it are a word, rather than an abbreviation."""
        unknown, pieces, _ = self._rarity(self.usual(word))
        if self._words is not None:
            return not unknown or len(word) != _LETTERS_PER_PIECE  # most abbreviations have three letters
        return not unknown and pieces <= max(1, (len(word) - 1) // _LETTERS_PER_PIECE + 1)

    def is_token(self, word: str) -> bool:
        return self._rarity(word)[:2] == (False, 1)

    def calm(self, sentence: str, every: bool) -> str:
        """Rewrite the words in capitals. Unless `every` one is, initials and known abbreviations stay."""

        def rewrite(match: re.Match[str]) -> str:
            word = match[0]
            if not word.isupper() or (not every and (len(word) == 1 or self.is_token(word))):
                return word
            if sentence[match.end() : match.end() + 1] == "." and len(word) <= 2 and not every:
                return word  # as in EE.UU.
            return word.capitalize() if match.start() == first and word != sentence else self.usual(word)

        first = found.start() if (found := re.search(r"[\w\ufdd0-\ufdd7]", sentence)) else 0
        return _WORD.sub(rewrite, sentence)

    def respell(self, sentence: str) -> str:
        """For a sentence typed without capitals. If it has no accent either, its words may have lost those too."""
        if self._words is not None:  # such a model copes better by itself
            return sentence
        spellings = self._spellings[without_accents(sentence) == sentence]
        return _WORD.sub(lambda match: spellings.get(match[0], match[0]), sentence)

    @cached_property
    def _spellings(self) -> tuple[dict[str, str], dict[str, str]]:
        """The commonest whole-word token for each spelling that is none: in small letters, and without accents too."""
        tokens = self._vocabulary.tokens
        is_subword = isinstance(self._vocabulary, SubwordVocabulary)
        words = [token[1:] for token in tokens if token.startswith("▁")] if is_subword else tokens
        lowered = {word.lower(): word for word in reversed(words)}
        stripped = {without_accents(word.lower()): word for word in reversed(words)} | lowered
        for word in words:
            lowered.pop(word, None)
            stripped.pop(word, None)
        return lowered, stripped

    def _rarity(self, word: str) -> tuple[bool, int, int]:
        if self._words is not None:
            return word not in self._words, 1, 0
        ids = self._vocabulary.encode(word).ids
        return UNK in ids, len(ids), max(ids, default=0)  # vocabularies list the commonest first
