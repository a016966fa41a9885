"""Turns the search's token hypotheses back into text, and joins the sentences into a result with its warnings."""

import math
import re
import unicodedata
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import count
from typing import NamedTuple

from edgenmt.runtime.arrays import np
from edgenmt.runtime.bundle.bundle import Bundle
from edgenmt.runtime.documents.html import escape_strays
from edgenmt.runtime.options import Deadline, DecodingOptions, TextFormat
from edgenmt.runtime.results import Hypothesis, Segment, Translation, TranslationWarning
from edgenmt.runtime.search.coverage import has_omission
from edgenmt.runtime.search.state import TokenHypothesis
from edgenmt.runtime.text.prefix import Prefix, mask_target
from edgenmt.runtime.text.protect.punctuation import lost_kinds
from edgenmt.runtime.text.protect.restore import restore
from edgenmt.runtime.text.protect.spans import Masking
from edgenmt.runtime.text.repetition import label_end, surplus_positions
from edgenmt.runtime.text.reserved import PLACEHOLDER_IDS, PLACEHOLDERS
from edgenmt.runtime.text.segment import SourceSegment
from edgenmt.runtime.text.truecase import Truecaser
from edgenmt.runtime.text.words import LETTER

_PLACEHOLDER = re.compile(f"[{''.join(PLACEHOLDERS)}] ?")
_DIGIT = re.compile(r"\d")
# Digits after a letter, or before more letters than the suffix of "20th" has.
_INNER_DIGITS = re.compile(rf"(?<={LETTER})\d+|\d+(?={LETTER}{{3}})(?![\uac00-\ud7af])")


class TranslatedSegment(NamedTuple):
    """One sentence's result, with the faults of its best hypothesis, which decide retries and warnings."""

    segment: Segment
    has_ambiguous_number: bool = False
    missed_spans: int = 0  # placeholders that the model did not write exactly once
    repeated: bool = False
    lost_marks: Collection[str] = ()  # the kinds of structural marks that the model dropped or added
    has_omission: bool = False
    unknown_words: Sequence[tuple[int, int]] = ()  # offsets into the text as typed
    is_wrong_language: bool = False
    is_label: bool = False


