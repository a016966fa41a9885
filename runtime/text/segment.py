"""Turns a text into the pieces that go to the model. Whatever lies between them is kept as typed."""

import logging
import re
import unicodedata
from bisect import bisect_left
from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

import sentencex

from edgenmt.runtime.bundle.model_info import ModelInfo
from edgenmt.runtime.documents.html import clean_html, pin_split_elements
from edgenmt.runtime.options import Deadline
from edgenmt.runtime.text.characters import Repertoire
from edgenmt.runtime.text.glossary import Glossary
from edgenmt.runtime.text.normalize import CleanText
from edgenmt.runtime.text.protect.detect import Protector
from edgenmt.runtime.text.protect.mask import Lifter, with_terms
from edgenmt.runtime.text.protect.patterns import Misreadings
from edgenmt.runtime.text.protect.spans import LINE_ENDS, Layout, Span
from edgenmt.runtime.text.reserved import PLACEHOLDERS
from edgenmt.runtime.text.tokenizer import Sentence, Tokenizer
from edgenmt.runtime.text.truecase import Casing
from edgenmt.runtime.text.words import UNSPACED, is_spaced_letter

logger = logging.getLogger(__name__)

_LINE = re.compile(f"[^{LINE_ENDS}]+")
_LIST_MARKER = re.compile(r" *\d{1,3}[.)] +")
# A line with none of these before its end is one sentence, and skips the splitter.
_POSSIBLE_STOP = re.compile(r"[^\w\s,¿¡'-]")
_BREAKS = re.compile(r"[;:]\s|[；：]"), re.compile(r",\s|[，、]"), re.compile(r"\s")
_SPLITTER_CHARACTERS = 4000  # at once, which keeps its time linear


def find_sentences(text: str, language: str) -> Iterator[tuple[int, int]]:
    """The text's spaces must be plain ones, since sentencex 1.0 panics at some others."""
    for line in _LINE.finditer(text):
        start, end = line.span()
        if marker := _LIST_MARKER.match(text, start, end):
            start = marker.end()
        if _POSSIBLE_STOP.search(text[start:end].rstrip(".!? ")):
            for cut in _cuts(text, start, end, language):
                yield start, cut
                start = cut
        yield start, end


def middle_break(text: str, start: int, end: int) -> int:
    """The clause boundary nearest the middle, else the space, else the middle itself."""
    middle, margin = (start + end) // 2, (end - start) // 4
    for pattern in _BREAKS:
        if cuts := [match.end() for match in pattern.finditer(text, start + margin, end - margin - 1)]:
            return min(cuts, key=lambda cut: abs(cut - middle))
    return middle


