"""What every format's reader returns: edits to the document, each written from the translations of its passages."""

import re
import unicodedata
from bisect import bisect_left
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from edgenmt.runtime.documents.excerpt import BREAK, CLOSE, CODE, OPEN, ORDERED_WORD, TAG, WORD, Excerpt
from edgenmt.runtime.options import TextFormat
from edgenmt.runtime.results import Segment, Translation, TranslationWarning
from edgenmt.runtime.text.normalize import replace_all

# The pipeline's rules for plain text read these as a placeholder, a positional one, tags and a line end.
_STAND_INS = {
    WORD: "{{{}}}",
    ORDERED_WORD: "{{:{}}}",
    OPEN: "<span {}>",
    CLOSE: "</span {}>",
    TAG: "<span {}/>",
    BREAK: "\n",
}
_STAND_IN = re.compile(rf"((?:\{{:?|</?span ){CODE.pattern}\d+(?:\}}|/?>))")
_CONTROL = re.compile("[\0-\x1f\x7f-\x9f\u2028\u2029\ufffe\uffff]")


class Languages(NamedTuple):
    """The codes of the languages that the model translates from and into."""

    source: str
    target: str


class Part(NamedTuple):
    """A run of a passage's translation, ready for the document."""

    written: str
    code: str = ""  # the kind of inline code, if it is one


class Edit(NamedTuple):
    """A stretch of a document to replace. `write` gives the new text, once the passages are translated."""

    start: int
    end: int
    write: Callable[[], str]
    passages: Sequence["Passage"] = ()

    @classmethod
    def constant(cls, start: int, end: int, text: str) -> "Edit":
        return cls(start, end, lambda: text)


def apply_edits(typed: str, start: int, end: int, edits: Iterable[Edit]) -> str:
    """Return a stretch of text with the edits, which are in order and lie within it."""
    parts = []
    for edit in edits:
        parts += [typed[start : edit.start], edit.write()]
        start = edit.end
    return "".join(parts) + typed[start:end]


