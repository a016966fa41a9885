"""Pivot translation: two models in a chain, where the first one's target language is the second one's source."""

import html
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from edgenmt.runtime.assembly import TranslatedSegment, join_segments
from edgenmt.runtime.errors import InputError
from edgenmt.runtime.options import Deadline, DecodingOptions
from edgenmt.runtime.pipeline import Pipeline, TextPipeline
from edgenmt.runtime.results import Hypothesis, ScoringResult, Segment, Translation
from edgenmt.runtime.text.glossary import Glossary, keeping
from edgenmt.runtime.text.normalize import OffsetMap
from edgenmt.runtime.text.protect.patterns import POSITIONAL


@dataclass(frozen=True)
class PivotPipeline(TextPipeline):
    """Translates through a pivot language. What the first model protects, glossary terms included, the second keeps."""

    first: Pipeline
    second: Pipeline

    def with_glossary(self, terms: Mapping[str, str]) -> "PivotPipeline":
        return replace(self, first=self.first.with_glossary(terms))

    def translate_escaped(
        self, texts: Sequence[str], options: DecodingOptions, deadline: Deadline, prefixes: Sequence[str] = ()
    ) -> list[Translation]:
        if options.return_attention:
            raise InputError("two chained models have no attention from the target to the source; leave it out")
        pivots = self.first.translate_escaped(texts, replace(options, num_hypotheses=1), deadline)
        glossaries = [_kept_spans(pivot, options) for pivot in deadline.watch(pivots)]
        results = self.second.translate_escaped([each.text for each in pivots], options, deadline, prefixes, glossaries)
        return [_combined(*stages, deadline) for stages in zip(deadline.watch(texts), pivots, results, strict=True)]

    def score(self, pairs: Sequence[tuple[str, str]], deadline: Deadline) -> list[ScoringResult]:
        """Score each target as the second model's translation of the first one's."""
        options = DecodingOptions()
        pivots = self.first.translate([source for source, _ in pairs], options, deadline)
        pivoted = [(pivot.text, target) for pivot, (_, target) in zip(pivots, pairs, strict=True)]
        return self.second.score(pivoted, deadline, [_kept_spans(pivot, options) for pivot in pivots])


def _kept_spans(pivot: Translation, options: DecodingOptions) -> Glossary | None:
    """Make a glossary of the names and terms that the first model protected. Any model finds the numbers."""
    spans = {span for segment in pivot.segments for span in segment.protected}
    if options.format == "html":
        spans = {html.unescape(span) for span in spans}
    worded = (span for span in spans if any(map(str.isalpha, span)))
    return keeping(span for span in worded if span.isprintable() and not POSITIONAL.search(span))


def _combined(source: str, pivot: Translation, result: Translation, deadline: Deadline) -> Translation:
    """Describe the second model's result in terms of the source. Segments that overlap in the pivot become one."""
    in_pivot, in_source = [0], [0]
    moved = []  # the first model's segments, with the offsets of their translations in the pivot
    for segment in deadline.watch(pivot.segments):
        text = segment.hypotheses[0].text or source[segment.start : segment.end]
        start = pivot.text.index(text, in_pivot[-1] + segment.start - in_source[-1])
        in_pivot += [start, start + len(text)]
        in_source += [segment.start, segment.end]
        moved.append(replace(segment, start=start, end=start + len(text)))
    to_source = OffsetMap([*in_pivot, len(pivot.text)], [*in_source, len(source)])
    segments: list[Segment] = []
    merged_into: dict[int, int] = {}  # by the `id` of a segment of either model
    for firsts, seconds in deadline.watch(_overlapping(moved, result.segments)):
        merged_into.update(dict.fromkeys(map(id, firsts + seconds), len(segments)))
        start, end = min(each.start for each in firsts + seconds), max(each.end for each in firsts + seconds)
        ranks = range(max((len(each.hypotheses) for each in seconds), default=1))
        segments.append(
            Segment(
                start=to_source(start),
                end=to_source(end),
                source_tokens=[token for each in firsts for token in each.source_tokens],
                hypotheses=[_hypothesis(pivot.text, start, end, seconds, rank) for rank in ranks],
                confidence=min(each.confidence for each in firsts + seconds),
                protected=tuple(span for each in firsts for span in each.protected),
                from_memory=bool(firsts) and all(each.from_memory for each in firsts + seconds),
            )
        )
    warnings = [replace(each, segment=merged_into[id(moved[each.segment])]) for each in pivot.warnings]
    for each in result.warnings:  # its offsets are into the pivot, which the caller never sees
        segment_index = merged_into[id(result.segments[each.segment])]
        message = f"in the pivot language, {each.message}"
        warnings.append(replace(each, message=message, segment=segment_index, start=None, end=None))
    return Translation(
        text=result.text,
        segments=segments,
        warnings=sorted(warnings, key=lambda warning: warning.segment),
        confidence=min(pivot.confidence, result.confidence),
    )


def _overlapping(firsts: list[Segment], seconds: list[Segment]) -> Iterator[tuple[list[Segment], list[Segment]]]:
    """Group the segments of two divisions of one text, so that none overlaps a segment of another group."""
    group: tuple[list[Segment], list[Segment]] = [], []
    end = 0
    sided = [(side, segment) for side, segments in enumerate((firsts, seconds)) for segment in segments]
    for side, segment in sorted(sided, key=lambda item: item[1].start):
        if any(group) and segment.start >= end:
            yield group
            group = [], []
        group[side].append(segment)
        end = max(end, segment.end)
    if any(group):
        yield group


def _hypothesis(pivot: str, start: int, end: int, segments: Sequence[Segment], rank: int) -> Hypothesis:
    """Join the hypotheses of one rank that the second model has for a stretch of the pivot."""
    ranked = [
        replace(
            each, start=each.start - start, end=each.end - start, hypotheses=each.hypotheses[rank:] or each.hypotheses
        )
        for each in segments
    ]
    parts = [each.hypotheses[0] for each in ranked]
    return Hypothesis(
        text=join_segments(pivot[start:end], map(TranslatedSegment, ranked)).text,
        tokens=[token for part in parts for token in part.tokens],
        score=sum(part.score for part in parts) / len(parts) if parts else 0.0,
        truncated=any(part.truncated for part in parts),
        attention=None,
        spelled=parts[0].spelled if len(parts) == 1 else (),
    )
