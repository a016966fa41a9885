"""A translation as words, each with what it attended to."""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from edgenmt.runtime.arrays import Floats
from edgenmt.runtime.text.protect.layout import Kept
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
