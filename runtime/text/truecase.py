"""Truecasing: gives words the capitals and accents that they had in the model's training text."""

import re
from collections.abc import Collection
from functools import cached_property

from edgenmt.runtime.text.inline_case import CASE_TAGS
from edgenmt.runtime.text.normalize import without_accents
from edgenmt.runtime.text.reserved import UNK
from edgenmt.runtime.text.tokenizer import SubwordVocabulary, Vocabulary

_WORD = re.compile(r"[^\W\d_]+")
_LETTERS_PER_PIECE = 3


class Truecaser:
    """Judges a word's usual case and accents from a model's vocabulary.

    The vocabulary of a `char` model, or of one with inline casing, says nothing of case. For those, a collection of
    `words` in their usual case is asked instead.
    """

    def __init__(self, vocabulary: Vocabulary, words: Collection[str] | None = None) -> None:
        self._vocabulary = vocabulary
        self._words = words

    def usual_case(self, word: str) -> str:
        """Return a word in lowercase or capitalised, whichever is more frequent."""
        return min(word.lower(), word.capitalize(), key=self._rarity)

    def is_known_word(self, word: str) -> bool:
        """Tell whether a string of capitals spells an ordinary word, rather than an abbreviation."""
        unknown, pieces, _ = self._rarity(self.usual_case(word))
        if self._words is not None:
            return not unknown or len(word) != _LETTERS_PER_PIECE  # most abbreviations have three letters
        return not unknown and pieces <= max(1, (len(word) - 1) // _LETTERS_PER_PIECE + 1)

    def is_token(self, word: str) -> bool:
        """Tell whether a word, in exactly this case, is a single token of the vocabulary."""
        return self._rarity(word)[:2] == (False, 1)

    def is_frequent(self, word: str) -> bool:
        """Tell whether a word in its usual case is a single token of the vocabulary, apart from any case tag."""
        ids, tokens = self._vocabulary.encode(self.usual_case(word))
        return UNK not in ids and sum(token not in CASE_TAGS for token in tokens) == 1

    def truecase(self, sentence: str, in_capitals: bool) -> str:
        """Rewrite a sentence's all-capital words in their usual case.

        Initials and known abbreviations stay as they are, unless the whole sentence is `in_capitals`.
        """

        def rewrite(match: re.Match[str]) -> str:
            word = match[0]
            if not word.isupper() or (not in_capitals and (len(word) == 1 or self.is_token(word))):
                return word
            if sentence[match.end() : match.end() + 1] == "." and len(word) <= 2 and not in_capitals:
                return word  # as in EE.UU.
            return word.capitalize() if match.start() == first and word != sentence else self.usual_case(word)

        first = found.start() if (found := re.search(r"[\w\ufdd0-\ufdd7]", sentence)) else 0
        return _WORD.sub(rewrite, sentence)

    def restore_spelling(self, sentence: str) -> str:
        """Give the words of an all-lowercase sentence their usual capitals, and their accents too if it has none."""
        if self._words is not None:  # such a model reads misspelt words better than a guess at them
            return sentence
        spellings = self._spellings[without_accents(sentence) == sentence]
        return _WORD.sub(lambda match: spellings.get(match[0], match[0]), sentence)

    @cached_property
    def _spellings(self) -> tuple[dict[str, str], dict[str, str]]:
        """Two maps from an out-of-vocabulary spelling to its most frequent whole-word token.

        The first has lowercase spellings, and the second also has those without accents.
        """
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
        """Return a sort key that is lower for more frequent words: (is unknown, token count, highest token id)."""
        if self._words is not None:
            return word not in self._words, 1, 0
        ids = self._vocabulary.encode(word).ids
        return UNK in ids, len(ids), max(ids, default=0)  # vocabularies list the commonest first
