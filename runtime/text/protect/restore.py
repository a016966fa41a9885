"""Restores masked spans in a translation. Each comes out exactly once, whatever the model wrote."""

import re
import unicodedata
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate, groupby
from typing import NamedTuple

from edgenmt.runtime.text.protect.punctuation import MARK, kind_of
from edgenmt.runtime.text.protect.spans import Mark, Masking, Placeholder
from edgenmt.runtime.text.reserved import PLACEHOLDERS
from edgenmt.runtime.text.truecase import Truecaser
from edgenmt.runtime.text.words import UNSPACED, is_spaced_letter

_WORD_CHARACTER = (
    rf"[^\s!-/:-@\[-`{{-\xbf\u2000-\u206f\u3000-\u303f\uff00-\uff65{''.join(PLACEHOLDERS)}{UNSPACED.pattern[1:-1]}]"
)
_WORD = re.compile(rf"{_WORD_CHARACTER}+(?:[-'’.,:]{_WORD_CHARACTER}+)*|\.{{3}}|\S")

Attention = Sequence[Sequence[float]]  # (target tokens, source tokens)


@dataclass(slots=True)
class TargetWord:
    """A word, punctuation mark or placeholder of a translation, with its attention over the source tokens."""

    text: str
    spaced: bool  # whether a space precedes it
    attention: Sequence[float]  # (source tokens,)
    placeholder: Placeholder | None = None
    is_unaligned: bool = False  # like "I" for "quiero", it has no source word, so it attends to the final punctuation

    @property
    def is_punctuation(self) -> bool:
        return self.placeholder is None and not self.text[0].isalnum()


def _split_words(surfaces: Sequence[str], attention: Attention, ends_in_punctuation: bool) -> list[TargetWord]:
    """Regroup a translation's tokens into words, each with the mean attention of its tokens."""
    text = "".join(surfaces)
    words: list[TargetWord] = []
    owners = [token for token, surface in enumerate(surfaces) for _ in surface]
    for match in _WORD.finditer(text):
        start, end = match.span()
        spaced = text[start - 1 : start].isspace()
        if words and not spaced and unicodedata.category(text[start])[0] == "M" and words[-1].text not in PLACEHOLDERS:
            words[-1].text += match[0]
        else:
            rows = attention[owners[start] : owners[end - 1] + 1]
            weights = rows[0] if len(rows) == 1 else [sum(column) / len(rows) for column in zip(*rows, strict=True)]
            is_unaligned = ends_in_punctuation and match[0][0].isalnum() and weights[-1] > 0.5
            words.append(TargetWord(match[0], spaced, weights, is_unaligned=is_unaligned))
    return words


def _one_hot(position: int, size: int) -> list[float]:
    return [float(other == position) for other in range(size)]


def _argmax(values: Sequence[float]) -> int:
    return values.index(max(values))


def _best_cut(words: Sequence[TargetWord], token: int, low: int, high: int) -> int:
    """Align the gap before a source token with a gap between target words, from position `low` to `high`.

    It best separates the words that attend to earlier source tokens from the words that attend to the rest.
    """
    evidence = [0.5 - sum(word.attention[token:]) for word in words[low:high]]
    for position in reversed(range(len(evidence) - 1)):
        if words[low + position].is_unaligned:
            evidence[position] = evidence[position + 1]
    cut = low + _argmax([0, *accumulate(evidence)])
    # Closing punctuation attends to almost anything, so it stays last unless the cut is at the end of the source.
    if cut > low and words[cut - 1].is_punctuation and cut == len(words) and token < len(words[0].attention):
        return cut - 1
    return cut


class PlacedMark(NamedTuple):
    """A tag or symbol with its position in the translation."""

    cut: int  # the word that it stands before
    mark: Mark
    opens: bool  # it attaches to the following word