class Passage:
    """One text for the pipeline, such as a paragraph, a cue or a message, with stand-ins for its inline codes.

    Only the sentences that the model changed are written anew. The codes, and all that lies between the sentences,
    are copied as typed.
    """

    format: TextFormat = "text"

    def __init__(self, source: Excerpt, escape: Callable[[str], str] = str, inner: Sequence[Edit] = ()) -> None:
        """`escape` makes text safe for the format. `inner` are edits inside the codes, with offsets as typed."""
        self.source = source
        self.escape = escape
        self.segments: list[Segment] = []  # with offsets into the document
        self.warnings: list[TranslationWarning] = []
        self._inner = inner
        self._inner_starts = [edit.start for edit in inner]
        self._kinds = {match.start(): match[0] for match in source.deadline.watch(CODE.finditer(source.text))}
        self._partners = self._pair_codes()
        stand_ins = {at: _STAND_INS[kind].format(f"{kind}{at}") for at, kind in self._kinds.items()}
        self._positions = {stand_in: at for at, stand_in in stand_ins.items()}
        replacements = ((at, at + 1, stand_in) for at, stand_in in stand_ins.items())
        self.text, self._source_offset = replace_all(source.text, replacements, source.deadline)
        self._changes: list[
            tuple[int, int, list[str]]
        ] = []  # a sentence's offsets, and its text and stand-ins by turns

    @property
    def with_inner(self) -> list["Passage"]:
        """This passage, and those inside its codes."""
        return [self, *(passage for edit in self._inner for passage in edit.passages)]

    @property
    def is_changed(self) -> bool:
        return bool(self._changes) or any(passage.is_changed for passage in self.with_inner[1:])

    def as_edit(self, write: Callable[[], str] | None = None) -> Edit:
        """Return the edit that puts the translation, or what `write` makes of it, in the place of the source."""
        start, end = self.source.typed_offset(0), self.source.typed_offset(len(self.source.text))
        chosen = write or self.write
        return Edit(start, end, lambda: chosen() if self.is_changed else self.source.typed[start:end], self.with_inner)

    def accept(self, result: Translation) -> None:
        """Take the pipeline's translation of `text`."""
        self.segments = [self._in_document(segment) for segment in result.segments]
        self.warnings += [
            each
            if each.start is None or each.end is None
            else replace(each, start=self._document_offset(each.start), end=self._document_offset(each.end))
            for each in result.warnings
        ]
        self._keep_changes(result)

    def parts(self) -> Iterator[Part]:
        """Yield the translation's text and codes, in order."""
        position = 0
        for start, end, pieces in self._changes:
            yield from self._typed_parts(position, start)
            for index, piece in enumerate(pieces):
                if index % 2:
                    yield from self._typed_parts(self._positions[piece], self._positions[piece] + 1)
                elif piece:
                    yield Part(self.escape(piece))
            position = end
        yield from self._typed_parts(position, len(self.source.text))

    def write(self) -> str:
        return "".join(part.written for part in self.parts())

    def warn(self, code: str, message: str, segment: int = 0) -> None:
        self.warnings.append(TranslationWarning(code=code, message=message, segment=segment))

    def give_up(self) -> str:
        """Return the passage as typed, with a warning, when its format cannot hold the translation."""
        for index in range(len(self.segments)):
            self._leave_untranslated(index)
        return self.source.as_typed(0, len(self.source.text))

    def revise(self, start: int, end: int, translation: str, segment: Segment) -> str:
        """Adjust the translation of the sentence at these offsets of the source. Subclasses may."""
        return translation

    def _keep_changes(self, result: Translation) -> None:
        for index, segment in enumerate(self.source.deadline.watch(result.segments)):
            sentence = self.text[segment.start : segment.end]
            translation = segment.hypotheses[0].text
            if translation in ("", sentence):
                continue
            start, end = self._source_offset(segment.start), self._source_offset(segment.end)
            own_controls = set(_CONTROL.findall(sentence))
            translation = translation.translate(
                {ord(c): " " for c in _CONTROL.findall(translation) if c not in own_controls}
            )
            # Chinese and Japanese put no space between sentences, but other target scripts need one.
            is_touched = index + 1 < len(result.segments) and result.segments[index + 1].start == segment.end
            if is_touched and unicodedata.east_asian_width(translation[-1]) not in ("W", "F"):
                translation += " "
            pieces = _STAND_IN.split(self.revise(start, end, translation, segment))
            if self._keeps_codes(start, end, pieces):
                self._changes.append((start, end, pieces))
            else:
                self._leave_untranslated(index)

    def _leave_untranslated(self, index: int) -> None:
        self.segments[index] = replace(self.segments[index], confidence=0.0)
        message = f"the translation of sentence {index + 1} would break its markup, so it is left untranslated"
        self.warn("untranslated", message, index)

    def _pair_codes(self) -> dict[int, int]:
        """Return the position of the opening code for each closing one. A code with no partner becomes a tag."""
        partners = {}
        unclosed = []
        for position, kind in self._kinds.items():
            if kind == OPEN:
                unclosed.append(position)
            elif kind == CLOSE and unclosed:
                partners[position] = unclosed.pop()
            elif kind == CLOSE:
                self._kinds[position] = TAG
        self._kinds.update(dict.fromkeys(unclosed, TAG))
        return partners

    def _keeps_codes(self, start: int, end: int, pieces: list[str]) -> bool:
        """Tell whether a sentence's translation has each of its codes once, nested and ordered as they must be."""
        expected = [match.start() for match in CODE.finditer(self.source.text, start, end)]
        written = [self._positions.get(stand_in, -1) for stand_in in pieces[1::2]]
        if sorted(written) != expected or any(map(CODE.search, pieces[::2])):
            return False
        ordered = [position for position in written if self._kinds[position] == ORDERED_WORD]
        return ordered == sorted(ordered) and self._unmatched(written) == self._unmatched(expected)

    def _unmatched(self, positions: Iterable[int]) -> list[int]:
        """Return the opening and closing codes that are left when well-nested pairs are taken out."""
        stack: list[int] = []
        for position in positions:
            if stack and self._partners.get(position) == stack[-1]:
                stack.pop()
            elif self._kinds[position] in (OPEN, CLOSE):
                stack.append(position)
        return stack

    def _typed_parts(self, start: int, end: int) -> Iterator[Part]:
        source = self.source
        for match in source.deadline.watch(CODE.finditer(source.text, start, end)):
            if match.start() > start:
                yield Part(source.as_typed(start, match.start()))
            first, last = map(source.typed_offset, match.span())
            inner = self._inner[bisect_left(self._inner_starts, first) : bisect_left(self._inner_starts, last)]
            yield Part(apply_edits(source.typed, first, last, inner), match[0])
            start = match.end()
        if end > start:
            yield Part(source.as_typed(start, end))

    def _document_offset(self, offset: int) -> int:
        return self.source.document_offset(self._source_offset(offset))

    def _in_document(self, segment: Segment) -> Segment:
        """Give a segment the document's offsets, and the codes as typed in the place of their stand-ins."""
        if self._kinds:
            hypotheses = [replace(each, text=self._with_codes(each.text)) for each in segment.hypotheses]
            segment = replace(segment, hypotheses=hypotheses, protected=tuple(map(self._with_codes, segment.protected)))
        return replace(segment, start=self._document_offset(segment.start), end=self._document_offset(segment.end))

    def _with_codes(self, text: str) -> str:
        def as_typed(stand_in: re.Match[str]) -> str:
            position = self._positions.get(stand_in[0])
            return "" if position is None else self.source.as_typed(position, position + 1)

        return _STAND_IN.sub(as_typed, text)
