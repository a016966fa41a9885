"""The text pipeline: segments each text, translates the segments, retries those that went wrong, and joins them."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from itertools import chain, islice

from edgenmt.runtime.assembly import Assembler, TranslatedSegment, join_segments, with_offsets
from edgenmt.runtime.backends.base import Backend
from edgenmt.runtime.bundle.bundle import Bundle
from edgenmt.runtime.documents.html import escape_strays
from edgenmt.runtime.options import Deadline, DecodingOptions
from edgenmt.runtime.results import Translation
from edgenmt.runtime.search.batching import SearchRequest, TokenTranslator
from edgenmt.runtime.search.state import TokenHypothesis
from edgenmt.runtime.text.glossary import Glossary
from edgenmt.runtime.text.segment import Segmenter, SourceSegment
from edgenmt.runtime.text.words import UNSPACED

_RETRY_NGRAM_SIZE = 3
# When to retry a sentence in halves. Chosen on the TED and Multi30k dev sets.
_LOW_CONFIDENCE = 0.7
_LONG_SENTENCE = 16  # tokens
_SKIPPED_WORDS = 3
_MANY_PLACEHOLDERS = 4


class Pipeline:
    """Translates whole texts, by putting the text processing before and after a `TokenTranslator`."""

    def __init__(self, bundle: Bundle, backend: Backend, glossary: Glossary | None, max_batch_size: int) -> None:
        self.backend = backend
        self._source_vocabulary = bundle.tokenizer.source
        self._segmenter = Segmenter(bundle, glossary)
        self._token_translator = TokenTranslator(backend, bundle.tokenizer, max_batch_size)
        self._assembler = Assembler(bundle)

    def translate(self, texts: Sequence[str], options: DecodingOptions, deadline: Deadline) -> list[Translation]:
        """Return one translation for each text. The sentences of all the texts are batched together."""
        if options.format == "text":
            return self._translate_texts(texts, options, deadline)
        sources = [escape_strays(text, deadline) for text in deadline.watch(texts)]
        results = self._translate_texts([text for text, _ in sources], options, deadline)
        return [
            with_offsets(result, offsets) for result, (_, offsets) in zip(deadline.watch(results), sources, strict=True)
        ]

    def _translate_texts(self, texts: Sequence[str], options: DecodingOptions, deadline: Deadline) -> list[Translation]:
        max_tokens = self.backend.capacity(options.beam_size).sentence_tokens
        by_text = [self._segmenter.split(text, options.format == "html", max_tokens, deadline) for text in texts]
        translated = iter(self._translate_with_retries(list(chain.from_iterable(by_text)), options, deadline))
        return [
            join_segments(text, chain.from_iterable(islice(translated, len(segments))))
            for text, segments in zip(deadline.watch(texts), by_text, strict=True)
        ]

    def _translate_with_retries(
        self, segments: Sequence[SourceSegment], options: DecodingOptions, deadline: Deadline
    ) -> list[list[TranslatedSegment]]:
        """Return each segment's translation, or the translations of its parts if dividing it gave a better result."""
        first, to_divide = self._translate_once(segments, options, deadline)
        results = [[translated] for translated in first]
        # A loop may have taken the place of the sentence's end, so search again with repeated n-grams banned.
        if looping := [index for index, translated in enumerate(first) if translated.repeated]:
            retried = [self._segmenter.label_as_sentence(segments[index]) for index in deadline.watch(looping)]
            strict = replace(options, no_repeat_ngram_size=options.no_repeat_ngram_size or _RETRY_NGRAM_SIZE)
            for index, second in zip(looping, self._translate_once(retried, strict, deadline)[0], strict=True):
                if not segments[index].is_label or second.segment.confidence > first[index].segment.confidence:
                    results[index] = [second._replace(repeated=True)]
        divided = {index: parts for index in to_divide if len(parts := self._segmenter.halve(segments[index])) > 1}
        # No model can lose a mark that lies between the parts.
        lost = {index: kinds for index, [result] in enumerate(deadline.watch(results)) if (kinds := result.lost_marks)}
        divided |= {index: self._segmenter.split_at_marks(segments[index], kinds) for index, kinds in lost.items()}
        if divided:
            again = iter(self._translate_with_retries(list(chain.from_iterable(divided.values())), options, deadline))
            for index, parts in divided.items():
                translated = list(chain(*islice(again, len(parts))))
                if parts and (index in lost or _parts_are_better(translated, results[index][0])):
                    results[index] = translated
        return results

    def _translate_once(
        self, segments: Sequence[SourceSegment], options: DecodingOptions, deadline: Deadline
    ) -> tuple[list[TranslatedSegment], list[int]]:
        """Return each segment's translation, and the indexes of the segments that are worth retrying in halves."""
        results: dict[int, TranslatedSegment] = {}
        to_divide = []
        # Segments of one text that differ only in their protected spans, like the items of a list, share one search.
        alike = defaultdict[object, list[int]](list)
        for index, segment in enumerate(segments):
            if segment.fixed_translation is None:
                alike[id(segment.parent), segment.text, segment.masking is None].append(index)
            else:
                deadline.check()
                results[index] = self._assembler.assemble(segment, [], options)
        groups = list(alike.values())

        def assemble(group: int, hypotheses: list[TokenHypothesis]) -> None:
            for index in groups[group]:
                deadline.check()
                results[index] = self._assembler.assemble(segments[index], hypotheses, options)
                if self._is_worth_dividing(segments[index], results[index], hypotheses[0]):
                    to_divide.append(index)

        # Masked sentences need attention to restore spans. Reranking needs the whole beam.
        searched = [segments[group[0]] for group in groups]
        requests = [SearchRequest(each.sentence, bool(each.masking), each.needs_reranking) for each in searched]
        self._token_translator.translate(requests, options, deadline, assemble)
        return [results[index] for index in range(len(segments))], sorted(to_divide)

    def _is_worth_dividing(self, source: SourceSegment, translated: TranslatedSegment, best: TokenHypothesis) -> bool:
        """Tell whether a translation seems to have lost placeholders or words, so that two halves might do better."""
        if translated.missed_spans and len(source.placeholders) >= _MANY_PLACEHOLDERS:
            return True
        if translated.segment.confidence >= _LOW_CONFIDENCE or best.truncated:
            return False
        if source.emoji_breaks:
            return True
        return len(source.sentence.ids) >= _LONG_SENTENCE and self._longest_skip(source, best) >= _SKIPPED_WORDS

    def _longest_skip(self, source: SourceSegment, hypothesis: TokenHypothesis) -> int:
        """Return the length of the longest run of source words that were no target token's most attended word."""
        attended = set(hypothesis.attended())
        is_covered: list[bool] = []  # by word
        for position, surface in enumerate(self._source_vocabulary.surfaces(source.sentence.tokens)):
            if not is_covered or surface.startswith(" ") or UNSPACED.match(surface):
                is_covered.append(False)
            is_covered[-1] |= position in attended
        return max(map(len, bytes(is_covered).split(b"\1")))


def _parts_are_better(parts: Sequence[TranslatedSegment], whole: TranslatedSegment) -> bool:
    """Compare a sentence translated in parts with it translated whole: by lost spans first, then by confidence."""
    if (missed := sum(part.missed_spans for part in parts)) != whole.missed_spans:
        return missed < whole.missed_spans
    sizes = [len(part.segment.source_tokens) for part in parts]
    total = sum(part.segment.confidence * size for part, size in zip(parts, sizes, strict=True))
    return total > whole.segment.confidence * sum(sizes)
