"""Puts back what was lifted from a sentence. Each span comes out exactly once, whatever the model wrote."""

import re
import unicodedata
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import NamedTuple

import numpy as np

from edgenmt.runtime.arrays import Floats
from edgenmt.runtime.text.protect.spans import Kept, Layout, Mark
from edgenmt.runtime.text.reserved import PLACEHOLDERS
from edgenmt.runtime.text.truecase import Casing
from edgenmt.runtime.text.words import UNSPACED, is_spaced_letter

_INSIDE = (
    rf"[^\s!-/:-@\[-`{{-\xbf\u2000-\u206f\u3000-\u303f\uff00-\uff65{''.join(PLACEHOLDERS)}{UNSPACED.pattern[1:-1]}]"
)
_WORD = re.compile(rf"{_INSIDE}+(?:[-'’.,:]{_INSIDE}+)*|\S")


@dataclass(slots=True)
class Word:
    """Or a sign, or a placeholder."""

    text: str
    spaced: bool  # from the one before
    attention: Floats  # (source tokens,)
    kept: Kept | None = None
    is_idle: bool = False  # it has no source of its own, like "I" for "quiero", and so looks at the closing mark

    @property
    def is_punctuation(self) -> bool:
        return self.kept is None and not self.text[0].isalnum()


def split_target(surfaces: Sequence[str], attention: Floats, ends_in_punctuation: bool) -> list[Word]:
    text, words = "".join(surfaces), list[Word]()
    owners = [token for token, surface in enumerate(surfaces) for _ in surface]
    for match in _WORD.finditer(text):
        start, end = match.span()
        spaced = text[start - 1 : start].isspace()
        if words and not spaced and unicodedata.category(text[start])[0] == "M" and words[-1].text not in PLACEHOLDERS:
            words[-1].text += match[0]
        else:
            weights = attention[owners[start] : owners[end - 1] + 1].mean(axis=0)
            is_idle = ends_in_punctuation and match[0][0].isalnum() and weights[-1] > 0.5
            words.append(Word(match[0], spaced, weights, is_idle=bool(is_idle)))
    return words


def best_cut(words: Sequence[Word], token: int, low: int, high: int) -> int:
    """The place from `low` to `high` that best parts what came from before this source token from the rest."""
    leanings = [0.5 - float(word.attention[token:].sum()) for word in words[low:high]]
    for position in reversed(range(len(leanings) - 1)):
        if words[low + position].is_idle:
            leanings[position] = leanings[position + 1]
    cut = low + int(np.cumsum([0, *leanings]).argmax())
    # Closing punctuation attends to almost anything, and stays last unless the token was.
    if cut > low and words[cut - 1].is_punctuation and cut == len(words) and token < len(words[0].attention):
        return cut - 1
    return cut


class Placed(NamedTuple):
    cut: int  # the word that it stands before
    mark: Mark
    opens: bool  # it clings to what follows


def place_marks(words: Sequence[Word], marks: Sequence[Mark], source_tokens: int) -> list[Placed]:
    """In the order of writing."""
    return list(_place(words, marks, range(len(marks)), range(len(words)), range(source_tokens)))


def _place(
    words: Sequence[Word], marks: Sequence[Mark], indexes: range, room: range, source: range
) -> Iterator[Placed]:
    """Single marks keep their order. Each pair takes the best stretch that no sibling has, and then its children go.

    A single tag may pair with one in another sentence, so it is a wall that no pair crosses.
    """
    taken: list[tuple[int, int, int, int]] = []  # twice the walls before it, first word, end, and index of the mark
    pairs, walls, cut, index = [], [room.start], room.start, indexes.start
    while index < indexes.stop:
        mark = marks[index]
        if mark.partner is not None:
            pairs.append((len(walls) - 1, index, range(mark.token, marks[mark.partner].token)))
        else:
            if mark.token > source.start:
                low = min(max(cut, room.start + 1), room.stop)  # something stood before it
                cut = room.stop if mark.token >= source.stop else best_cut(words, mark.token, low, room.stop)
            taken.append((2 * (len(walls) - 1) + mark.is_tag, cut, cut, index))
            walls += [cut] * mark.is_tag
        index = (mark.partner or index) + 1
    walls.append(room.stop)
    for zone, index, inside in pairs:
        siblings = [edge for other, start, end, _ in sorted(taken) if other == 2 * zone for edge in (start, end)]
        edges = [walls[zone], *siblings, walls[zone + 1]]
        gaps = [range(start, end) for start, end in zip(edges[::2], edges[1::2], strict=True)]
        taken.append((2 * zone, *_best_stretch(words, inside, gaps, is_whole=inside == source), index))
    for _, start, end, index in sorted(taken):
        mark = marks[index]
        if mark.partner is None:
            yield Placed(
                start,
                mark,
                mark.space_before or (mark.is_tag and mark.text[1:2] not in ("/", "(") and not mark.space_after),
            )
            continue
        closing = marks[mark.partner]
        yield Placed(start, mark, True)
        yield from _place(
            words, marks, range(index + 1, mark.partner), range(start, end), range(mark.token, closing.token)
        )
        yield Placed(end, closing, False)


def _best_stretch(words: Sequence[Word], inside: range, gaps: list[range], is_whole: bool) -> tuple[int, int]:
    """The run of words that draws most on these source tokens."""
    widest = max(gaps, key=len)
    if not inside or not widest:
        cut = best_cut(words, inside.start, widest.start, widest.stop)
        return cut, cut
    if is_whole:
        return widest.start, widest.stop
    best = -1.0, widest.start, widest.start + 1
    for gap in gaps:
        total, start = 0.0, gap.start
        for position in gap:
            word = words[position]
            weight = float(word.attention[inside.start : inside.stop].sum()) - 0.5
            if word.kept:  # its side of the marks is known, so it outweighs any guess about the words between
                weight *= 2 * len(words)
            if word.is_punctuation and not (position == len(words) - 1 and inside.stop == len(word.attention)):
                weight = min(weight, -0.01) if total > 0 else -1.0  # it may lie inside, but not at an edge
            if total <= 0:
                total, start = 0.0, position
            total += weight
            if total > best[0]:
                best = total, start, position + 1
    return best[1], best[2]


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
