"""Puts back what was lifted from a sentence. Each span comes out exactly once, whatever the model wrote."""

from collections.abc import Callable, Sequence
from itertools import groupby

import numpy as np

from edgenmt.runtime.arrays import Floats
from edgenmt.runtime.text.protect.layout import Kept, Layout
from edgenmt.runtime.text.protect.mark_placement import Placed, place_marks
from edgenmt.runtime.text.protect.target_words import Word, best_cut, split_target
from edgenmt.runtime.text.reserved import PLACEHOLDERS
from edgenmt.runtime.text.truecase import Casing
from edgenmt.runtime.text.words import is_spaced_letter

_CLOSING = frozenset(".!?,;:。！？，；：")
_FULL_WIDTH = {",": "，", ";": "；", ":": "："}
_SEPARATORS = frozenset(".,:")
_CLEAR_ATTENTION = 0.4
_LONGEST_SUFFIX = 2  # as in 20th


def restore(
    surfaces: Sequence[str], attention: Floats, layout: Layout, casing: Casing, escape: Callable[[str], str] = str
) -> tuple[str, list[Kept]]:
    """The text, which is empty if the model wrote no word, and the spans that it did not carry exactly once."""
    words = split_target(surfaces, attention, layout.ends_in_punctuation)
    words = [word for word in words if word.text not in PLACEHOLDERS[len(layout.kept) :]]
    if not words:
        return "", []
    source_tokens = attention.shape[1]
    # Later ones go first, so that two dropped ones that land in one place keep their order.
    missed = [
        kept
        for kept, placeholder in reversed(list(zip(layout.kept, PLACEHOLDERS, strict=False)))
        if not _keep_once(words, placeholder, kept, source_tokens)
    ]
    words = _set_apart(words)
    _fit_ends(words, layout, casing, source_tokens)
    for word in words:
        if word.kept:
            word.text = word.kept.text
        else:
            word.text = escape(word.text.upper() if layout.in_capitals else word.text)
    first = next((word for word in words if not word.is_punctuation), words[0])
    if first.kept and first.kept.takes_capital and not layout.starts_midway:
        first.text = first.text[0].upper() + first.text[1:]
    return _write(words, place_marks(words, layout.marks, source_tokens)), missed[::-1]


def _keep_once(words: list[Word], placeholder: str, kept: Kept, source_tokens: int) -> bool:
    """Whether the model had it right."""
    found = [position for position, word in enumerate(words) if word.text == placeholder]
    chosen = Word(placeholder, True, np.eye(1, source_tokens, kept.token, np.float32)[0], kept)
    if found:
        best = max(found, key=lambda position: words[position].attention[kept.token])
        chosen.spaced, words[best] = words[best].spaced, chosen
        for position in reversed(found):
            if position != best:
                removed = words.pop(position)
                if position < len(words) and not words[position].is_punctuation:
                    words[position].spaced |= removed.spaced
        return len(found) == 1
    # A number goes before what its noun became; anything else, before the word that looked at it.
    weights = [0.0 if word.is_punctuation or word.kept else word.attention[kept.token] for word in words]
    if kept.is_number and kept.token + 2 < source_tokens:
        nouns = [0.0 if word.is_punctuation else word.attention[kept.token + 1] for word in words]
        weights = weights if max(weights) > max(nouns) else nouns
    cut = int(np.argmax(weights))
    if weights[cut] < _CLEAR_ATTENTION:
        cut = best_cut(words, kept.token + (kept.token + 1 == source_tokens), 0, len(words))
    words.insert(cut, chosen)
    if cut + 1 < len(words) and not words[cut + 1].is_punctuation:
        words[cut + 1].spaced = True
    return False


def _set_apart(words: list[Word]) -> list[Word]:
    """Nothing that the model wrote may run into a span: no digit, separator or sign into a number least of all."""
    result: list[Word] = []
    for word in words:
        last = result[-1] if result and not word.spaced else None
        before = result[-2] if last and len(result) > 1 and not last.spaced else None
        if last and word.text.isdigit() and last.kept and last.kept.is_number:
            continue
        if last and before and before.kept and before.kept.is_number and last.text in _SEPARATORS:
            if word.text.isdigit():
                result.pop()
                continue
            word.spaced = not word.is_punctuation
        elif last and word.kept:
            is_sign = word.kept.is_number and last.text in ("-", "+", "−") and not before
            word.spaced = bool(is_sign or last.kept or last.text in _SEPARATORS or is_spaced_letter(last.text[-1]))
        elif last and last.kept:
            is_suffix = last.kept.is_number and word.text.isalpha() and len(word.text) <= _LONGEST_SUFFIX
            word.spaced = is_spaced_letter(word.text[0]) and not is_suffix
        result.append(word)
    return result


def _fit_ends(words: list[Word], layout: Layout, casing: Casing, source_tokens: int) -> None:
    """The model writes whole sentences, even for a part of one, and a full stop of its own could spoil an address."""
    if layout.starts_midway and len(words[0].text) > 1 and words[0].text.istitle():
        words[0].text = casing.usual(words[0].text)
    ends_in_span = layout.kept and layout.kept[-1].token == source_tokens - 1
    ending = layout.ending
    while len(words) > 1 and words[-1].text in _CLOSING and (ending is not None or ends_in_span):
        if not words.pop().text.isascii() and ending:
            ending = _FULL_WIDTH.get(ending, ending)
    if ending:
        words.append(Word(ending, False, np.eye(1, source_tokens, source_tokens - 1, np.float32)[0]))


def _write(words: Sequence[Word], placed: Sequence[Placed]) -> str:
    marks_at = {cut: list(marks) for cut, marks in groupby(placed, key=lambda item: item.cut)}
    parts = []
    for cut in range(len(words) + 1):
        is_inner = 0 < cut < len(words)
        space = is_inner and words[cut].spaced
        for _, mark, opens in marks_at.get(cut, ()):
            stands_free = mark.space_before and mark.space_after and mark.partner is None
            is_infix = not (mark.space_before or mark.space_after or mark.is_tag) and mark.partner is None
            if cut and ((opens and space) or stands_free):
                parts.append(" ")
            parts.append(mark.text)
            if stands_free:
                space = cut < len(words) and not (words[cut].is_punctuation and not words[cut].spaced)
            elif opens or (is_infix and is_inner):
                space = False
        if cut < len(words):
            parts.append(" " * space + words[cut].text)
    return "".join(parts)
