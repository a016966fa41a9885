"""Turns the search's paths back into text."""

import math
import re
import unicodedata
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from edgenmt.runtime.documents.html import escape_strays
from edgenmt.runtime.options import Deadline, DecodingOptions, TextFormat
from edgenmt.runtime.results import Hypothesis, Segment, Translation, TranslationWarning
from edgenmt.runtime.search.state import Path
from edgenmt.runtime.text.protect.restore import restore
from edgenmt.runtime.text.protect.spans import Kept
from edgenmt.runtime.text.repetition import label_end, surplus_positions
from edgenmt.runtime.text.reserved import PLACEHOLDER_IDS, PLACEHOLDERS, UNK
from edgenmt.runtime.text.segment import Piece
from edgenmt.runtime.text.tokenizer import Vocabulary
from edgenmt.runtime.text.truecase import Casing
from edgenmt.runtime.text.words import JOINER

_PLACEHOLDER = re.compile(f"[{''.join(PLACEHOLDERS)}] ?")


class Draft(NamedTuple):
    """A segment, and what went wrong with its best hypothesis."""

    segment: Segment
    misreadable: Sequence[str] = ()
    missed: Sequence[Kept] = ()
    repeated: bool = False


class Assembler:
    def __init__(self, vocabulary: Vocabulary) -> None:
        self._vocabulary, self._casing = vocabulary, Casing(vocabulary)

    def draft(self, piece: Piece, paths: Sequence[Path], options: DecodingOptions) -> Draft:
        layout, offsets = piece.layout, piece.document.clean.offsets
        if layout and layout.kept:  # those that carry every span once come first
            wanted = PLACEHOLDER_IDS[: len(layout.kept)]
            paths = sorted(paths, key=lambda path: sum(path.ids.count(token) != 1 for token in wanted))
        missed: Sequence[Kept] = ()
        if piece.fixed is not None:
            attention = np.zeros((0, 0), np.float32) if options.return_attention else None
            hypotheses = [Hypothesis(text=piece.fixed, tokens=[], score=0.0, truncated=False, attention=attention)]
            confidence, repeated = 1.0, False
        else:
            best, missed, repeated = self._hypothesis(piece, paths[0], options)
            hypotheses = [best]
            for path in paths[1 : options.num_hypotheses]:
                hypotheses.append(self._hypothesis(piece, path, options)[0])
            length = len(paths[0].ids) + (not paths[0].truncated)
            confidence = min(1.0, math.exp(best.score * length ** (options.length_penalty - 1)))
        segment = Segment(
            start=offsets[piece.start],
            end=offsets[piece.end],
            source_tokens=piece.sentence.tokens,
            hypotheses=hypotheses,
            confidence=confidence if hypotheses[0].text else 0.0,
            protected=tuple(kept.text for kept in layout.kept) if layout else (),
        )
        return Draft(segment, layout.misreadable if layout else (), missed, repeated)

    def _hypothesis(self, piece: Piece, path: Path, options: DecodingOptions) -> tuple[Hypothesis, list[Kept], bool]:
        source, vocabulary = piece.sentence.tokens, self._vocabulary
        tokens = [vocabulary.tokens[token] for token in path.ids]
        spelled = set[int]()
        for position, token in enumerate(path.ids if UNK in path.ids else ()):
            if token != UNK:
                continue
            if path.spelled.get(position, "").strip(JOINER):
                tokens[position] = path.spelled[position]
                spelled.add(position)
            elif options.replace_unknowns:
                tokens[position] = source[path.attended(position)]
        positions: Sequence[int] = range(len(tokens))
        surplus, truncated = surplus_positions(tokens, source), path.truncated
        if piece.is_label and (end := label_end(vocabulary.surfaces(tokens), piece.text)) < len(tokens):
            surplus, truncated = surplus.union(range(end, len(tokens))), False
        if surplus:
            positions = [position for position in positions if position not in surplus]
            tokens = [tokens[position] for position in positions]
        attention, missed = None, list[Kept]()
        if options.return_attention or piece.layout:
            attention = np.array([path.attention(position)[: len(source)] for position in positions])
        escape = piece.document.clean.escape
        if piece.layout and attention is not None:
            text, missed = restore(vocabulary.surfaces(tokens), attention, piece.layout, self._casing, escape)
        elif not (text := escape(vocabulary.join(tokens))).isascii():
            text = _PLACEHOLDER.sub("", text).strip()  # spelled out of bytes or characters
        hypothesis = Hypothesis(
            text=text,
            tokens=tokens,
            score=path.score,
            truncated=truncated,
            attention=attention if options.return_attention else None,
            spelled=tuple(index for index, position in enumerate(positions) if position in spelled) if spelled else (),
        )
        return hypothesis, missed, bool(surplus)


def make_translation(source: str, drafts: Iterable[Draft]) -> Translation:
    """Put each segment's best hypothesis in the place of its sentence."""
    parts: list[str] = []
    segments, position, confidence = list[Segment](), 0, 1.0
    warnings: list[TranslationWarning] = []
    for index, draft in enumerate(drafts):
        segments.append(segment := draft.segment)
        best, gap = segment.hypotheses[0], source[position : segment.start]
        # Chinese and Japanese put no space between sentences, but a target in narrow letters needs one.
        if parts and not gap and unicodedata.east_asian_width(parts[-1][-1]) not in ("W", "F"):
            gap = " "
        parts += [gap, best.text or source[segment.start : segment.end]]
        position, confidence = segment.end, min(confidence, segment.confidence)
        if best.truncated or not best.text or any(draft[1:]):
            warnings += [
                TranslationWarning(code=code, message=message, segment=index)
                for code, message in _warnings(draft, f"sentence {index + 1}")
            ]
    text = "".join(parts) + source[position:]
    return Translation(text=text, segments=segments, warnings=warnings, confidence=confidence)


def alternatives(source: str, result: Translation, text_format: TextFormat = "text") -> list[str]:
    """Other translations of the whole text, all different. The nth takes each sentence's nth hypothesis."""
    segments, found = result.segments, []
    if text_format == "html":  # what lies between the sentences is escaped, as in the translation
        escaped = escape_strays(source, Deadline(None))
        source, segments = escaped.text, moved(segments, escaped.escaped_offset)
    for rank in range(1, max((len(segment.hypotheses) for segment in segments), default=0)):
        ranked = (replace(segment, hypotheses=segment.hypotheses[rank:] or segment.hypotheses) for segment in segments)
        found.append(make_translation(source, map(Draft, ranked)).text)
    return [text for text in dict.fromkeys(found) if text != result.text]


def moved(segments: Iterable[Segment], new_offset: Callable[[int], int]) -> list[Segment]:
    return [replace(segment, start=new_offset(segment.start), end=new_offset(segment.end)) for segment in segments]


def _warnings(draft: Draft, sentence: str) -> Iterable[tuple[str, str]]:
    """No message quotes the text, since hosts log them."""
    best = draft.segment.hypotheses[0]
    if best.truncated:
        yield "truncated", f"{sentence} was cut after {len(best.tokens)} tokens; raise max_decoding_length"
    if not best.text:
        yield "untranslated", f"the model wrote nothing for {sentence}, so it stands as typed"
    if draft.repeated:
        yield "repetition", f"the model repeated itself in {sentence} and was stopped; check it"
    if draft.missed:
        yield "span_fallback", f"the model lost {len(draft.missed)} of the spans of {sentence}; check their places"
    if draft.misreadable:
        yield "ambiguous_number", f"{sentence} keeps a number or date as typed that a reader could misread; check it"
