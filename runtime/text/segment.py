"""Splits a text into sentences, and long sentences into parts, and masks and tokenises each for the model.

Whatever lies between the segments, such as spacing and list markers, is copied to the translation as typed.
"""

import logging
import re
import unicodedata
from bisect import bisect_left
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from itertools import islice
from typing import NamedTuple

import sentencex

from edgenmt.runtime.bundle.known_words import KnownWords
from edgenmt.runtime.bundle.model_info import ModelInfo
from edgenmt.runtime.bundle.shortlist import Shortlist
from edgenmt.runtime.documents.html import clean_html, pin_split_elements
from edgenmt.runtime.options import Deadline
from edgenmt.runtime.text.characters import CharacterClasses
from edgenmt.runtime.text.glossary import Glossary
from edgenmt.runtime.text.lexicon import Language, Lexicon
from edgenmt.runtime.text.memory import TranslationMemory
from edgenmt.runtime.text.normalize import CleanText, clean_text
from edgenmt.runtime.text.prefix import Prefix
from edgenmt.runtime.text.protect.detect import SpanDetector
from edgenmt.runtime.text.protect.mask import Masker, replace_terms
from edgenmt.runtime.text.protect.patterns import AmbiguousNumbers
from edgenmt.runtime.text.protect.punctuation import find_marks, heading_end, keeps_marks, kind_of, without_outer_marks
from edgenmt.runtime.text.protect.spans import LINE_ENDS, Masking, Placeholder, Span
from edgenmt.runtime.text.reserved import PLACEHOLDERS
from edgenmt.runtime.text.tokenizer import NO_TOKENS, Sentence, Tokenizer
from edgenmt.runtime.text.truecase import Truecaser
from edgenmt.runtime.text.words import UNSPACED, is_spaced_letter

logger = logging.getLogger(__name__)

# Time and memory grow with the square of the length, and models are trained on far shorter sentences.
MAX_SOURCE_TOKENS = 200
_MAX_SPANS = 64  # in one segment
_LONGEST_TOKEN = 64  # characters; a longer word is a protected span
_LONGEST_LABEL = 3  # words
_FOREIGN_RATIO = 2  # a sentence is in another script if that has this many times the letters of the model's own
_CLAUSE_MARKS = {",": ",", ";": ";", ":": ":", "，": ",", "、": ",", "；": ";", "：": ":"}
_CLAUSE_BREAKS = re.compile(r"[;:]\s|[；：]"), re.compile(r",\s|[，、]"), re.compile(r"\s")  # the strongest first
_HTML_SYNTAX = re.compile("[<&\n]")
_ANY_LETTER = re.compile(r"[^\W\d_]")
_LINE = re.compile(f"[^{LINE_ENDS}]+")
_LEADING_COMMA = re.compile(r"[,;] +(?=\S)")
_LIST_MARKER = re.compile(r" *\d{1,3}[.)] +")
# A line with none of these before its end is one sentence, and skips the splitter.
_POSSIBLE_STOP = re.compile(r"[^\w\s,¿¡'-]")
_WINDOW = 4000  # characters that are searched for boundaries at once, which keeps the time linear


class ScannedText(NamedTuple):
    """One input text after normalisation and span detection, with the limits of the call that translates it."""

    clean: CleanText
    spans: Sequence[Span]
    span_starts: Sequence[int]
    blanked: str  # the clean text, with each span overwritten by one plain word or by spaces
    is_plain: bool
    max_tokens: int
    deadline: Deadline

    def span_indexes(self, start: int, end: int) -> range:
        """Return the indexes of the spans that start between two offsets."""
        return range(bisect_left(self.span_starts, start), bisect_left(self.span_starts, end))