class Assembler:
    """Makes the public result for one sentence from its token hypotheses."""

    def __init__(self, bundle: Bundle) -> None:
        self._source_vocabulary = bundle.tokenizer.source
        self._vocabulary = bundle.tokenizer.target
        known = bundle.read_known_words()
        self._truecaser = Truecaser(self._vocabulary, known.target_capitals if known else None)

    def mask_target(self, text: str, masking: Masking | None, *, is_html: bool, is_whole: bool) -> Prefix:
        """Tokenise a given translation, or its start, for a source that was masked in this way."""
        return mask_target(
            text, masking or Masking(), self._vocabulary, self._truecaser, is_html=is_html, is_whole=is_whole
        )

    def assemble(
        self, source: SourceSegment, found: Sequence[TokenHypothesis], options: DecodingOptions
    ) -> TranslatedSegment:
        """Detokenise a sentence's hypotheses, ranking first those that keep its placeholders and marks."""
        placeholders = source.placeholders
        lost_marks: Collection[str] = ()
        if source.fixed_translation is None:
            if source.needs_reranking:
                found = sorted(found, key=lambda hypothesis: self._faults(source, hypothesis))
                lost_marks = self._lost_marks(source, found[0])
            best, missed_spans, repeated = self._detokenize(source, found[0], options)
            hypotheses = [best]
            for other in found[1 : options.num_hypotheses]:
                hypotheses.append(self._detokenize(source, other, options)[0])
            length = len(found[0].ids) + (not found[0].truncated)
            confidence = min(1.0, math.exp(best.score * length ** (options.length_penalty - 1)))
            is_whole = bool(best.text) and not best.truncated  # otherwise it has a warning already
            omitted = is_whole and has_omission(self._source_vocabulary, source.sentence.tokens, found[0].attended())
        else:
            attention = np.zeros((0, 0), np.float32) if options.return_attention else None
            best = Hypothesis(text=source.fixed_translation, tokens=[], score=0.0, truncated=False, attention=attention)
            hypotheses, missed_spans, repeated, omitted = [best], 0, False, False
            confidence = 1.0
        segment = Segment(
            start=source.parent.clean.typed_offset(source.start),
            end=source.parent.clean.typed_offset(source.end),
            source_tokens=source.sentence.tokens,
            hypotheses=hypotheses,
            confidence=confidence if best.text else 0.0,
            protected=tuple(placeholder.text for placeholder in placeholders) if placeholders else (),
            from_memory=source.from_memory,
        )
        is_ambiguous = bool(source.masking and source.masking.has_ambiguous_number)
        typed = source.parent.clean.typed_offset
        unknown = source.unknown_words and [(typed(start), typed(end)) for start, end in source.unknown_words]
        faults = missed_spans, repeated, lost_marks, omitted
        return TranslatedSegment(
            segment, is_ambiguous, *faults, unknown, source.is_wrong_language, source.takes_no_full_stop
        )

    def _faults(self, source: SourceSegment, hypothesis: TokenHypothesis) -> tuple[int, bool, int, bool]:
        """Count placeholders not written exactly once or out of order, kinds of marks lost, and a prefix's overrun."""
        wanted = dict(zip(PLACEHOLDER_IDS, source.placeholders, strict=False))
        positional = [token for token in hypothesis.ids if token in wanted and wanted[token].is_positional]
        missed = sum(hypothesis.ids.count(token) != 1 for token in wanted)
        overruns = False
        if prefix := source.prefix:
            written = self._vocabulary.surfaces(hypothesis.tokens)[len(prefix.sentence.ids) :]
            overruns = prefix.is_extended_by("".join(written))
        return missed, positional != sorted(positional), len(self._lost_marks(source, hypothesis)), overruns

    def _lost_marks(self, source: SourceSegment, hypothesis: TokenHypothesis) -> Collection[str]:
        if not (source.masking and source.masking.punctuation):
            return ()
        return lost_kinds((mark for mark, _ in source.masking.punctuation), self._vocabulary.join(hypothesis.tokens))

    def _detokenize(
        self, source: SourceSegment, found: TokenHypothesis, options: DecodingOptions
    ) -> tuple[Hypothesis, int, bool]:
        """Cut a hypothesis's repetitions, join its tokens and restore its protected spans.

        Also returns how many spans the model missed, and whether any repetition was cut.
        """
        vocabulary = self._vocabulary
        truncated = found.truncated
        surplus = surplus_positions(found.tokens, source.sentence.tokens)
        if source.is_label and (end := label_end(vocabulary.surfaces(found.tokens), source.text)) < len(found.tokens):
            surplus.update(range(end, len(found.tokens)))
            truncated = False
        forced = min(len(source.prefix.sentence.ids), len(found.tokens)) if source.prefix else 0
        kept = list(range(len(found.tokens)))
        tokens = found.tokens.copy()
        if surplus:
            surplus.difference_update(range(forced))
            kept = sorted(set(kept) - surplus)
            tokens = [found.tokens[position] for position in kept]
        surfaces = vocabulary.surfaces(tokens)
        if (
            source.takes_no_full_stop
            and len(kept) > max(1, forced)
            and surfaces[-1] == "."
            and surfaces[-2][-1:] != "."
        ):
            del kept[-1], tokens[-1], surfaces[-1]
        surfaces = _without_inner_digits(surfaces)
        attention = None
        if options.return_attention or source.needs_attention:
            attention = list(map(found.attention().__getitem__, kept))
        escape = source.parent.clean.escape
        missed_spans = 0
        if source.prefix and attention is not None:
            text, missed_spans = source.prefix.continued(surfaces[forced:], attention[forced:], self._truecaser, escape)
        elif source.masking and attention is not None:
            text, missed_spans = restore(surfaces, attention, source.masking, self._truecaser, escape)
        # Byte pieces can spell a line break, which would shift every later line of a file.
        elif not (text := escape(" ".join("".join(surfaces).split()))).isascii():
            text = _PLACEHOLDER.sub("", text).strip()  # the model can spell one out of bytes or characters
        shape = len(kept), found.source_length
        hypothesis = Hypothesis(
            text=text,
            tokens=tokens,
            score=found.score,
            truncated=truncated,
            attention=np.array(attention, np.float32).reshape(shape) if options.return_attention else None,
            spelled=tuple(i for i, position in enumerate(kept) if position in found.spelled) if found.spelled else (),
        )
        return hypothesis, missed_spans, bool(surplus)


def _without_inner_digits(surfaces: list[str]) -> list[str]:
    """Remove the digits that the model wrote inside a word. The source's own digits all travel as placeholders."""
    if not _DIGIT.search(text := "".join(surfaces)):
        return surfaces
    invented = {position for digits in _INNER_DIGITS.finditer(text) for position in range(*digits.span())}
    positions = count()
    return ["".join(character for character in surface if next(positions) not in invented) for surface in surfaces]


