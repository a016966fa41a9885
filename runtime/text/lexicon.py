"""Judges a text's words by those that a model was trained on: which are names, unknown, or of another language."""

import re
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import takewhile
from operator import eq
from typing import Literal

from edgenmt.runtime.bundle.known_words import KnownWords
from edgenmt.runtime.options import Deadline
from edgenmt.runtime.text.normalize import without_accents
from edgenmt.runtime.text.words import UNSPACED, WORD

Language = Literal["source", "target", "other"]

# A capital says nothing after these, or at the start.
_SENTENCE_START = re.compile(r"(?:^|[.!?…:;¿¡|\t\n\r•·—–>\]])[\W\d]*\Z")
_ABBREVIATION = re.compile(r"(?<!\w)(\w{1,4})\. \Z")
_LOOK_BACK = 12  # characters
NAME_LINKS = "-'’"
_NAME_GAPS = (" ", *NAME_LINKS)
_LONGEST_NAME = 8  # words
_LETTERS_PER_UNSPACED_WORD = 1.5
_LONGEST_ACRONYM = 6  # letters
# An unknown word that has a known word's first letters and a usual ending is probably one of its forms.
# The thresholds were chosen on the unknown words of dev sets, against lists of names.
_SURE_STEM = 6
_POSSIBLE_STEM = 4
_LONGEST_ENDING = 3
_USUAL_ENDING = 20  # words that have it