class SourceSegment(NamedTuple):
    """A sentence, or a part of a long one, masked and tokenised. Its offsets are into the parent's clean text."""

    parent: ScannedText
    start: int
    end: int
    text: str  # as the model reads it
    sentence: Sentence
    masking: Masking | None  # None if the model's output needs nothing restored
    fixed_translation: str | None = None  # if it has no word for the model
    unknown_words: Sequence[tuple[int, int]] = ()  # the start and end of each
    is_wrong_language: bool = False
    from_memory: bool = False  # `fixed_translation` is an approved one
    prefix: Prefix | None = None

    @property
    def placeholders(self) -> Sequence[Placeholder]:
        return self.masking.placeholders if self.masking else ()

    @property
    def forced_tokens(self) -> Sentence:
        return self.prefix.sentence if self.prefix else NO_TOKENS

    @property
    def needs_attention(self) -> bool:
        """Whether its translation is put together with the help of the attention weights."""
        return bool(self.masking or self.prefix)

    @property
    def needs_reranking(self) -> bool:
        """Whether it has a prefix, placeholders or structural marks, which some hypotheses may keep and others not."""
        return bool(self.prefix or (self.masking and (self.masking.placeholders or self.masking.punctuation)))

    @property
    def emoji_breaks(self) -> list[int]:
        """The offsets after each emoji with three or more words on both sides, where it probably serves as a comma."""
        parent, blanked = self.parent, self.parent.blanked
        return [
            span.end
            for index in parent.span_indexes(self.start, self.end)
            if (span := parent.spans[index]).kind == "mark"
            and unicodedata.category(parent.clean.text[span.start]) == "So"
            and min(len(blanked[self.start : span.start].split()), len(blanked[span.end : self.end].split())) > 2
        ]

    @property
    def is_label(self) -> bool:
        """Whether the segment is at most three words with no closing punctuation, like the label of a button."""
        is_open = self.text[-1:].isalpha() and not UNSPACED.match(self.text[-1])
        return is_open and self.text.count(" ") < _LONGEST_LABEL

    @property
    def takes_no_full_stop(self) -> bool:
        """Whether the segment was typed as a label, whatever the model reads."""
        return self.text.count(" ") < _LONGEST_LABEL and is_spaced_letter(self.parent.blanked[self.end - 1])


