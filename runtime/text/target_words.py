"""A translation as words, each with what it attended to."""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from edgenmt.runtime.arrays import Floats
from edgenmt.runtime.text.layout import Kept
from edgenmt.runtime.text.reserved import PLACEHOLDERS
from edgenmt.runtime.text.words import UNSPACED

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
            words.append(Word(match[0], spaced, attention[owners[start] : owners[end - 1] + 1].mean(axis=0)))
    # A word with no source of its own, such as "I" for "quiero", looks at the closing mark. It goes with the next.
    for after, word in pairwise(reversed(words)) if ends_in_punctuation else ():
        if not (word.is_punctuation or after.is_punctuation):
            idle, word.attention[-1] = word.attention[-1], 0
            word.attention += idle * after.attention
    return words


def best_cut(words: Sequence[Word], token: int, low: int, high: int) -> int:
    """The place from `low` to `high` that best parts what came from before this source token from the rest."""
    leanings = [0.5 - float(word.attention[token:].sum()) for word in words[low:high]]
    cut = low + int(np.cumsum([0, *leanings]).argmax())
    # Closing punctuation attends to almost anything, and stays last unless the token was.
    if cut > low and words[cut - 1].is_punctuation and cut == len(words) and token < len(words[0].attention):
        return cut - 1
    return cut
