"""The one form in which a model sees text."""

import html
import re
import unicodedata
from array import array
from collections.abc import Sequence
from typing import NamedTuple

from edgenmt.runtime.options import Deadline

# Soft hyphen, zero-width space, word joiner and a stray byte order mark: layout hints that would split a word.
_HINTS = "\u00ad\u200b\u2060\ufeff"
_INVISIBLE = re.compile(f"[{_HINTS}]")
_ODD_SPACE = re.compile("[\x1f\u00a0\u1680\u2000-\u200a\u202f\u205f\u3000]")
_ACCENT = re.compile("[\u0300-\u036f]")
_ENTITY = re.compile(r"&(?:[A-Za-z]{2,31}|#[0-9]{1,7}|#[xX][0-9A-Fa-f]{1,6});")
# Unicode's own bound on a run of marks. Composing takes time in the square of a run's length.
_LONGEST_CLUSTER = 32


def normalize(text: str) -> str:
    """Compose accents and reduce every run of white space to one space.

    NFC, because NFKC changes meaning: it turns 10² into 102.
    """
    if not text.isascii():
        text = unicodedata.normalize("NFC", _INVISIBLE.sub("", text))
    return " ".join(text.split())


def without_accents(text: str) -> str:
    return text if text.isascii() else _ACCENT.sub("", unicodedata.normalize("NFD", text))


class CleanText(NamedTuple):
    """A text with composed accents, plain spaces, no layout hints and no entities for letters; and the way back."""

    typed: str
    text: str
    offsets: Sequence[int]  # in `typed`, of each character of `text` and of its end
    is_html: bool = False

    @classmethod
    def of(cls, typed: str, deadline: Deadline, *, decodes_letters: bool = True) -> "CleanText":
        text = _ODD_SPACE.sub(" ", typed)
        entities = _ENTITY.finditer(text) if decodes_letters else ()
        letters = {match.start(): match for match in entities if _is_letter(html.unescape(match[0]))}
        if not (letters or _INVISIBLE.search(text)) and unicodedata.is_normalized("NFC", text):
            return cls(typed, text, range(len(text) + 1))
        parts, offsets, start = [], array("q"), 0
        while start < len(text):
            deadline.check()
            if start in letters:
                end, part = letters[start].end(), html.unescape(letters[start][0])
            else:
                end = start + 1
                while end < min(len(text), start + _LONGEST_CLUSTER) and _joins_previous(text[end]):
                    end += 1
                part = unicodedata.normalize("NFC", _INVISIBLE.sub("", text[start:end]))
            parts.append(part)
            offsets.extend(min(start + index, end - 1) for index in range(len(part)))
            start = end
        offsets.append(len(text))
        return cls(typed, "".join(parts), offsets)

    def as_typed(self, start: int, end: int) -> str:
        return self.typed[self.offsets[start] : self.offsets[end]]

    def escape(self, text: str) -> str:
        """For what a model or a glossary wrote, which is never markup."""
        return html.escape(text, quote=False) if self.is_html else text


def _joins_previous(character: str) -> bool:
    if character.isascii():
        return False
    is_hangul_tail = "\u1160" <= character <= "\u11ff"
    return is_hangul_tail or character in _HINTS or unicodedata.category(character)[0] == "M"


def _is_letter(text: str) -> bool:
    return len(text) == 1 and text.isalpha()