def join_segments(source: str, translated: Iterable[TranslatedSegment]) -> Translation:
    """Build a text's translation by putting each segment's best hypothesis in the place of its source sentence."""
    parts: list[str] = []
    segments: list[Segment] = []
    warnings: list[TranslationWarning] = []
    position = 0
    confidence = 1.0
    for index, result in enumerate(translated):
        segments.append(segment := result.segment)
        gap = source[position : segment.start]
        # Chinese and Japanese put no space between sentences, but other target scripts need one.
        if parts and not gap and unicodedata.east_asian_width(parts[-1][-1]) not in ("W", "F"):
            gap = " "
        parts += [gap, segment.hypotheses[0].text or source[segment.start : segment.end]]
        position = segment.end
        confidence = min(confidence, segment.confidence)
        for code, message in _warnings(result, f"sentence {index + 1}"):
            warnings.append(TranslationWarning(code=code, message=message, segment=index))
        for start, end in result.unknown_words:
            message = f"sentence {index + 1} has a word that the model does not know; check it"
            warnings.append(
                TranslationWarning(code="unknown_word", message=message, segment=index, start=start, end=end)
            )
    text = "".join(parts) + source[position:]
    return Translation(text=text, segments=segments, warnings=warnings, confidence=confidence)


def joined_parts(source: str, parts: Sequence[TranslatedSegment]) -> str:
    """Return the translation of one sentence of a text, which may have been translated in several parts."""
    start, end = parts[0].segment.start, parts[-1].segment.end
    moved = (replace(part.segment, start=part.segment.start - start, end=part.segment.end - start) for part in parts)
    return join_segments(source[start:end], map(TranslatedSegment, moved)).text


def alternatives(source: str, result: Translation, text_format: TextFormat = "text") -> list[str]:
    """Return other translations of a whole text, all different. The nth uses each sentence's nth hypothesis."""
    segments = result.segments
    if text_format == "html":  # what lies between the sentences is escaped, as in the translation
        source, offsets = escape_strays(source, Deadline(None))
        segments = with_offsets(result, offsets.inverse()).segments
    found = []
    for rank in range(1, max((len(segment.hypotheses) for segment in segments), default=0)):
        ranked = (replace(segment, hypotheses=segment.hypotheses[rank:] or segment.hypotheses) for segment in segments)
        found.append(join_segments(source, map(TranslatedSegment, ranked)).text)
    return [text for text in dict.fromkeys(found) if text != result.text]


def with_offsets(result: Translation, convert: Callable[[int], int]) -> Translation:
    """Return a copy of a result, with the offsets of its segments and warnings passed through `convert`."""
    segments = [replace(segment, start=convert(segment.start), end=convert(segment.end)) for segment in result.segments]
    warnings = [
        each
        if each.start is None or each.end is None
        else replace(each, start=convert(each.start), end=convert(each.end))
        for each in result.warnings
    ]
    return replace(result, segments=segments, warnings=warnings)


def warning_offset(result: Translation, warning: TranslationWarning) -> int:
    """Return where in the source a warning applies: at its word, or else at its sentence."""
    if warning.start is not None:
        return warning.start
    return result.segments[warning.segment].start if result.segments else 0


def _warnings(result: TranslatedSegment, sentence: str) -> Iterator[tuple[str, str]]:
    """Yield the code and message of a sentence's warnings. None quotes the text, since applications log them."""
    best = result.segment.hypotheses[0]
    if best.truncated:
        yield "truncated", f"{sentence} was cut after {len(best.tokens)} tokens; raise max_decoding_length"
    if not best.text:
        yield "untranslated", f"the model wrote nothing for {sentence}, so it is left untranslated"
    if result.is_wrong_language:
        yield (
            "wrong_language",
            f"{sentence} does not seem to be in the model's source language; check the model's direction",
        )
    if result.has_omission:
        yield "omission", f"the model seems to have left out words of {sentence}; check it"
    # A label that is cut back to one word has lost only copies of that word.
    if result.repeated and not (result.is_label and len(best.text.split()) == 1):
        yield "repetition", f"the model repeated itself in {sentence} and was stopped; check it"
    if missed := result.missed_spans:
        yield "span_fallback", f"the model misplaced {missed} of the names, numbers or codes of {sentence}; check them"
    if result.has_ambiguous_number:
        yield "ambiguous_number", f"{sentence} keeps a number or date as typed that a reader could misread; check it"
