"""Finds all the spans of a text that the model must not touch."""

import re
import unicodedata
from collections.abc import Iterator
from itertools import zip_longest

from edgenmt.runtime.options import Deadline
from edgenmt.runtime.text.characters import Repertoire
from edgenmt.runtime.text.glossary import Glossary
from edgenmt.runtime.text.protect.markup import OPENING_BRACKETS, pair_up
from edgenmt.runtime.text.protect.patterns import find_syntax
from edgenmt.runtime.text.protect.spans import Span
from edgenmt.runtime.text.truecase import Casing
from edgenmt.runtime.text.words import UNSPACED

_QUOTES = ('""', "''", "“”", "«»", "„“", "‘’")
_QUOTABLE = ("number", "code", "foreign")
_WIDEST_GAP = 3  # characters
_LEAST_LIST = 3  # two numbers with a comma between them may belong to two clauses


def merge_spans(text: str, kinds: str, spans: list[Span]) -> list[Span]:
    """`kinds` has the `Repertoire`'s kind for each character."""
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
    end = 0
    for span, following in zip_longest(joined, joined[1:]):
        # Left to the model, "3" could lose one mark and become three inches.
        is_quoted = kinds[span.start - 1 : span.start] + kinds[span.end : span.end + 1] == "pp"
        is_free = span.start > end and not (following and following.start == span.end)
        if is_quoted and is_free and span.kind in _QUOTABLE and text[span.start - 1] + text[span.end] in _QUOTES:
            span.start, span.end = span.start - 1, span.end + 1
        end = span.end
    return joined


def _belong_together(text: str, kinds: str, first: Span, second: Span) -> bool:
    pair = {first.kind, second.kind}
    if not (first.is_word and second.is_word) or "term" in pair or second.start - first.end > _WIDEST_GAP:
        return False
    gap = kinds[first.end : second.start]
    if pair == {"symbol"}:
        return not gap or not (gap.strip(" ") or text[first.start].isascii() or text[second.start].isascii())
    if "symbol" not in pair:
        if gap == " " and second.kind == "number":  # the right side of "2 - 8"
            return _is_operator(text[first.end - 1]) and text[first.end - 2] == " "
        return not gap.strip(" p" if pair == {"foreign"} else "p")
    symbol = first if first.kind == "symbol" else second
    if gap == " " and "number" in pair and symbol.end - symbol.start == 1:
        is_bullet = not kinds[max(0, symbol.start - _WIDEST_GAP) : symbol.start].rpartition("\n")[2].strip()
        is_infix = symbol is first or any(map(str.isdigit, text[symbol.end : symbol.end + _WIDEST_GAP]))
        is_currency = unicodedata.category(text[symbol.start]) == "Sc"
        return is_currency or (
            _is_operator(text[symbol.start]) and is_infix and not (is_bullet and text[symbol.start] in "-+")
        )
    # Emphasis belongs to the sentence, and so does the slash in "5 mg/día".
    return (
        not gap and text[symbol.start] != "*" and not (symbol is second and kinds[symbol.end : symbol.end + 1] == "a")
    )


def _is_operator(character: str) -> bool:
    return character == "/" or unicodedata.category(character) in ("Sm", "Pd")


def _is_listed(text: str, first: Span, second: Span) -> bool:
    return {first.kind, second.kind} <= {"number", "code"} and text[first.end : second.start] in (" ", ", ", "; ")


_MAYBE_SYNTAX = re.compile(r"[.:]\w|[:;]\S|[)\]]|--|(?<!\S)[-‐‑‒–—](?!\S)|\.{4}|\w{64}")
_WORD_OR_SYMBOLS = re.compile("(?P<word>[aufd][aufdm]*)|[sm]+")  # in a string of kinds
_BRACKETS = re.escape("".join((*OPENING_BRACKETS, *OPENING_BRACKETS.values())))
_BRACKET_OR_OTHERS = re.compile(f"(?P<bracket>[{_BRACKETS}])|[^{_BRACKETS}]+")
_NO_VOWEL = re.compile("[B-DF-HJ-NP-TV-XZ]+")
_WORD = re.compile(r"\w+")
_LONGEST_ABBREVIATION = 5
_NEARBY = 24  # characters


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

    def find(self, text: str, deadline: Deadline) -> list[Span]:
        """For clean text. The spans are in order, and none overlap."""
        kinds, spans, position = text.translate(self._repertoire), [], 0
        for span in find_syntax(text, self._is_abbreviation):
            spans += [*self._find_strange(text, kinds, position, span.start), span]
            position = span.end
            deadline.check()
        spans += self._find_strange(text, kinds, position, len(text))
        if self._glossary:
            spans = self._glossary.add_terms(text, spans, deadline)
        deadline.check()
        spans = merge_spans(text, kinds, spans)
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
        if not set(kinds) <= {"a", "u"}:
            return False
        if word.istitle():
            starts_sentence = not text[max(0, start - 2) : start].strip(" .!?¿¡\"'\n")
            return starts_sentence and not word.lower().translate(self._repertoire).strip("a")
        return all(self._repertoire[ord(unicodedata.normalize("NFD", letter)[0])] == "a" for letter in word.lower())


def _stands_for_a_word(text: str, kinds: str, symbol: Span) -> bool:
    """Only a currency's sign does. An emoji in the place of a noun would make the model lose the words around it."""
    touching = kinds[symbol.start - 1 : symbol.start] + kinds[symbol.end : symbol.end + 1]
    return unicodedata.category(text[symbol.start]) == "Sc" and not touching.strip(" \npc")