def _place_marks(
    words: Sequence[TargetWord], marks: Sequence[Mark], indexes: range, target: range, source: range
) -> Iterator[PlacedMark]:
    """Reinsert the tags and symbols at `indexes`, taken from the `source` token range, into the `target` word range.

    They are yielded in output order, and unpaired ones keep their order. Each pair encloses the best run of words that
    no sibling has taken, and the marks nested in it are then placed there. An unpaired tag may have its partner in
    another sentence, so it is a barrier that no pair crosses.
    """
    # For each placed mark: its zone (even between two barriers, odd for a barrier), first word, end and index.
    taken: list[tuple[int, int, int, int]] = []
    pairs = []
    barriers = [target.start]
    cut = target.start
    index = indexes.start
    while index < indexes.stop:
        mark = marks[index]
        if mark.partner is not None:
            pairs.append((len(barriers) - 1, index, range(mark.token, marks[mark.partner].token)))
        else:
            if mark.token > source.start:
                low = min(max(cut, target.start + 1), target.stop)  # it was not first in the source
                cut = target.stop if mark.token >= source.stop else _best_cut(words, mark.token, low, target.stop)
            taken.append((2 * (len(barriers) - 1) + mark.is_tag, cut, cut, index))
            barriers += [cut] * mark.is_tag
        index = (mark.partner or index) + 1
    barriers.append(target.stop)
    for zone, index, inside in pairs:
        siblings = [edge for other, start, end, _ in sorted(taken) if other == 2 * zone for edge in (start, end)]
        edges = [barriers[zone], *siblings, barriers[zone + 1]]
        gaps = [range(start, end) for start, end in zip(edges[::2], edges[1::2], strict=True)]
        taken.append((2 * zone, *_best_stretch(words, inside, gaps, is_whole=inside == source), index))
    for _, start, end, index in sorted(taken):
        mark = marks[index]
        if mark.partner is None:
            is_start_tag = mark.is_tag and mark.text[1:2] not in ("/", "(")
            yield PlacedMark(start, mark, mark.space_before or (is_start_tag and not mark.space_after))
            continue
        closing = marks[mark.partner]
        yield PlacedMark(start, mark, True)
        nested = range(index + 1, mark.partner)
        yield from _place_marks(words, marks, nested, range(start, end), range(mark.token, closing.token))
        yield PlacedMark(end, closing, False)


def _best_stretch(words: Sequence[TargetWord], inside: range, gaps: list[range], is_whole: bool) -> tuple[int, int]:
    """Return the start and end of the target words, within one of `gaps`, that best align with the tokens `inside`."""
    widest = max(gaps, key=len)
    if not inside or not widest:
        cut = _best_cut(words, inside.start, widest.start, widest.stop)
        return cut, cut
    if is_whole:
        return widest.start, widest.stop
    best = -1.0, widest.start, widest.start + 1
    for gap in gaps:
        total, start = 0.0, gap.start
        for position in gap:
            word = words[position]
            weight = sum(word.attention[inside.start : inside.stop]) - 0.5
            if word.placeholder:  # its side of the marks is known, so it outweighs any guess about the words between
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
    surfaces: Sequence[str],
    attention: Attention,
    masking: Masking,
    truecaser: Truecaser,
    escape: Callable[[str], str] = str,
) -> tuple[str, int]:
    """Turn a hypothesis's tokens into text, with the sentence's placeholders, tags, symbols and capitals put back.

    Returns the text, which is empty if the model wrote no word, and the number of placeholders that it did not write
    exactly once.
    """
    words = _split_words(surfaces, attention, masking.ends_in_punctuation)
    words = [word for word in words if word.text not in PLACEHOLDERS[len(masking.placeholders) :]]
    if not words:
        return "", 0
    source_tokens = len(attention[0])
    # Later ones go first, so that two dropped ones that land in one place keep their order.
    pairs = reversed(list(zip(PLACEHOLDERS, masking.placeholders, strict=False)))
    missed = sum(not _place_once(words, token, placeholder, source_tokens) for token, placeholder in pairs)
    missed += _restore_order(words)
    words = _separate_from_spans(_without_invented_numbers(words))
    _fix_ends(words, masking, truecaser, source_tokens)
    typed_marks = _typed_marks(words, masking)
    for position, word in enumerate(words):
        if word.placeholder:
            word.text = word.placeholder.text
        elif position in typed_marks:
            word.text = typed_marks[position]
        else:
            word.text = escape(word.text.upper() if masking.in_capitals else word.text)
    first = next((word for word in words if not word.is_punctuation), words[0])
    if first.placeholder and first.placeholder.takes_capital and not masking.starts_in_lowercase:
        first.text = first.text[0].upper() + first.text[1:]
    placed = _place_marks(words, masking.marks, range(len(masking.marks)), range(len(words)), range(source_tokens))
    return _join(words, placed), missed


def _place_once(words: list[TargetWord], token: str, placeholder: Placeholder, source_tokens: int) -> bool:
    """Make a placeholder occur exactly once, by removing copies or inserting it. Tell whether it already did."""
    found = [position for position, word in enumerate(words) if word.text == token]
    chosen = TargetWord(token, True, _one_hot(placeholder.token, source_tokens), placeholder)
    if found:
        best = max(found, key=lambda position: words[position].attention[placeholder.token])
        chosen.spaced = words[best].spaced
        words[best] = chosen
        for position in reversed(found):
            if position != best:
                removed = words.pop(position)
                if position < len(words) and not words[position].is_punctuation:
                    words[position].spaced |= removed.spaced
        return len(found) == 1
    # A dropped number goes before its noun's translation, and anything else before the word that attended to it.
    weights = [0.0 if word.is_punctuation or word.placeholder else word.attention[placeholder.token] for word in words]
    if placeholder.is_number and placeholder.token + 2 < source_tokens:
        nouns = [0.0 if word.is_punctuation else word.attention[placeholder.token + 1] for word in words]
        weights = weights if max(weights) > max(nouns) else nouns
    cut = _argmax(weights)
    if weights[cut] < _CLEAR_ATTENTION:
        cut = _best_cut(words, placeholder.token + (placeholder.token + 1 == source_tokens), 0, len(words))
    words.insert(cut, chosen)
    if cut + 1 < len(words) and not words[cut + 1].is_punctuation:
        words[cut + 1].spaced = True
    return False


