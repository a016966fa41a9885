"""Unicode normalisation of the text that a model reads, with a map back to the text as it was typed."""

import html
import io
import re
import unicodedata
from array import array
from bisect import bisect_right
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from edgenmt.runtime.options import Deadline

# Soft hyphen, zero-width space, word joiner and a stray byte order mark, which would all split a word.
_INVISIBLE_CHARACTERS = "\u00ad\u200b\u2060\ufeff"
_INVISIBLE = re.compile(f"[{_INVISIBLE_CHARACTERS}]")
_UNUSUAL_SPACE = re.compile("[\x1f\u00a0\u1680\u2000-\u200a\u202f\u205f\u3000]")
_ACCENT = re.compile("[\u0300-\u036f]")
_ENTITY = re.compile(r"&(?:[A-Za-z]{2,31}|#[0-9]{1,7}|#[xX][0-9A-Fa-f]{1,6});")
# Unicode's own bound on a run of combining marks. Composing takes time in the square of a run's length.
_LONGEST_CLUSTER = 32

Replacement = tuple[int, int, str]  # a start, an end, and the text that takes the place of what lies between them


def normalize(text: str) -> str:
    """Compose accents, remove invisible characters and reduce every run of white space to one space.

    The form is NFC, because NFKC changes meaning: it turns 10² into 102.
    """
    if not text.isascii():
        text = unicodedata.normalize("NFC", _INVISIBLE.sub("", text))
    return " ".join(text.split())


def without_accents(text: str) -> str:
    """Remove the accents from a text's letters, so that "niño" becomes "nino"."""
    return text if text.isascii() else _ACCENT.sub("", unicodedata.normalize("NFD", text))


@dataclass(frozen=True)
class OffsetMap:
    """Converts an offset in an edited text to the offset in the original, by where each part starts in both."""

    edited: Sequence[int]
    original: Sequence[int]

    def __call__(self, offset: int) -> int:
        edited, original = self.edited, self.original
        part = bisect_right(edited, offset) - 1
        inside = offset - edited[part]
        if inside and edited[part + 1] - edited[part] != original[part + 1] - original[part]:
            return original[part]  # a replacement of another length cannot be divided
        return original[part] + inside

    def inverse(self) -> "OffsetMap":
        """Return the map from offsets in the original text to offsets in the edited one."""
        return OffsetMap(self.original, self.edited)


def replace_all(text: str, replacements: Iterable[Replacement], deadline: Deadline) -> tuple[str, OffsetMap]:
    """Apply replacements, given in order, and return the edited text with a map back to the original's offsets."""
    output = io.StringIO()
    edited, original = array("I", [0]), array("I", [0])  # far smaller than lists
    for start, end, new in deadline.watch(replacements):
        if start > original[-1]:
            edited.append(edited[-1] + output.write(text[original[-1] : start]))
            original.append(start)
        edited.append(edited[-1] + output.write(new))
        original.append(end)
    edited.append(edited[-1] + output.write(text[original[-1] :]))
    original.append(len(text))
    return output.getvalue(), OffsetMap(edited, original)


class CleanText(NamedTuple):
    """A text as it was typed, its normalised form, and the conversion of offsets from the second to the first."""

    typed: str
    text: str
    typed_offset: Callable[[int], int] = int  # by default, the same offset
    is_html: bool = False

    def as_typed(self, start: int, end: int) -> str:
        """Return the typed text that a slice of the normalised text came from."""
        return self.typed[self.typed_offset(start) : self.typed_offset(end)]

    def escape(self, text: str) -> str:
        """Escape text that the model or a glossary wrote, if it goes into HTML, so that it cannot become markup."""
        return html.escape(text, quote=False) if self.is_html else text


def clean_text(typed: str, deadline: Deadline, *, decode_entities: bool = True) -> CleanText:
    """Normalise a text but keep its layout: compose accents, make spaces plain and remove invisible characters.

    With `decode_entities`, an entity for a letter, such as `&ntilde;`, becomes that letter.
    """
    text = "".join(_UNUSUAL_SPACE.sub(" ", chunk) for chunk in deadline.chunks(typed))
    has_entities = decode_entities and any(map(_entity_letter, deadline.watch(_ENTITY.finditer(text))))
    if not has_entities and not _INVISIBLE.search(text) and unicodedata.is_normalized("NFC", text):
        return CleanText(typed, text)
    return CleanText(typed, *replace_all(text, _normalized_clusters(text, has_entities, deadline), deadline))


def _normalized_clusters(text: str, has_entities: bool, deadline: Deadline) -> Iterator[Replacement]:
    """Yield a replacement for each letter entity, and each character with its combining marks, that is not in NFC."""
    end = 0
    while (start := end) < len(text):
        deadline.check()
        if has_entities and (entity := _ENTITY.match(text, start)) and (letter := _entity_letter(entity)):
            yield start, (end := entity.end()), letter
            continue
        end += 1
        while end < min(len(text), start + _LONGEST_CLUSTER) and _joins_previous(text[end]):
            end += 1
        composed = unicodedata.normalize("NFC", _INVISIBLE.sub("", text[start:end]))
        if composed == text[start:end]:
            continue
        if len(composed) > 1 and end - start > 1:  # marks that are left over may become a span of their own
            yield start, start + 1, composed[0]
            yield start + 1, end, composed[1:]
        else:
            yield start, end, composed


def _joins_previous(character: str) -> bool:
    """Tell whether a character belongs to the one before: a combining mark, a Hangul vowel or final, or invisible."""
    if character.isascii():
        return False
    is_hangul_tail = "\u1160" <= character <= "\u11ff"
    return is_hangul_tail or character in _INVISIBLE_CHARACTERS or unicodedata.category(character)[0] == "M"


def _entity_letter(entity: re.Match[str]) -> str:
    """Return the letter that an HTML entity stands for, or an empty string if it is anything else."""
    text = html.unescape(entity[0])
    return text if len(text) == 1 and text.isalpha() else ""
