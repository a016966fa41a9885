"""Attention coverage: finds the source words that a hypothesis seems to have left out."""

from collections.abc import Sequence

from edgenmt.runtime.search.state import TokenHypothesis
from edgenmt.runtime.text.words import UNSPACED


def uncovered_runs(surfaces: Sequence[str], hypothesis: TokenHypothesis) -> list[list[str]]:
    """Return each run of source words of which no token had a target token's highest attention.

    `surfaces` is the text of each source token.
    """
    attended = set(hypothesis.attended())
    words: list[str] = []
    is_covered: list[bool] = []
    for position, surface in enumerate(surfaces):
        if not words or surface.startswith(" ") or UNSPACED.match(surface):
            words.append("")
            is_covered.append(False)
        words[-1] += surface.strip()
        is_covered[-1] |= position in attended
    runs: list[list[str]] = [[]]
    for word, covered in zip(words, is_covered, strict=True):
        if covered:
            runs.append([])
        elif word:
            runs[-1].append(word)
    return [run for run in runs if run]
