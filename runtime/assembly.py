"""Turns the search's token hypotheses back into text, and joins the sentences into a result with its warnings."""

import math
import re
import unicodedata
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from edgenmt.runtime.documents.html import escape_strays
from edgenmt.runtime.options import Deadline, DecodingOptions, TextFormat
from edgenmt.runtime.results import Hypothesis, Segment, Translation, TranslationWarning
from edgenmt.runtime.search.state import TokenHypothesis
from edgenmt.runtime.text.protect.restore import restore
from edgenmt.runtime.text.repetition import label_end, surplus_positions
from edgenmt.runtime.text.reserved import PLACEHOLDER_IDS, PLACEHOLDERS
from edgenmt.runtime.text.segment import SourceSegment
from edgenmt.runtime.text.tokenizer import Vocabulary
from edgenmt.runtime.text.truecase import Truecaser

_PLACEHOLDER = re.compile(f"[{''.join(PLACEHOLDERS)}] ?")


class TranslatedSegment(NamedTuple):
    """One sentence's result, with the faults of its best hypothesis, which decide retries and warnings."""

    segment: Segment
    has_ambiguous_number: bool = False
    missed_spans: int = 0  # placeholders that the model did not write exactly once
    repeated: bool = False


class Assembler:
    """Makes the public result for one sentence from its token hypotheses."""

    def __init__(self, vocabulary: Vocabulary) -> None:
        self._vocabulary = vocabulary
        self._truecaser = Truecaser(vocabulary)

    def assemble(
        self, source: SourceSegment, found: Sequence[TokenHypothesis], options: DecodingOptions
    ) -> TranslatedSegment:
        """Detokenise a sentence's hypotheses, ranking first those that have each placeholder exactly once."""
        placeholders = source.placeholders
        if wanted := PLACEHOLDER_IDS[: len(placeholders)]:
            found = sorted(found, key=lambda hypothesis: sum(hypothesis.ids.count(token) != 1 for token in wanted))
        if source.fixed_translation is None:
            best, missed_spans, repeated = self._detokenize(source, found[0], options)
            others = [self._detokenize(source, other, options)[0] for other in found[1 : options.num_hypotheses]]
            length = len(found[0].ids) + (not found[0].truncated)
            confidence = min(1.0, math.exp(best.score * length ** (options.length_penalty - 1)))
        else:
            attention = np.zeros((0, 0), np.float32) if options.return_attention else None
            best = Hypothesis(text=source.fixed_translation, tokens=[], score=0.0, truncated=False, attention=attention)
            others, missed_spans, repeated = [], 0, False
            confidence = 1.0
        segment = Segment(
            start=source.parent.clean.typed_offset(source.start),
            end=source.parent.clean.typed_offset(source.end),
            source_tokens=source.sentence.tokens,
            hypotheses=[best, *others],
            confidence=confidence if best.text else 0.0,
            protected=tuple(placeholder.text for placeholder in placeholders),
        )
        is_ambiguous = bool(source.masking and source.masking.has_ambiguous_number)
        return TranslatedSegment(segment, is_ambiguous, missed_spans, repeated)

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
        kept = sorted(set(range(len(found.tokens))) - surplus)
        tokens = [found.tokens[position] for position in kept] if surplus else found.tokens.copy()
        attention = found.attention()[kept] if options.return_attention or source.masking else None
        escape = source.parent.clean.escape
        missed_spans = 0
        if source.masking and attention is not None:
            text, missed_spans = restore(
                vocabulary.surfaces(tokens), attention, source.masking, self._truecaser, escape
            )
        elif not (text := escape(vocabulary.join(tokens))).isascii():
            text = _PLACEHOLDER.sub("", text).strip()  # the model can spell one out of bytes or characters
        hypothesis = Hypothesis(
            text=text,
            tokens=tokens,
            score=found.score,
            truncated=truncated,
            attention=attention if options.return_attention else None,
            spelled=tuple(i for i, position in enumerate(kept) if position in found.spelled) if found.spelled else (),
        )
        return hypothesis, missed_spans, bool(surplus)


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
    text = "".join(parts) + source[position:]
    return Translation(text=text, segments=segments, warnings=warnings, confidence=confidence)


def alternatives(source: str, result: Translation, text_format: TextFormat = "text") -> list[str]:
    """Return other translations of a whole text, all different. The nth uses each sentence's nth hypothesis."""
    segments = result.segments
    if text_format == "html":  # what lies between the sentences is escaped, as in the translation
        source, offsets = escape_strays(source, Deadline(None))
        segments = with_offsets(segments, offsets.inverse())
    found = []
    for rank in range(1, max((len(segment.hypotheses) for segment in segments), default=0)):
        ranked = (replace(segment, hypotheses=segment.hypotheses[rank:] or segment.hypotheses) for segment in segments)
        found.append(join_segments(source, map(TranslatedSegment, ranked)).text)
    return [text for text in dict.fromkeys(found) if text != result.text]


def with_offsets(segments: Iterable[Segment], convert: Callable[[int], int]) -> list[Segment]:
    """Return copies of the segments, with their start and end offsets passed through `convert`."""
    return [replace(segment, start=convert(segment.start), end=convert(segment.end)) for segment in segments]


def _warnings(result: TranslatedSegment, sentence: str) -> Iterator[tuple[str, str]]:
    """Yield the code and message of a sentence's warnings. None quotes the text, since applications log them."""
    best = result.segment.hypotheses[0]
    if best.truncated:
        yield "truncated", f"{sentence} was cut after {len(best.tokens)} tokens; raise max_decoding_length"
    if not best.text:
        yield "untranslated", f"the model wrote nothing for {sentence}, so it is left untranslated"
    if result.repeated:
        yield "repetition", f"the model repeated itself in {sentence} and was stopped; check it"
    if missed := result.missed_spans:
        yield "span_fallback", f"the model misplaced {missed} of the numbers, codes or terms of {sentence}; check them"
    if result.has_ambiguous_number:
        yield "ambiguous_number", f"{sentence} keeps a number or date as typed that a reader could misread; check it"
