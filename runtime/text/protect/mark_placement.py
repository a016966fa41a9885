"""Puts tags and marks back between a translation's words, by attention, and nested as they were."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from edgenmt.runtime.text.protect.layout import Mark
from edgenmt.runtime.text.protect.target_words import Word, best_cut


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