class Segmenter:
    """Turns a text into the segments that one model translates."""

    def __init__(
        self,
        info: ModelInfo,
        tokenizer: Tokenizer,
        shortlist: Shortlist | None,
        known: KnownWords | None,
        memory: TranslationMemory | None = None,
    ) -> None:
        source_tokens = shortlist.translations if shortlist else ()
        self._characters = characters = CharacterClasses(tokenizer, source_tokens)
        self._memory = memory
        self._lexicon = Lexicon(known) if known else None
        ambiguous_numbers = AmbiguousNumbers(info.source_language, info.target_language)
        self._language = info.source_language
        self._vocabulary = tokenizer.source
        cased_words = known.words if known else source_tokens
        self._truecaser = Truecaser(tokenizer.source, None if tokenizer.knows_case else cased_words)
        self.detector = SpanDetector(characters, self._truecaser, ambiguous_numbers, None, self._lexicon)
        self._masker = Masker(tokenizer.source, characters.plain_punctuation, ambiguous_numbers)

    def scan(
        self, text: str, is_html: bool, glossary: Glossary | None, max_tokens: int, deadline: Deadline
    ) -> ScannedText:
        """Normalise a text, and find its protected spans."""
        deadline.check()
        max_tokens = min(max_tokens, MAX_SOURCE_TOKENS)
        is_plain = not (is_html and _HTML_SYNTAX.search(text)) and self.detector.is_plain(text)
        if is_plain and not (glossary and glossary.occurs_in(text, deadline)):
            return ScannedText(CleanText(text, text, int, is_html), (), (), text, True, max_tokens, deadline)
        detector = replace(self.detector, glossary=glossary) if glossary else self.detector
        clean = clean_html(text, deadline) if is_html else clean_text(text, deadline)
        spans = detector.find(clean.text, deadline)
        if is_html:
            pin_split_elements(clean.text, deadline.watch(spans))
        blanked = _blank_spans(clean.text, spans, deadline)
        return ScannedText(clean, spans, [span.start for span in spans], blanked, False, max_tokens, deadline)

    def split(self, parent: ScannedText) -> list[SourceSegment]:
        """Return a text's segments in order: its sentences, with any that are too long for the model divided."""
        if self._memory:
            return list(self._split_with_memory(parent))
        sentences = find_sentences(parent.blanked, self._language, parent.deadline)
        segments: list[SourceSegment] = []
        for start, end in sentences:
            segments += self._prepare(parent, start, end, False, False)
        return segments

    def without_memory(self, segment: SourceSegment) -> SourceSegment:
        """Prepare for the model a segment that has an approved translation, if it is one sentence."""
        parts = list(self._prepare(segment.parent, segment.start, segment.end, False, False))
        return parts[0] if [(part.start, part.end) for part in parts] == [(segment.start, segment.end)] else segment

    def undivided(self, parent: ScannedText) -> tuple[Sentence, Masking]:
        """Mask and tokenise a whole text as one sentence. Spans beyond the last placeholder are read as they are."""
        surplus = [span for span in parent.spans if span.is_word][len(PLACEHOLDERS) :]
        spans = [span for span in parent.spans if not surplus or span.start < surplus[0].start]
        text, masking = self._masker.mask(parent.clean, 0, len(parent.blanked), spans, parent.deadline)
        return self._encode(self._recased(text, masking.in_capitals, is_start=True)), masking

    def _split_with_memory(self, parent: ScannedText) -> Iterator[SourceSegment]:
        """Look up the whole text, or else each line, or else each sentence, and prepare what has no entry."""
        whole = _trim(parent.clean.text, 0, len(parent.blanked))
        if approved := self._approved(parent, *whole):
            yield approved
            return
        for line in _LINE.finditer(parent.blanked):
            sentences = list(_sentences_of_line(line, self._language, parent.deadline))
            if len(sentences) > 1 and (approved := self._approved(parent, *_with_edge_spans(parent, *line.span()))):
                yield approved
                continue
            for start, end in sentences:
                extents = dict.fromkeys([_trim(parent.clean.text, start, end), _with_edge_spans(parent, start, end)])
                found = filter(None, (self._approved(parent, *extent) for extent in extents if extent != whole))
                yield from list(islice(found, 1)) or self._prepare(parent, start, end, False, False)

    def _approved(self, parent: ScannedText, start: int, end: int) -> SourceSegment | None:
        """Return a segment for a stretch of text if the memory has an entry for it."""
        assert self._memory
        indexes = parent.span_indexes(start, end)
        if len(indexes) > _MAX_SPANS:
            return None
        spans = parent.spans[indexes.start : indexes.stop]
        if found := self._memory.look_up(parent.clean, start, end, spans, self.detector.find):
            return SourceSegment(parent, start, end, "", NO_TOKENS, None, found, from_memory=True)
        return None

    def _recased(self, text: str, in_capitals: bool, *, is_start: bool) -> str:
        if text.islower() and is_start:
            return self._truecaser.restore_spelling(text)
        return self._truecaser.truecase(text, in_capitals)

    def _encode(self, text: str) -> Sentence:
        return self._vocabulary.encode(self._lexicon.without_title_case(text) if self._lexicon else text)

    def halve(self, segment: SourceSegment) -> list[SourceSegment]:
        """Divide a segment at the emoji, clause boundary or space nearest its middle. With none, it stays whole."""
        parent = segment.parent
        masking = segment.masking or Masking()
        start, end = _trim(parent.blanked, segment.start, segment.end)
        cut = min(segment.emoji_breaks, key=lambda offset: abs(2 * offset - start - end), default=None)
        if cut is None and parent.blanked[_middle_break(parent.blanked, start, end) - 1] not in " ，、；：":
            return [segment]
        return list(self._divide(parent, start, end, masking.is_continuation, masking.ending is not None, cut))

    def split_at_marks(self, segment: SourceSegment, kinds: Collection[str]) -> list[SourceSegment]:
        """Divide a segment at its structural marks of these kinds, which then lie between the parts, as typed."""
        parent = segment.parent
        masking = segment.masking or Masking()
        start, end = _trim(parent.blanked, segment.start, segment.end)
        marks = [
            mark for mark in find_marks(parent.blanked, start, end) if kind_of(parent.blanked[slice(*mark)]) in kinds
        ]
        parts: list[SourceSegment] = []
        position = start
        for stop, following in [*marks, (end, end)] if marks else ():
            first = stop - len(parent.blanked[position:stop].lstrip(" ,;.!?"))
            last = parent.blanked[first:stop].rstrip()[-1:]
            goes_on = masking.ending is not None if stop == end else last.isalnum() or last in _CLAUSE_MARKS
            parts += self._prepare(parent, first, stop, position > start or masking.is_continuation, goes_on)
            position = following
        return parts

    def label_as_sentence(self, segment: SourceSegment) -> SourceSegment:
        """Give a short UI label a capital and a full stop, for a model of an older format, which never saw labels.

        Other segments, and labels with spans, stay as they are.
        """
        if self._lexicon or not segment.is_label or segment.placeholders or (segment.masking and segment.masking.marks):
            return segment
        text = f"{segment.text[0].upper()}{segment.text[1:]}."
        sentence = self._vocabulary.encode(text)
        fits = len(sentence.ids) <= segment.parent.max_tokens
        return segment._replace(text=text, sentence=sentence) if fits else segment

    def _prepare(
        self, parent: ScannedText, start: int, end: int, has_before: bool, has_after: bool
    ) -> Iterator[SourceSegment]:
        """Mask and tokenise a stretch of text, halving it until each part has few enough tokens and spans.

        `has_before` and `has_after` say whether its sentence goes on before and after it.
        """
        parent.deadline.check()
        start, end = _trim(parent.blanked, start, end)
        if not (_ANY_LETTER.search(parent.blanked, start, end) or parent.span_indexes(start, end)):
            return
        if comma := _LEADING_COMMA.match(parent.blanked, start, end):  # it follows a break, and a model would drop it
            start, has_before = comma.end(), True
        # Most sentences of a page or a paragraph are plain, though the whole is not.
        is_plain = parent.is_plain or (
            not parent.span_indexes(start, end) and self.detector.is_plain(parent.blanked[start:end])
        )
        if not is_plain and not _is_too_large(parent, start, end) and keeps_marks(parent.blanked[start:end]):
            if colon := heading_end(parent.blanked, start, end):
                yield from self._prepare(parent, start, colon, has_before, False)
                yield from self._prepare(parent, colon + 1, end, True, has_after)
                return
            if (inner := without_outer_marks(parent.blanked, start, end)) != (start, end):
                yield from self._prepare(parent, *inner, has_before, has_after and inner[1] == end)
                return
        masking = None
        extent = start, end
        spans: Sequence[Span] = ()
        if is_plain and not (has_before or has_after):
            text = " ".join(parent.blanked[start:end].split())
            if text.islower():
                text = self._truecaser.restore_spelling(text)
        elif _is_too_large(parent, start, end):
            yield from self._divide(parent, start, end, has_before, has_after)
            return
        else:
            if spans := _spans_with_partners(parent, start, end):
                extent = min(start, spans[0].start), max(end, spans[-1].end)
            text, masking = self._masker.mask(parent.clean, *extent, spans, parent.deadline)
            if keeps_marks(text):
                marks = find_marks(parent.blanked, start, end)
                masking.punctuation = [(parent.blanked[a:b], parent.clean.as_typed(a, b)) for a, b in marks]
            text = self._recased(text, masking.in_capitals, is_start=not has_before)
            text = _part_as_sentence(text, masking, has_before, has_after)
        language, unknown = self._review(parent.clean.text, *extent, spans, text)
        doubts = unknown, language != "source"
        if language == "target" or not any(map(str.isalpha, text)):
            if any(doubts) or (masking and (masking.has_ambiguous_number or any(span.translation for span in spans))):
                translation = replace_terms(parent.clean, *extent, spans)
                yield SourceSegment(parent, *extent, text, NO_TOKENS, masking, translation, *doubts)
            return
        sentence = self._encode(text)
        if len(sentence.ids) <= parent.max_tokens or end - start == 1:
            masking = masking and self._masker.align(masking, sentence)
            yield SourceSegment(parent, *extent, text, sentence, masking, None, *doubts)
        else:
            yield from self._divide(parent, start, end, has_before, has_after)

    def _review(
        self, text: str, start: int, end: int, spans: Sequence[Span], masked: str
    ) -> tuple[Language, list[tuple[int, int]]]:
        """Tell which language a stretch is in and, if it is the source's, where its unknown words start and end."""
        if foreign := spans and "".join(text[span.start : span.end] for span in spans if span.kind == "foreign"):
            own = sum(map(str.isalpha, masked))
            if foreign.translate(self._characters).count("f") > 1 + _FOREIGN_RATIO * own:
                return "other", []
        if not (lexicon := self._lexicon):
            return "source", []
        unknown = []
        for span in spans:
            is_doubtful = span.kind == "code" and lexicon.is_doubtful_acronym(text[span.start : span.end])
            if is_doubtful or (span.kind == "name" and lexicon.is_doubtful_name(text, span.start, span.end)):
                unknown.append((span.start, span.end))
        if lexicon.is_familiar(masked):
            return "source", unknown
        if (language := lexicon.language(masked)) != "source":
            return language, []
        edges = [start, *(edge for span in spans for edge in (span.start, span.end)), end]
        for first, last in zip(edges[::2], edges[1::2], strict=True):
            unknown += lexicon.unknown_words(text, first, last)
        return "source", sorted(unknown)

    def _divide(
        self, parent: ScannedText, start: int, end: int, has_before: bool, has_after: bool, cut: int | None = None
    ) -> Iterator[SourceSegment]:
        """Cut a stretch in two, at `cut` or near its middle but never inside a span, and prepare both parts."""
        cut = cut or _middle_break(parent.blanked, start, end)
        if (index := bisect_left(parent.span_starts, cut)) and (span := parent.spans[index - 1]).end > cut:
            cut = span.start if span.start > start else span.end
        yield from self._prepare(parent, start, cut, has_before, True)
        yield from self._prepare(parent, cut, end, True, has_after)


