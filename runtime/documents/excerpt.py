"""A stretch of a document, decoded step by step, that remembers how and where each character was typed."""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace

from edgenmt.runtime.errors import InputError
from edgenmt.runtime.options import Deadline
from edgenmt.runtime.text.normalize import Replacement, replace_all

# Inline codes: in an excerpt's text, one Unicode noncharacter takes the place of each piece of markup.
WORD = "\ufde0"  # reads as a word of its sentence, like a code span or an image
ORDERED_WORD = "\ufde1"  # a word that must keep its order among its kind, like %s
OPEN, CLOSE = "\ufde2", "\ufde3"  # the two ends of a link or of emphasis, which follow the words between them
TAG = "\ufde4"  # unseen, like a change of colour
BREAK = "\ufde5"  # ends a sentence
CODE = re.compile(f"[{WORD}-{BREAK}]")

LINE_END = re.compile(r"\r{0,2}\n|\r")  # a second conversion to Windows line ends doubles the CR


class MalformedError(InputError):
    """A document breaks the rules of its format. The message starts with the line, to follow the document's name."""

    @classmethod
    def at(cls, document: str, offset: int, fault: str) -> "MalformedError":
        return cls(f"line {LineCounter(document).line_of(offset):,}, {fault}")


class LineCounter:
    """Converts offsets into line numbers. Each call costs only the distance from the offset before."""

    def __init__(self, document: str) -> None:
        self._document = document
        self._line_end = "\n" if "\n" in document else "\r"
        self._offset = 0
        self._line = 1

    def line_of(self, offset: int) -> int:
        self._line += self._document.count(self._line_end, self._offset, offset)
        self._line -= self._document.count(self._line_end, offset, self._offset)
        self._offset = offset
        return self._line


def line_end_of(document: str) -> str:
    """Return the line end that a document uses, for the lines that are added to it."""
    return first[0] if (first := LINE_END.search(document)) else "\n"


@dataclass(frozen=True, slots=True)
class Excerpt:
    """Decoded text, with the map to its typed form and from there to the document."""

    text: str
    typed: str  # the whole document, until `as_new_original`
    deadline: Deadline
    typed_offset: Callable[[int], int] = int  # from `text` to `typed`
    typed_to_document: Callable[[int], int] = int

    @classmethod
    def of(cls, document: str, deadline: Deadline) -> "Excerpt":
        return cls(document, document, deadline)

    def slice(self, start: int, end: int) -> "Excerpt":
        convert = self.typed_offset
        return replace(self, text=self.text[start:end], typed_offset=lambda offset: convert(start + offset))

    def edit(self, replacements: Iterable[Replacement]) -> "Excerpt":
        """Decode further. The replacements are in order, and their offsets are into `text`."""
        text, offsets = replace_all(self.text, replacements, self.deadline)
        if len(offsets.edited) == 2:  # there were none
            return self
        convert = self.typed_offset
        return replace(self, text=text, typed_offset=lambda offset: convert(offsets(offset)))

    def substitute(self, pattern: re.Pattern[str], decode: Callable[[re.Match[str]], str]) -> "Excerpt":
        """Decode each match of a pattern."""
        return self.edit((*match.span(), decode(match)) for match in pattern.finditer(self.text))

    def as_new_original(self) -> "Excerpt":
        """Take the text so far as the typed form, for a translation that is written elsewhere than its source."""
        return Excerpt(self.text, self.text, self.deadline, int, self.document_offset)

    def as_typed(self, start: int, end: int) -> str:
        return self.typed[self.typed_offset(start) : self.typed_offset(end)]

    def document_offset(self, offset: int) -> int:
        return self.typed_to_document(self.typed_offset(offset))
