"""Finds the terms of the user's glossary in a text. `io/glossary_file.py` reads glossary files."""

import re
from collections import deque
from collections.abc import Iterable, Iterator, Mapping

from edgenmt.runtime.errors import InputError
from edgenmt.runtime.options import Deadline
from edgenmt.runtime.text.normalize import normalize
from edgenmt.runtime.text.protect.spans import LINE_END, Span
from edgenmt.runtime.text.words import TOKEN, character_kinds

_LONGEST_TERM = 64  # words and signs; it bounds the work at each word of a text
_PLAIN_PUNCTUATION = str.maketrans("’‑‐", "'--")


class Glossary:
    """A set of source terms with fixed translations. A term with an empty translation is kept as typed."""

    def __init__(self, terms: Mapping[str, str], base: "Glossary | None" = None) -> None:
        """The terms are added to those of `base`, and win where both have the same words."""
        self._entries: dict[tuple[str, ...], dict[str, str]] = {}  # by the words in lower case, then as typed
        self._prefixes: set[tuple[str, ...]] = set()
        self._base = base
        for term, translation in terms.items():
            if not (isinstance(term, str) and isinstance(translation, str) and normalize(term)):
                raise InputError(f"the glossary maps {term!r} to {translation!r}; give a term and a string")
            if LINE_END.search(translation := translation.strip()):
                raise InputError(f"the glossary's translation of {term!r} has a tab or a line break; make it one line")
            term = normalize(term)
            words = [_word(term, match) for match in TOKEN.finditer(character_kinds(term))]
            if len(words) > _LONGEST_TERM:
                raise InputError(f"the glossary term {term[:40]!r}... has over {_LONGEST_TERM} words; shorten it")
            key = tuple(word.casefold() for word in words)
            self._entries.setdefault(key, {})["".join(words)] = "" if normalize(translation) == term else translation
            self._prefixes.update(key[:length] for length in range(1, len(key) + 1))

    def add_terms(self, text: str, spans: Iterator[Span], deadline: Deadline) -> Iterator[Span]:
        """Merge a span for each glossary term in a text into its other spans, in order.

        The longest term wins. It may swallow spans, such as the number in "Windows 10", but never cuts one.
        """
        pending: deque[Span] = deque()  # read from `spans`, and not yet passed on
        position = 0
        for term in self._find_terms(text, deadline):
            while True:
                if pending and pending[0].end <= term.start:
                    yield pending.popleft()
                elif (not pending or pending[-1].start < term.end) and (following := next(spans, None)):
                    pending.append(following)
                else:
                    break
            inside = [span for span in pending if span.start < term.end]
            fits = all(term.start <= span.start and span.end <= term.end and span.kind != "tag" for span in inside)
            if fits and term.start >= position:
                pending = deque(span for span in pending if span.start >= term.end)
                position = term.end
                yield term
        yield from pending
        yield from spans

    def occurs_in(self, text: str, deadline: Deadline) -> bool:
        """Tell whether a normalised text has any of the terms."""
        return any(self._find_terms(text, deadline))

    def _find_terms(self, text: str, deadline: Deadline) -> Iterator[Span]:
        """Yield every occurrence of a term, overlapping or not, by its start and then longest first."""
        kinds = "".join(map(character_kinds, deadline.chunks(text)))
        for first in deadline.watch(TOKEN.finditer(kinds)):
            if not self._starts_term((_word(text, first).casefold(),)):
                continue
            key: tuple[str, ...] = ()
            typed = ""
            found = []
            for last in TOKEN.finditer(kinds, first.start()):
                typed += (word := _word(text, last))
                key += (word.casefold(),)
                if not self._starts_term(key) or LINE_END.search(text, first.start(), last.end()):
                    break
                if (translation := self._look_up(key, typed)) is not None:
                    found.append(Span(first.start(), last.end(), "term", translation or None))
            yield from reversed(found)

    def _look_up(self, key: tuple[str, ...], typed: str) -> str | None:
        """Return the translation of some words: empty if they stay as typed, and None if they are no term.

        A lowercase term matches in any case. One with a capital matches only as it is written, or all in capitals.
        """
        entries = self._entries.get(key, {})
        if typed in entries:
            return entries[typed]
        for term, translation in entries.items():
            if term.islower() or typed.isupper() or typed == term[0].upper() + term[1:]:
                return translation
        return self._base._look_up(key, typed) if self._base else None

    def _starts_term(self, key: tuple[str, ...]) -> bool:
        return key in self._prefixes or bool(self._base and self._base._starts_term(key))


def keeping(texts: Iterable[str]) -> Glossary | None:
    """Make a glossary that keeps these texts as typed. Those too long for a term are codes, which are kept anyway."""
    terms = {text: "" for text in texts if len(TOKEN.findall(character_kinds(text))) <= _LONGEST_TERM}
    return Glossary(terms) if terms else None


def _word(text: str, token: re.Match[str]) -> str:
    word = text[token.start() : token.end()]
    return word if word.isalpha() else word.translate(_PLAIN_PUNCTUATION)