def find_sentences(text: str, language: str, deadline: Deadline) -> Iterator[tuple[int, int]]:
    """Yield the start and end of each sentence of a text. No sentence crosses a line end or includes a list marker.

    The text's spaces must be plain ones, since sentencex 1.0 panics at some others.
    """
    for line in _LINE.finditer(text):
        yield from _sentences_of_line(line, language, deadline)


def _sentences_of_line(line: re.Match[str], language: str, deadline: Deadline) -> Iterator[tuple[int, int]]:
    text, (start, end) = line.string, line.span()
    if marker := _LIST_MARKER.match(text, start, end):
        start = marker.end()
    if _POSSIBLE_STOP.search(text[start:end].rstrip(".!? ")):
        for cut in _sentence_boundaries(text, start, end, language, deadline):
            yield start, cut
            start = cut
    yield start, end


def _sentence_boundaries(text: str, start: int, end: int, language: str, deadline: Deadline) -> Iterator[int]:
    """Yield the offsets at which sentencex ends a line's sentences. Only offsets are taken, so it can lose no text."""
    while True:
        deadline.check()
        position = start
        stop = min(end, start + _WINDOW)
        for sentence in _run_sentencex(language, text[start:stop])[:-1]:
            if sentence and (found := text.find(sentence, position, stop)) >= 0:
                position = found + len(sentence)
                yield position
        if stop == end:
            return
        start = max(position, start + _WINDOW // 2)


def _run_sentencex(language: str, line: str) -> list[str]:
    try:
        return list(sentencex.segment(language, line))
    except BaseException as error:  # a Rust panic in sentencex is not an Exception, and has no importable class
        if type(error).__name__ != "PanicException":
            raise
        logger.warning(f"the sentence splitter failed on a line of {len(line):,} characters, so it goes in undivided")
        return [line]


def _middle_break(text: str, start: int, end: int) -> int:
    """Choose where to halve a stretch: the clause boundary nearest its middle, else a space, else the middle itself."""
    middle = (start + end) // 2
    margin = max((end - start) // 4, middle - start - _WINDOW)
    for pattern in _CLAUSE_BREAKS:
        if cuts := [match.end() for match in pattern.finditer(text, start + margin, end - margin - 1)]:
            return min(cuts, key=lambda cut: abs(cut - middle))
    return middle


def _is_too_large(parent: ScannedText, start: int, end: int) -> bool:
    """Tell, without tokenising it, whether a stretch has too many spans, words or characters for one segment."""
    indexes = parent.span_indexes(start, end)
    if len(indexes) > _MAX_SPANS or len(parent.blanked[start:end].split(None, parent.max_tokens)) > parent.max_tokens:
        return True
    masked = [span.end - span.start for index in indexes if (span := parent.spans[index]).is_word]
    characters = end - start - parent.blanked.count(" ", start, end) - sum(masked)
    return len(masked) > len(PLACEHOLDERS) or characters > _LONGEST_TOKEN * parent.max_tokens


def _part_as_sentence(text: str, masking: Masking, has_before: bool, has_after: bool) -> str:
    """Give a part of a sentence a capital and a full stop, since it translates better so. `masking` records both."""
    masking.is_continuation = has_before
    masking.starts_in_lowercase = has_before and text[:1].islower()
    if masking.starts_in_lowercase:
        text = text[0].upper() + text[1:]
    if has_after:
        masking.ending = _CLAUSE_MARKS.get(text[-1:], "")
        if text[-1:] in ",;:" or is_spaced_letter(text[-1]):
            text = f"{text.rstrip(',;:')}."
            masking.ends_in_punctuation = True
    return text


def _blank_spans(text: str, spans: Sequence[Span], deadline: Deadline) -> str:
    """Overwrite each span with filler of its length, so that no dot inside one can end a sentence.

    Tags and symbols become spaces, so those at a sentence's edge stay outside it.
    """
    parts = []
    position = 0
    for span in deadline.watch(spans):
        size = span.end - span.start
        if span.kind in ("code", "foreign", "name", "term"):
            filler = "x".rjust(size, "X")
        else:
            filler = {"number": "0", "break": "\n"}.get(span.kind, " ") * size
        parts += [text[position : span.start], filler]
        position = span.end
    return "".join(parts) + text[position:]


def _trim(text: str, start: int, end: int) -> tuple[int, int]:
    """Narrow a stretch of text to leave out the white space at its ends."""
    stretch = text[start:end].lstrip()
    return end - len(stretch), end - len(stretch) + len(stretch.rstrip())


def _with_edge_spans(parent: ScannedText, start: int, end: int) -> tuple[int, int]:
    """Trim a stretch of text to its words, and the tags and brackets at its edges that pair with one among them."""
    start, end = _trim(parent.blanked, start, end)
    spans = _spans_with_partners(parent, start, end)
    return (min(start, spans[0].start), max(end, spans[-1].end)) if spans else (start, end)


def _spans_with_partners(parent: ScannedText, start: int, end: int) -> Sequence[Span]:
    """Return a stretch's spans, and the tags and brackets just outside it that open or close one inside."""
    if not (inside := parent.span_indexes(start, end)):
        return ()
    edges = []
    for edge, step in ((inside[0], -1), (inside[-1], 1)):
        for index in range(edge + step, edge + step * _MAX_SPANS, step):
            if not 0 <= index < len(parent.spans):
                break
            span = parent.spans[index]
            if parent.blanked[slice(span.start, start) if step < 0 else slice(end, span.end)].strip(" "):
                break
            if span.partner and start <= span.partner.start < end:
                edge = index
        edges.append(edge)
    return parent.spans[edges[0] : edges[1] + 1]
