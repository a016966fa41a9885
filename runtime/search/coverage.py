"""Attention coverage: finds the source words that a hypothesis seems to have left out."""

from collections.abc import Sequence

from edgenmt.runtime.search.state import TokenHypothesis
from edgenmt.runtime.text.words import UNSPACED

# Shorter runs are mostly articles and prepositions, which rightly have no word of their own. Chosen on dev sets.
_FEWEST_OMITTED_WORDS = 2
_FEWEST_OMITTED_LETTERS = 10


def has_omission(surfaces: Sequence[str], hypothesis: TokenHypothesis) -> bool:
    """Tell whether a hypothesis passed over a run of source words that is long enough to carry meaning."""
    return any(
        len(run) >= _FEWEST_OMITTED_WORDS and sum(map(str.isalpha, "".join(run))) >= _FEWEST_OMITTED_LETTERS
        for run in uncovered_runs(surfaces, hypothesis)
    )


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
