"""Turns the search's paths back into text."""

import unicodedata
from collections.abc import Sequence

import numpy as np

from edgenmt.runtime.options import DecodingOptions
from edgenmt.runtime.results import Hypothesis, Segment, Translation, TranslationWarning
from edgenmt.runtime.search.frontier import Path
from edgenmt.runtime.text.reserved import UNK
from edgenmt.runtime.text.sentences import Span
from edgenmt.runtime.text.vocabularies import Vocabulary
from edgenmt.runtime.text.words import JOINER


def make_segment(span: Span, paths: Sequence[Path], vocabulary: Vocabulary, options: DecodingOptions) -> Segment:
    source = span.sentence.tokens
    hypotheses = []
    for path in paths:
        tokens = [vocabulary.tokens[token] for token in path.ids]
        for position, token in enumerate(path.ids if UNK in path.ids else ()):
            if token != UNK:
                continue
            if path.spelled.get(position, "").strip(JOINER):
                tokens[position] = path.spelled[position]
            elif options.replace_unknowns:
                tokens[position] = source[path.attended(position)]
        attention = None
        if options.return_attention:
            attention = np.stack([path.attention(position)[: len(source)] for position in range(len(tokens))])
        text = vocabulary.join(tokens)
        hypotheses.append(
            Hypothesis(text=text, tokens=tokens, score=path.score, truncated=path.truncated, attention=attention)
        )
    return Segment(start=span.start, end=span.end, source_tokens=source, hypotheses=hypotheses)


def make_translation(source: str, segments: list[Segment]) -> Translation:
    """Put each segment's best hypothesis in the place of its sentence."""
    parts: list[str] = []
    warnings, position = [], 0
    for index, segment in enumerate(segments):
        best = segment.hypotheses[0]
        gap = source[position : segment.start]
        # Chinese and Japanese put no space between sentences, but a target in narrow letters needs one.
        if parts and not gap and unicodedata.east_asian_width(parts[-1][-1]) not in ("W", "F"):
            gap = " "
        parts += [gap, best.text or source[segment.start : segment.end]]
        position = segment.end
        if best.truncated:
            message = f"sentence {index + 1} was cut after {len(best.tokens)} tokens; raise max_decoding_length"
            warnings.append(TranslationWarning(code="truncated", message=message, segment=index))
        if not best.text:
            message = f"the model wrote nothing for sentence {index + 1}, so it stands as typed"
            warnings.append(TranslationWarning(code="untranslated", message=message, segment=index))
    return Translation(text="".join(parts) + source[position:], segments=segments, warnings=warnings)
