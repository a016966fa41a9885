"""The one form in which a model sees text."""

import re
import unicodedata
from collections.abc import Sequence
from typing import NamedTuple

# Soft hyphen, zero-width space, word joiner and a stray byte order mark: layout hints that would split a word.
_HINTS = "\u00ad\u200b\u2060\ufeff"
_INVISIBLE = re.compile(f"[{_HINTS}]")
_ODD_SPACE = re.compile("[\x1f\u00a0\u1680\u2000-\u200a\u202f\u205f\u3000]")
# Unicode's own bound on a run of marks. Composing takes time in the square of a run's length.
_LONGEST_CLUSTER = 32


def normalize(text: str) -> str:
    """Compose accents and reduce every run of white space to one space.

    NFC, because NFKC changes meaning: it turns 10² into 102.
    """
    if not text.isascii():
        text = unicodedata.normalize("NFC", _INVISIBLE.sub("", text))
    return " ".join(text.split())


class CleanText(NamedTuple):
    """A text with composed accents, plain spaces and no layout hints, and the way back to what was typed."""

    typed: str
    text: str
    offsets: Sequence[int]  # in `typed`, of each character of `text` and of its end

    @classmethod
    def of(cls, typed: str) -> "CleanText":
        text = _ODD_SPACE.sub(" ", typed)
        if not _INVISIBLE.search(text) and unicodedata.is_normalized("NFC", text):
            return cls(typed, text, range(len(text) + 1))
        parts, offsets, start = [], [], 0
        for end in range(1, len(text) + 1):
            if end == len(text) or end - start == _LONGEST_CLUSTER or not _joins_previous(text[end]):
                parts.append(unicodedata.normalize("NFC", _INVISIBLE.sub("", text[start:end])))
                offsets += [min(start + index, end - 1) for index in range(len(parts[-1]))]
                start = end
        return cls(typed, "".join(parts), [*offsets, len(text)])

    def as_typed(self, start: int, end: int) -> str:
        return self.typed[self.offsets[start] : self.offsets[end]]


def _joins_previous(character: str) -> bool:
    if character.isascii():
        return False
    is_hangul_tail = "\u1160" <= character <= "\u11ff"
    return is_hangul_tail or character in _HINTS or unicodedata.category(character)[0] == "M"
