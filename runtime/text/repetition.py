"""Finds where a translation repeats itself more than its source does."""

import re
from bisect import bisect_left
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import accumulate

_LONGEST_PHRASE = 24  # tokens
_WORD = re.compile(r"[^\s.,;:!?]+")
_USUAL_COPIES = 2
_USUAL_COPIES_WITHOUT_LETTERS = 8  # as in 1,000,000,000 or a row of dots


def surplus_positions(tokens: Sequence[str], source: Sequence[str]) -> set[int]:
    """Return the positions of the tokens to remove from a translation that loops.

    A phrase may occur twice in a row, or more often if the source repeats some phrase too.
    """
    if len(tokens) - len(set(tokens)) < _USUAL_COPIES:
        return set()
    surplus: set[int] = set()
    for start, size, copies in _repeats(tokens):
        # The source's first copy may differ from the others, by its capital or the space before it.
        allowed = max([_USUAL_COPIES, *(count + 1 for _, _, count in _repeats(source, least=2))])
        if not any(map(str.isalpha, "".join(tokens[start : start + size]))):
            allowed = max(allowed, _USUAL_COPIES_WITHOUT_LETTERS)
        if copies > allowed and surplus.isdisjoint(range(start, start + size * copies)):
            surplus.update(range(start + size * max(1, allowed - 1), start + size * copies))
    return surplus


def label_end(surfaces: Sequence[str], source: str) -> int:
    """Return how many tokens to keep of a short label's translation, which is cut where its words start to repeat.

    A model trained on sentences seldom knows how to end a few words that have no closing punctuation.
    """
    typed = _WORD.findall(source.casefold())
    allowed = max(Counter(typed).values(), default=1)
    matches = list(_WORD.finditer("".join(surfaces)))
    words = [match[0].casefold() for match in matches]
    cuts = [len(words)]
    for word, count in Counter(words).items():
        if count > max(allowed, _USUAL_COPIES):
            cuts.append([position for position, other in enumerate(words) if other == word][allowed])
    if allowed == 1:
        sizes = range(1, len(words) // 2 + 1)
        cuts += [len(words) - size for size in sizes if words[-size:] == words[-2 * size : -size]]
    if min(cuts) == len(words):
        return len(surfaces)
    return bisect_left(list(accumulate(map(len, surfaces))), matches[min(cuts) - 1].end()) + 1


def _repeats(tokens: Sequence[str], least: int = _USUAL_COPIES + 1) -> Iterator[tuple[int, int, int]]:
    """Yield the start, phrase length and count of each phrase that occurs `least` times in a row, shortest first."""
    for size in range(1, min(_LONGEST_PHRASE, len(tokens) // least) + 1):
        matched = 0
        for position in range(size, len(tokens) + 1):
            if position < len(tokens) and tokens[position] == tokens[position - size]:
                matched += 1
            elif matched:
                if matched // size + 1 >= least:
                    yield position - matched - size, size, matched // size + 1
                matched = 0
