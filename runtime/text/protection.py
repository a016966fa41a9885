"""Finds all the spans of a text that the model must not touch."""

import re
import unicodedata
from collections.abc import Iterator

from edgenmt.runtime.text.casing import Casing
from edgenmt.runtime.text.glossary import Glossary
from edgenmt.runtime.text.markup import OPENING_BRACKETS, pair_up
from edgenmt.runtime.text.repertoire import Repertoire
from edgenmt.runtime.text.spans import Span
from edgenmt.runtime.text.syntax import find_syntax
from edgenmt.runtime.text.words import UNSPACED

_MAYBE_SYNTAX = re.compile(r"[.:]\w|--|\.{4}|\w{64}")
_WORD_OR_SYMBOLS = re.compile("(?P<word>[aufd][aufdm]*)|[sm]+")  # in a string of kinds
_BRACKETS = re.escape("".join((*OPENING_BRACKETS, *OPENING_BRACKETS.values())))
_BRACKET_OR_OTHERS = re.compile(f"(?P<bracket>[{_BRACKETS}])|[^{_BRACKETS}]+")
_NO_VOWEL = re.compile("[B-DF-HJ-NP-TV-XZ]+")
_WORD = re.compile(r"\w+")
_LONGEST_ABBREVIATION = 5
_NEARBY = 24  # characters
_LEAST_LIST = 3  # two numbers with a comma between them may belong to two clauses


class Protector:
    def __init__(self, repertoire: Repertoire, casing: Casing, glossary: Glossary | None) -> None:
        self._repertoire, self._casing, self._glossary = repertoire, casing, glossary

    def is_plain(self, text: str) -> bool:
        """A quick test that most sentences pass: the text is clean, has no span and no word in capitals."""
        return (
            self._repertoire.ordinary.issuperset(text)
            and not _MAYBE_SYNTAX.search(text)
            and (text[1:].islower() or not any(len(word) > 1 and word.isupper() for word in _WORD.findall(text)))
            and self._glossary is None
            and unicodedata.is_normalized("NFC", text)
        )

    def find(self, text: str) -> list[Span]:
        """For clean text. The spans are in order, and none overlap."""
        kinds, spans, position = text.translate(self._repertoire), [], 0
        for span in find_syntax(text, self._is_abbreviation):
            spans += [*self._find_strange(text, kinds, position, span.start), span]
            position = span.end
        spans += self._find_strange(text, kinds, position, len(text))
        if self._glossary:
            spans = self._glossary.add_terms(text, spans)
        spans = _merge(text, kinds, spans)
        for span in spans:
            if span.kind == "symbol" and not _stands_for_a_word(text, kinds, span):
                span.kind = "mark"
        pair_up(text, spans)
        return spans

    def _is_abbreviation(self, text: str, start: int, end: int) -> bool:
        """For a word in capitals."""
        word = text[start:end]
        if len(word) == 1 or self._casing.is_token(word):
            return False
        if _NO_VOWEL.fullmatch(word):
            return True
        before, after = _WORD.findall(text, max(0, start - _NEARBY), start), _WORD.findall(text, end, end + _NEARBY)
        neighbours = [other for other in before[-1:] + after[:1] if other.isalpha()]
        if neighbours and all(map(str.isupper, neighbours)):
            return False
        return not word.isalpha() or (len(word) <= _LONGEST_ABBREVIATION and not self._casing.is_familiar(word))

    def _find_strange(self, text: str, kinds: str, start: int, end: int) -> Iterator[Span]:
        """Symbols, and words with letters that the model cannot read."""
        for match in _WORD_OR_SYMBOLS.finditer(kinds, start, end):
            first, last = match.span()
            if not match.lastgroup:
                for part in _BRACKET_OR_OTHERS.finditer(text, first, last):
                    yield Span(*part.span(), "mark" if part.lastgroup else "symbol")
            elif match[0].strip("a") and not self._can_guess(text, first, last, match[0]):
                # A script without spaces may touch a word that the model knows.
                inner = last - len(match[0].lstrip("a")), first + len(match[0].rstrip("a"))
                first = inner[0] if UNSPACED.match(text[inner[0]]) else first
                yield Span(first, inner[1] if UNSPACED.match(text[inner[1] - 1]) else last, "foreign")

    def _can_guess(self, text: str, start: int, end: int, kinds: str) -> bool:
        """Whether an unknown letter is only a rare accent or capital in a word that is no name."""
        word = text[start:end]
        if kinds.strip("au") or "f" in kinds or "m" in kinds or "d" in kinds:
            return False
        if word.istitle():
            starts_sentence = not text[max(0, start - 2) : start].strip(" .!?¿¡\"'\n")
            return starts_sentence and not word.lower().translate(self._repertoire).strip("a")
        return all(self._repertoire[ord(unicodedata.normalize("NFD", letter)[0])] == "a" for letter in word.lower())


def _merge(text: str, kinds: str, spans: list[Span]) -> list[Span]:
    """Join what reads as one thing, such as a price, a foreign phrase or a list of numbers."""
    merged: list[Span] = []
    for span in spans:
        if merged and _belong_together(text, kinds, merged[-1], span):
            last = merged[-1]
            last.end, last.kind = span.end, span.kind if last.kind == "symbol" else last.kind
        else:
            merged.append(span)
    joined, start = [], 0
    for end, span in enumerate(merged, 1):
        if end == len(merged) or not _is_listed(text, span, merged[end]):
            listed = merged[start:end]
            joined += [Span(listed[0].start, span.end, "code")] if len(listed) >= _LEAST_LIST else listed
            start = end
    return joined


def _belong_together(text: str, kinds: str, first: Span, second: Span) -> bool:
    pair = {first.kind, second.kind}
    if not (first.is_word and second.is_word) or "term" in pair or second.start - first.end > 3:
        return False
    gap = kinds[first.end : second.start]
    if pair == {"foreign"}:
        return not gap.strip(" p") and "\n" not in gap
    if pair == {"number", "symbol"} and gap == " ":
        symbol = first if first.kind == "symbol" else second
        return symbol.end - symbol.start == 1 and unicodedata.category(text[symbol.start]) == "Sc"
    if "symbol" in pair and any(text[span.start : span.end].startswith("*") for span in (first, second)):
        return len(pair) == 1 and not gap  # emphasis belongs to the sentence
    return not gap or (pair == {"symbol"} and not gap.strip(" "))


def _is_listed(text: str, first: Span, second: Span) -> bool:
    return {first.kind, second.kind} <= {"number", "code"} and text[first.end : second.start] in (" ", ", ", "; ")


def _stands_for_a_word(text: str, kinds: str, symbol: Span) -> bool:
    """Only a currency's sign does. An emoji in the place of a noun would make the model lose the words around it."""
    touching = kinds[symbol.start - 1 : symbol.start] + kinds[symbol.end : symbol.end + 1]
    return unicodedata.category(text[symbol.start]) == "Sc" and not touching.strip(" \npc")
