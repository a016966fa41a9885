"""Joins spans that read as one thing, such as a price, a range, a foreign phrase or a list of numbers."""

import unicodedata
from itertools import zip_longest

from edgenmt.runtime.text.protect.spans import Span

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