def _cuts(text: str, start: int, end: int, language: str) -> Iterator[int]:
    """The splitter only proposes them, so no character can be lost to it."""
    while True:
        position, stop = start, min(end, start + _SPLITTER_CHARACTERS)
        for sentence in _split(language, text[start:stop])[:-1]:
            if sentence and (found := text.find(sentence, position, stop)) >= 0:
                position = found + len(sentence)
                yield position
        if stop == end:
            return
        start = max(position, start + _SPLITTER_CHARACTERS // 2)


def _split(language: str, line: str) -> list[str]:
    try:
        sentences: list[str] = sentencex.segment(language, line)
    except BaseException as error:  # a panic in its Rust is no Exception, and has no class to import
        if type(error).__name__ != "PanicException":
            raise
        logger.warning(f"the sentence splitter failed on a line of {len(line):,} characters, so it goes in undivided")
        return [line]
    return sentences


# Time and memory grow with the square of the length, and models are trained on far shorter sentences.
MAX_SOURCE_TOKENS = 200
_MAX_SPANS = 64
_LONGEST_LABEL = 3  # words
_CLAUSE_MARKS = {",": ",", ";": ";", ":": ":", "，": ",", "、": ",", "；": ";", "：": ":"}


class Document(NamedTuple):
    clean: CleanText
    spans: Sequence[Span]
    starts: Sequence[int]  # of the spans
    masked: str  # with each span as one plain word, or as spaces
    is_plain: bool
    max_tokens: int
    deadline: Deadline


class Piece(NamedTuple):
    """A sentence, or a part of one. Its offsets are into the clean text."""

    document: Document
    start: int
    end: int
    text: str  # as the model reads it
    sentence: Sentence
    layout: Layout | None  # None if the model's text needs nothing done to it
    fixed: str | None = None  # its translation, if it has no word for the model

    @property
    def has_placeholders(self) -> bool:
        return bool(self.layout and self.layout.kept)

    @property
    def pauses(self) -> list[int]:
        """Where an emoji stands between two clauses' worth of words. People use one in place of a comma."""
        clean, spans, starts, masked = self.document[:4]
        return [
            span.end
            for span in spans[bisect_left(starts, self.start) : bisect_left(starts, self.end)]
            if span.kind == "mark"
            and unicodedata.category(clean.text[span.start]) == "So"
            and min(len(masked[self.start : span.start].split()), len(masked[span.end : self.end].split())) > 2
        ]

    @property
    def is_label(self) -> bool:
        """A few words with no closing mark."""
        is_open = self.text[-1:].isalpha() and not UNSPACED.match(self.text[-1])
        return is_open and self.text.count(" ") < _LONGEST_LABEL


class Segmenter:
    def __init__(
        self, info: ModelInfo, tokenizer: Tokenizer, source_tokens: Collection[str], glossary: Glossary | None
    ) -> None:
        self._language, self._vocabulary = info.source_language, tokenizer.source
        repertoire = Repertoire(tokenizer, source_tokens)
        self._casing = casing = Casing(tokenizer.source, source_tokens if tokenizer.speller else None)
        self._protector = Protector(repertoire, casing, glossary)
        misreadings = Misreadings(info.source_language, info.target_language)
        self._lifter = Lifter(tokenizer.source, repertoire.plain_kin, casing, misreadings)

    def pieces(self, text: str, is_html: bool, max_tokens: int, deadline: Deadline) -> Iterator[Piece]:
        max_tokens = min(max_tokens, MAX_SOURCE_TOKENS)
        if not is_html and self._protector.is_plain(text):
            document = Document(CleanText(text, text, range(len(text) + 1)), (), (), text, True, max_tokens, deadline)
        else:
            clean = clean_html(text, deadline) if is_html else CleanText.of(text, deadline)
            spans = self._protector.find(clean.text, deadline)
            if is_html:
                pin_split_elements(clean.text, spans)
            starts = [span.start for span in spans]
            document = Document(clean, spans, starts, _masked(clean.text, spans), False, max_tokens, deadline)
        for start, end in find_sentences(document.masked, self._language):
            yield from self._fit(document, start, end, False, False)

    def halves(self, piece: Piece) -> list[Piece]:
        """Or only the piece, if it has no place to divide."""
        layout, document = piece.layout or Layout(), piece.document
        start, end = _trim(document.masked, piece.start, piece.end)
        pause = min(piece.pauses, key=lambda offset: abs(2 * offset - start - end), default=None)
        if pause is None and document.masked[middle_break(document.masked, start, end) - 1] not in " ，、；：":
            return [piece]
        return list(self._divide(document, start, end, layout.is_continued, layout.ending is not None, pause))

    def as_sentence(self, piece: Piece) -> Piece:
        """With a capital and a full stop, if that leaves its spans in their places."""
        text = f"{piece.text[0].upper()}{piece.text[1:]}."
        sentence, layout = self._vocabulary.encode(text), piece.layout
        if (layout and (layout.kept or layout.marks)) or len(sentence.ids) > piece.document.max_tokens:
            return piece
        return piece._replace(text=text, sentence=sentence)

    def _fit(self, document: Document, start: int, end: int, continued: bool, continues: bool) -> Iterator[Piece]:
        """Trim a stretch, and halve it until each part is short enough and has few enough spans."""
        start, end = _trim(document.masked, start, end)
        if start == end:
            return
        document.deadline.check()
        layout = None
        if document.is_plain and not (continued or continues):
            text, wide = " ".join(document.masked[start:end].split()), (start, end)
            if text.islower():
                text = self._casing.respell(text)
        else:
            first, last = bisect_left(document.starts, start), bisect_left(document.starts, end)
            words = [span for span in document.spans[first:last] if span.is_word]
            is_long = len(document.masked[start:end].split()) > document.max_tokens
            if is_long or last - first > _MAX_SPANS or len(words) > len(PLACEHOLDERS):
                yield from self._divide(document, start, end, continued, continues)
                return
            spans = _with_partners(document, first, last, start, end)
            wide = (min(start, spans[0].start), max(end, spans[-1].end)) if spans else (start, end)
            text, layout = self._lifter.lift(document.clean, *wide, spans, words, not continued)
            layout.is_continued, layout.starts_midway = continued, continued and text[:1].islower()
            # A part of a sentence translates better in the guise of a whole one.
            if layout.starts_midway:
                text = text[0].upper() + text[1:]
            if continues:
                layout.ending = _CLAUSE_MARKS.get(text[-1:], "")
                if text[-1:] in ",;:" or is_spaced_letter(text[-1]):
                    text, layout.ends_in_punctuation = f"{text.rstrip(',;:')}.", True
        if not any(map(str.isalpha, text)):
            if layout and (layout.misreadable or any(span.translation for span in words)):
                yield Piece(document, *wide, text, Sentence([], []), layout, with_terms(document.clean, *wide, words))
            return
        sentence = self._vocabulary.encode(text)
        if len(sentence.ids) <= document.max_tokens or end - start == 1:
            yield Piece(document, *wide, text, sentence, layout and self._lifter.locate(layout, sentence))
        else:
            yield from self._divide(document, start, end, continued, continues)

    def _divide(
        self, document: Document, start: int, end: int, continued: bool, continues: bool, cut: int | None = None
    ) -> Iterator[Piece]:
        cut = cut or middle_break(document.masked, start, end)
        if (index := bisect_left(document.starts, cut)) and (span := document.spans[index - 1]).end > cut:
            cut = span.start if span.start > start else span.end
        yield from self._fit(document, start, cut, continued, True)
        yield from self._fit(document, cut, end, True, continues)


def _masked(text: str, spans: Sequence[Span]) -> str:
    """As the splitter should see it. Symbols are spaces, so those at a sentence's edge stay outside it."""
    parts, position = [], 0
    for span in spans:
        size = span.end - span.start
        if span.kind in ("code", "foreign", "term"):
            filler = "x".rjust(size, "X")
        else:
            filler = {"number": "0", "break": "\n"}.get(span.kind, " ") * size
        parts += [text[position : span.start], filler]
        position = span.end
    return "".join(parts) + text[position:]


def _trim(masked: str, start: int, end: int) -> tuple[int, int]:
    stretch = masked[start:end].lstrip()
    return end - len(stretch), end - len(stretch) + len(stretch.rstrip())


def _with_partners(document: Document, first: int, last: int, start: int, end: int) -> Sequence[Span]:
    """A stretch's spans, and those just outside it as far as they open or close one inside."""
    spans, edges = document.spans, []
    for edge, step in ((first, -1), (last - 1, 1)):
        for index in range(edge + step, edge + step * _MAX_SPANS, step) if first < last else ():
            if not 0 <= index < len(spans):
                break
            span = spans[index]
            if document.masked[slice(span.start, start) if step < 0 else slice(end, span.end)].strip(" "):
                break
            if span.partner and start <= span.partner.start < end:
                edge = index
        edges.append(edge)
    return spans[edges[0] : edges[1] + 1]