def _restore_order(words: Sequence[TargetWord]) -> int:
    """Put positional format placeholders back in their source order, and return how many had left it."""
    slots = [(word, word.placeholder) for word in words if word.placeholder and word.placeholder.is_positional]
    ordered = sorted((placeholder for _, placeholder in slots), key=lambda placeholder: placeholder.token)
    moved = 0
    for (word, written), placeholder in zip(slots, ordered, strict=True):
        moved += written is not placeholder
        word.placeholder = placeholder
    return moved


def _without_invented_numbers(words: list[TargetWord]) -> list[TargetWord]:
    """Drop each number of the model's own that touches a placeholder, or stands next to one and attends to it.

    Every number of the source is a placeholder, so the model has reason to write digits only for a number in words.
    """
    kept: list[TargetWord] = []
    for position, word in enumerate(words):
        before, after = kept[-1:], words[position + 1 : position + 2]
        if word.text[0].isdigit() and (spans := [other.placeholder for other in before + after if other.placeholder]):
            touches_next = bool(after and after[0].placeholder and not after[0].spaced)
            touches = touches_next or bool(before and before[0].placeholder and not word.spaced)
            if touches or sum(word.attention[span.token] for span in spans) > _CLEAR_ATTENTION:
                if touches_next:
                    after[0].spaced = word.spaced
                continue
        kept.append(word)
    return kept


def _typed_marks(words: Sequence[TargetWord], masking: Masking) -> dict[int, str]:
    """Match the translation's structural marks with the source's, in order. Return each as typed, by its position."""
    typed: dict[int, str] = {}
    for kind in {kind_of(mark) for mark, _ in masking.punctuation}:
        written = [index for index, word in enumerate(words) if kind_of(word.text) == kind and MARK.match(word.text)]
        marks = [as_typed for mark, as_typed in masking.punctuation if kind_of(mark) == kind]
        if len(written) == len(marks):
            typed.update(zip(written, marks, strict=True))
    return typed


def _separate_from_spans(words: list[TargetWord]) -> list[TargetWord]:
    """Keep the model's words from running into a span, and drop any decimals that it attached to one."""
    result: list[TargetWord] = []
    for word in words:
        last = result[-1] if result and not word.spaced else None
        before = result[-2] if last and len(result) > 1 and not last.spaced else None
        if last and before and before.placeholder and last.text in _SEPARATORS:
            if word.text.isdigit():
                result.pop()
                continue
            word.spaced = not word.is_punctuation
        elif last and word.placeholder:
            is_sign = word.placeholder.is_number and last.text in ("-", "+", "−") and not before
            word.spaced = bool(
                is_sign or last.placeholder or last.text in _SEPARATORS or is_spaced_letter(last.text[-1])
            )
        elif last and last.placeholder:
            is_suffix = last.placeholder.is_number and word.text.isalpha() and len(word.text) <= _LONGEST_SUFFIX
            word.spaced = is_spaced_letter(word.text[0]) and not is_suffix
        result.append(word)
    return result


def _fix_ends(words: list[TargetWord], masking: Masking, truecaser: Truecaser, source_tokens: int) -> None:
    """Remove the initial capital and final punctuation from the translation of a sentence fragment.

    Closing punctuation is also dropped if the source ended in a span, since a full stop could spoil a URL.
    """
    if masking.starts_in_lowercase and len(words[0].text) > 1 and words[0].text.istitle():
        words[0].text = truecaser.usual_case(words[0].text)
    ends_in_span = masking.placeholders and masking.placeholders[-1].token == source_tokens - 1
    ending = masking.ending
    while len(words) > 1 and words[-1].text in _CLOSING and (ending is not None or ends_in_span):
        if not words.pop().text.isascii() and ending:
            ending = _FULL_WIDTH.get(ending, ending)
    if ending:
        words.append(TargetWord(ending, False, _one_hot(source_tokens - 1, source_tokens)))


def _join(words: Sequence[TargetWord], placed: Iterator[PlacedMark]) -> str:
    """Join a translation's words and placed marks into text, with the right spaces around the marks."""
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