class Lexicon:
    """Answers questions about source words from a model's record of them."""

    def __init__(self, known: KnownWords) -> None:
        self._known = known

    def is_familiar(self, sentence: str) -> bool:
        """Tell quickly whether a sentence has only ordinary source words, and so needs no warning."""
        words = WORD.findall(sentence.lower())
        return self._known.words.issuperset(words) and self._known.target_markers.isdisjoint(words)

    def may_have_name(self, text: str) -> bool:
        """Tell quickly whether `find_names` might find something."""
        if not self._known.copies_names or text.islower():
            return False
        words = self._known.words
        for word in WORD.findall(text):
            if not word.islower() and (word in self._known.names or not (word in words or word.lower() in words)):
                return True
        return False

    def find_names(self, text: str, start: int, end: int, deadline: Deadline) -> Iterator[tuple[int, int]]:
        """Yield the start and end of each name in a stretch of text. Neighbouring ones, as in Ana Ruiz, are one."""
        if not self._known.copies_names:
            return
        run: list[re.Match[str]] = []  # of capitalised words
        for word in deadline.watch(WORD.finditer(text, start, end)):
            is_capitalized = not (word[0].islower() or word[0].isupper()) and word[0] != word[0].lower()
            is_capitalized |= (
                len(word[0]) == 1 and word[0].isupper() and text[word.end() : word.end() + 1] in ("'", "’")
            )
            continues = run and len(run) < _LONGEST_NAME and text[run[-1].end() : word.start()] in _NAME_GAPS
            if run and not (is_capitalized and continues):
                yield from self._names_among(text, run)
                run = []
            if is_capitalized:
                run.append(word)
        if run:
            yield from self._names_among(text, run)

    def _names_among(self, text: str, run: Sequence[re.Match[str]]) -> Iterator[tuple[int, int]]:
        """Find the names in a run of capitalised words. A name that is also a word, like Rosa, goes by its company."""
        known = self._known
        is_first = self._starts_sentence(text, run[0].start())
        words = [match[0] for match in run]
        is_sure = [not (word in known.words or word.lower() in known.words) and len(word) > 1 for word in words]
        if is_sure[0] and is_first and words[0] not in known.names and words[0].istitle() and not any(is_sure[1:2]):
            is_sure[0] = not self.is_known(words[0]) and self._stem_length(words[0]) < _SURE_STEM
        is_possible = [sure or word in known.names or len(word) == 1 for word, sure in zip(words, is_sure, strict=True)]
        first = 0
        for last, possible in enumerate([*is_possible, False]):
            if not possible:
                stands_alone = last - first == len(run) and not is_first and len(words[0]) > 1
                if any(is_sure[first:last]) or stands_alone:
                    yield run[first].start(), run[last - 1].end()
                first = last + 1

    def _starts_sentence(self, text: str, position: int) -> bool:
        before = text[max(0, position - _LOOK_BACK) : position]
        if (short := _ABBREVIATION.search(before)) and short[1] in self._known.words and short[1].istitle():
            return False  # as in Sra. Brown
        return bool(_SENTENCE_START.search(before)) or before[-1:] in ('"', "“", "«")

    def is_known(self, word: str) -> bool:
        """Tell whether the model was trained on a word, in any case and with or without its accents."""
        words, names = self._known.words, self._known.names
        if word in words or (lower := word.lower()) in words or lower.upper() in words:
            return True
        return (capital := lower.capitalize()) in words or capital in names or lower in self._unaccented

    def is_ordinary(self, word: str) -> bool:
        """Tell whether a word in any case is one that the model translates, or probably a form of one."""
        if not self._known.names.isdisjoint((word, word.capitalize())) and word.lower() not in self._known.words:
            return False
        return self.is_known(word) or self._stem_length(word) >= _SURE_STEM

    def unknown_words(self, text: str, start: int, end: int) -> Iterator[tuple[int, int]]:
        """Yield the start and end of each word in a stretch of text that the model was not trained on."""
        for word in WORD.finditer(text, start, end):
            if len(word[0]) > 1 and not self.is_known(word[0]):
                yield word.span()

    def is_doubtful_name(self, text: str, start: int, end: int) -> bool:
        """Tell whether what `find_names` took for a name may be an unknown word that only starts a sentence."""
        word = text[start:end]
        is_unknown = word.isalpha() and not self.is_known(word)
        return is_unknown and self._starts_sentence(text, start) and self._stem_length(word) >= _POSSIBLE_STEM

    def is_doubtful_acronym(self, word: str) -> bool:
        """Tell whether what was kept as an acronym may be an ordinary word in capitals, like OSO or OVERTIGHTEN."""
        if not (word.isalpha() and word.isupper()) or word in self._known.names:
            return False
        return word.lower() in self._known.words or (len(word) > _LONGEST_ACRONYM and not self.is_known(word))

    def language(self, text: str) -> Language:
        """Tell which language a sentence is in, by its shares of unknown words and of the target's markers."""
        words = WORD.findall(text.lower())
        count = len(words) + len(UNSPACED.findall(text)) / _LETTERS_PER_UNSPACED_WORD
        markers = sum(map(self._known.target_markers.__contains__, words))
        if markers and 4 * markers >= 3 * count:
            return "target" if markers > 1 else "other"  # one word alone may belong to both
        strange = sum(word in self._known.target_markers or not self.is_known(word) for word in words)
        return "other" if strange >= 2 and 2 * strange >= count + (count < 4) else "source"

    def without_title_case(self, sentence: str) -> str:
        """If a sentence capitalises every word, put the ordinary ones after the first back in lowercase."""
        if not (sentence.istitle() and (first := WORD.search(sentence))):
            return sentence
        words = self._known.words
        rest = WORD.sub(lambda word: lower if (lower := word[0].lower()) in words else word[0], sentence[first.end() :])
        return sentence[: first.end()] + rest

    def _stem_length(self, word: str) -> int:
        """Return how many first letters a word shares with a known one, or 0 if the rest is no usual ending."""
        stems, lines = self._ordinary_words
        word = without_accents(word.lower())
        index = bisect_left(stems, word)
        neighbours = stems[max(0, index - 1) : index + 1]
        shared = max((sum(takewhile(bool, map(eq, word, other))) for other in neighbours), default=0)
        if shared < max(_POSSIBLE_STEM, len(word) - _LONGEST_ENDING):
            return 0
        ending = word[min(shared - 1, len(word) - _LONGEST_ENDING) :]
        return shared if lines.count(f"{ending}\n") >= _USUAL_ENDING else 0

    @cached_property
    def _unaccented(self) -> frozenset[str]:
        accented = "\n".join(word for word in (*self._known.words, *self._known.names) if not word.isascii())
        return frozenset(without_accents(accented.lower()).split())

    @cached_property
    def _ordinary_words(self) -> tuple[list[str], str]:
        """The lowercase words without their accents: as a sorted list, and as lines."""
        lines = without_accents("\n".join(filter(str.islower, self._known.words)) + "\n")
        return sorted(lines.split()), lines
