"""Attention coverage: finds the source words that a hypothesis seems to have left out."""

from collections.abc import Collection, Sequence

from edgenmt.runtime.text.tokenizer import Vocabulary
from edgenmt.runtime.text.words import UNSPACED

# Shorter runs are mostly articles and prepositions, which rightly have no word of their own. Chosen on dev sets.
_FEWEST_OMITTED_WORDS = 2
_FEWEST_OMITTED_LETTERS = 10


def has_omission(vocabulary: Vocabulary, source: list[str], attended: Collection[int]) -> bool:
    """Tell whether a translation passed over a run of source words that is long enough to carry meaning.

    `attended` has the source position with the highest attention for each target token.
    """
    # Most sentences have no stretch of uncovered tokens that is long enough, which is quick to see.
    characters = 0
    for position, token in enumerate(source):
        characters = 0 if position in attended else characters + len(token)
        if characters >= _FEWEST_OMITTED_LETTERS:
            return any(
                len(run) >= _FEWEST_OMITTED_WORDS and sum(map(str.isalpha, "".join(run))) >= _FEWEST_OMITTED_LETTERS
                for run in uncovered_runs(vocabulary.surfaces(source), attended)
            )
    return False


def uncovered_runs(surfaces: Sequence[str], attended: Collection[int]) -> list[list[str]]:
    """Return each run of source words of which no token was attended to. `surfaces` is the text of each token."""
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
