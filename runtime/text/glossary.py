"""Terms whose translation the user has fixed."""

from bisect import bisect_left
from collections.abc import Mapping

from edgenmt.runtime.errors import InputError
from edgenmt.runtime.options import Deadline
from edgenmt.runtime.text.normalize import normalize
from edgenmt.runtime.text.protect.spans import LINE_END, Span
from edgenmt.runtime.text.words import split_offsets

_LONGEST_TERM = 64  # words and signs; it bounds the work at each word of a text
_STRAIGHT = str.maketrans("’‑‐", "'--")


class Glossary:
    def __init__(self, terms: Mapping[str, str]) -> None:
        self._entries: dict[tuple[str, ...], dict[str, str]] = {}  # by the words in lower case, then as typed
        self._prefixes: set[tuple[str, ...]] = set()
        for term, translation in terms.items():
            if not (isinstance(term, str) and isinstance(translation, str) and normalize(term)):
                raise InputError(f"the glossary maps {term!r} to {translation!r}; give a term and a string")
            if LINE_END.search(translation := translation.strip()):
                raise InputError(f"the glossary's translation of {term!r} has a tab or a line break; make it one line")
            words = _words(term := normalize(term))[0]
            if len(words) > _LONGEST_TERM:
                raise InputError(f"the glossary term {term[:40]!r}... has over {_LONGEST_TERM} words; shorten it")
            key = tuple(word.casefold() for word in words)
            self._entries.setdefault(key, {})["".join(words)] = "" if normalize(translation) == term else translation
            self._prefixes.update(key[:length] for length in range(1, len(key) + 1))

    def add_terms(self, text: str, spans: list[Span], deadline: Deadline) -> list[Span]:
        """The longest term wins. It may swallow spans, such as the number in "Windows 10", but never cut one."""
        words, offsets = _words(text)
        folded, ends = [word.casefold() for word in words], [span.end for span in spans]
        found: list[Span] = []
        first = taken = 0
        while first < len(words):
            deadline.check()
            last = first
            while last < len(words) and tuple(folded[first : last + 1]) in self._prefixes:
                last += 1
            for stop in range(last, first, -1):
                start, end = offsets[first][0], offsets[stop - 1][1]
                translation = self._look_up(tuple(folded[first:stop]), "".join(words[first:stop]))
                low = high = bisect_left(ends, start + 1)
                while high < len(spans) and spans[high].start < end:
                    high += 1
                inside = spans[low:high]
                fits = all(start <= span.start and span.end <= end and span.kind != "tag" for span in inside)
                if translation is not None and fits and not LINE_END.search(text, start, end):
                    found += [*spans[taken:low], Span(start, end, "term", translation or None)]
                    first, taken = stop - 1, high
                    break
            first += 1
        return found + spans[taken:]

    def _look_up(self, key: tuple[str, ...], typed: str) -> str | None:
        """Empty for a term that stays as typed. A term with a capital matches only so, or all in capitals."""
        entries = self._entries.get(key, {})
        if typed in entries:
            return entries[typed]
        for term, translation in entries.items():
            if term.islower() or typed.isupper() or typed == term[0].upper() + term[1:]:
                return translation
        return None


def _words(text: str) -> tuple[list[str], list[tuple[int, int]]]:
    offsets = split_offsets(text)
    return [text[start:end].translate(_STRAIGHT) for start, end in offsets], offsets
