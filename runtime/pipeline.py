"""The text pipeline: segments each text, translates the segments, retries those that went wrong, and joins them."""

import copy
import math
import re
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import chain, islice, repeat

from edgenmt.runtime.assembly import Assembler, TranslatedSegment, join_segments, joined_parts, with_offsets
from edgenmt.runtime.backends.base import Backend
from edgenmt.runtime.bundle.bundle import Bundle
from edgenmt.runtime.documents.html import escape_strays
from edgenmt.runtime.errors import InputError
from edgenmt.runtime.options import Deadline, DecodingOptions
from edgenmt.runtime.results import ScoringResult, Translation
from edgenmt.runtime.search.batching import SearchRequest, TokenTranslator
from edgenmt.runtime.search.coverage import uncovered_runs
from edgenmt.runtime.search.state import TokenHypothesis
from edgenmt.runtime.text.glossary import Glossary
from edgenmt.runtime.text.prefix import after_prefix, share_prefix, starts_with
from edgenmt.runtime.text.segment import Segmenter, SourceSegment, find_sentences

_RETRY_NGRAM_SIZE = 3
# When to retry a sentence in halves. Chosen on the TED and Multi30k dev sets.
_LOW_CONFIDENCE = 0.7
_LONG_SENTENCE = 16  # tokens
_SKIPPED_WORDS = 3
_MANY_PLACEHOLDERS = 4
_MAX_SCORED_TOKENS = 1000
_MAX_SCORED_CHARACTERS = 5000


class TextPipeline(ABC):
    """What a `Translator` runs: one model, or two in a chain."""

    @abstractmethod
    def with_glossary(self, terms: Mapping[str, str]) -> "TextPipeline":
        """Return a pipeline for the same models that has these glossary terms too."""

    def translate(
        self, texts: Sequence[str], options: DecodingOptions, deadline: Deadline, prefixes: Sequence[str] = ()
    ) -> list[Translation]:
        """Return one translation for each text. `prefixes` is empty, or has the start of each, which may be empty."""
        if options.format == "text":
            return self.translate_escaped(texts, options, deadline, prefixes)
        sources = [escape_strays(text, deadline) for text in deadline.watch(texts)]
        results = self.translate_escaped([text for text, _ in sources], options, deadline, prefixes)
        return [
            result if len(escaped) == len(text) else with_offsets(result, offsets)
            for result, text, (escaped, offsets) in zip(deadline.watch(results), texts, sources, strict=True)
        ]

    @abstractmethod
    def translate_escaped(
        self, texts: Sequence[str], options: DecodingOptions, deadline: Deadline, prefixes: Sequence[str] = ()
    ) -> list[Translation]:
        """Translate plain texts, or HTML that has no stray `<` or `&`."""

    @abstractmethod
    def score(self, pairs: Sequence[tuple[str, str]], deadline: Deadline) -> list[ScoringResult]:
        """Score each target as the translation of its source."""


class Pipeline(TextPipeline):
    """Translates whole texts with one model, by putting the text processing before and after a `TokenTranslator`."""

    def __init__(self, bundle: Bundle, backend: Backend, max_batch_size: int) -> None:
        self.backend = backend
        self._glossary: Glossary | None = None
        self._source_vocabulary = bundle.tokenizer.source
        self._target_language = bundle.info.target_language
        self._segmenter = Segmenter(
            bundle.info, bundle.tokenizer, bundle.read_shortlist(), bundle.read_known_words(), bundle.read_memory()
        )
        self._token_translator = TokenTranslator(backend, bundle.tokenizer, max_batch_size)
        self._assembler = Assembler(bundle)

    def warmup(self) -> None:
        """Prepare the backend, and build the tables that are otherwise built when a text first needs them."""
        self.backend.warmup()
        # The bans of a retry import NumPy, which the native kernel otherwise does without.
        options = DecodingOptions(beam_size=1, max_decoding_length=2, no_repeat_ngram_size=_RETRY_NGRAM_SIZE)
        self.translate(["Warm up. Qxz, 1 <b>more</b>."], options, Deadline(None))

    def with_glossary(self, terms: Mapping[str, str]) -> "Pipeline":
        extended = copy.copy(self)
        extended._glossary = Glossary(terms, self._glossary)
        return extended

    def translate_escaped(
        self,
        texts: Sequence[str],
        options: DecodingOptions,
        deadline: Deadline,
        prefixes: Sequence[str] = (),
        glossaries: Sequence[Glossary | None] = (),
    ) -> list[Translation]:
        """The sentences of all the texts are batched together. `glossaries` gives each text one of its own."""
        is_html, max_tokens = options.format == "html", self.backend.capacity(options.beam_size).sentence_tokens
        by_text = [
            self._segmenter.split(self._segmenter.scan(text, is_html, glossary, max_tokens, deadline))
            for text, glossary in zip(texts, glossaries or repeat(self._glossary), strict=False)
        ]
        translated = iter(self._translate_with_retries(list(chain.from_iterable(by_text)), options, deadline))
        results = [list(islice(translated, len(segments))) for segments in deadline.watch(by_text)]
        if prefixes:
            self._force_prefixes(prefixes, by_text, results, options, deadline)
        joined = [
            join_segments(text, chain(*parts)) for text, parts in zip(deadline.watch(texts), results, strict=True)
        ]
        for index, prefix in enumerate(prefixes):
            if prefix.strip() and not by_text[index]:
                joined[index] = replace(joined[index], text=after_prefix(prefix, texts[index]))
        return joined

    def score(
        self, pairs: Sequence[tuple[str, str]], deadline: Deadline, glossaries: Sequence[Glossary | None] = ()
    ) -> list[ScoringResult]:
        limit = min(self.backend.capacity(1).sentence_tokens, _MAX_SCORED_TOKENS)
        results: dict[int, ScoringResult] = {}
        requests: dict[int, SearchRequest] = {}
        for index, ((source, target), glossary) in enumerate(
            zip(pairs, glossaries or repeat(self._glossary), strict=False)
        ):
            if max(len(source), len(target)) > _MAX_SCORED_CHARACTERS:
                raise InputError(
                    f"pair {index + 1} has over {_MAX_SCORED_CHARACTERS:,} characters; score its sentences"
                )
            sentence, masking = self._segmenter.undivided(
                self._segmenter.scan(source, False, glossary, limit, deadline)
            )
            if len(sentence.ids) > limit:
                raise InputError(f"source {index + 1} has over {limit:,} tokens; score its sentences")
            if sentence.ids:
                whole = self._assembler.mask_target(target, masking, is_html=False, is_whole=True)
                requests[index] = SearchRequest(sentence, prefix=whole.sentence)
            else:  # with nothing to translate, only a copy is right
                score = 0.0 if source.split() == target.split() else -math.inf
                results[index] = ScoringResult(score=score, log_probability=score, tokens=[])
        indexes = list(requests)

        def record(request: int, hypotheses: list[TokenHypothesis]) -> None:
            score, tokens = hypotheses[0].score, hypotheses[0].tokens
            total = score * (len(tokens) + 1)
            results[indexes[request]] = ScoringResult(score=score, log_probability=total, tokens=tokens)

        scorer = self._token_translator.without_shortlist()
        scorer.translate(list(requests.values()), DecodingOptions(beam_size=1), deadline, record)
        return [results[index] for index in range(len(pairs))]

    def _force_prefixes(
        self,
        prefixes: Sequence[str],
        by_text: Sequence[Sequence[SourceSegment]],
        results: list[list[list[TranslatedSegment]]],
        options: DecodingOptions,
        deadline: Deadline,
    ) -> None:
        """Search again for each segment whose translation in `results` does not start with its share of a prefix.

        One that does is kept, since the same text may be tokenised otherwise, or end inside one of the model's tokens.
        """
        forced: dict[tuple[int, int], SourceSegment] = {}
        for text, (prefix, segments) in enumerate(zip(prefixes, by_text, strict=True)):
            if not (prefix.strip() and segments):
                continue
            clean = segments[0].parent.clean
            whole = join_segments(clean.typed, chain(*results[text])).text
            if options.num_hypotheses == 1 and starts_with(whole, prefix):
                continue
            edges = [0, *(clean.typed_offset(edge) for each in segments for edge in (each.start, each.end)), None]
            gaps = [clean.typed[start:end] for start, end in zip(edges[::2], edges[1::2], strict=True)]
            unforced = [joined_parts(clean.typed, parts) for parts in deadline.watch(results[text])]
            for index, share in enumerate(share_prefix(prefix, gaps, unforced, self._end_of_target_sentence)):
                segment = segments[index]
                holds = unforced[index] == share.text if share.is_whole else starts_with(unforced[index], share.text)
                if holds and (options.num_hypotheses == 1 or segment.fixed_translation is not None):
                    continue
                if segment.from_memory:
                    segment = self._segmenter.without_memory(segment)
                if segment.fixed_translation is None:
                    start = self._assembler.mask_target(
                        share.text, segment.masking, is_html=clean.is_html, is_whole=share.is_whole
                    )
                    forced[text, index] = segment._replace(prefix=start)
                else:
                    copied = after_prefix(share.text, segment.fixed_translation)
                    forced[text, index] = segment._replace(fixed_translation=copied, from_memory=False)
        translated, _ = self._translate_once(list(forced.values()), options, deadline)
        for (text, index), result in zip(forced, translated, strict=True):
            results[text][index] = [result]

    def _end_of_target_sentence(self, text: str) -> int:
        """Return where the first sentence of a text in the target language ends."""
        plain = re.sub(r"\s", " ", text[:_MAX_SCORED_CHARACTERS])
        end = next(find_sentences(plain, self._target_language, Deadline(None)))[1]
        return end if end < len(plain) else len(text)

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
                alike[id(segment.parent), segment.text, segment.masking is None, id(segment.prefix)].append(index)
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
        requests = [
            SearchRequest(each.sentence, each.needs_attention, each.needs_reranking, each.forced_tokens)
            for each in searched
        ]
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
        if len(source.sentence.ids) < _LONG_SENTENCE:
            return False
        runs = uncovered_runs(self._source_vocabulary.surfaces(source.sentence.tokens), best.attended())
        return any(len(run) >= _SKIPPED_WORDS for run in runs)


def _parts_are_better(parts: Sequence[TranslatedSegment], whole: TranslatedSegment) -> bool:
    """Compare a sentence translated in parts with it translated whole: by lost spans first, then by confidence."""
    if (missed := sum(part.missed_spans for part in parts)) != whole.missed_spans:
        return missed < whole.missed_spans
    sizes = [len(part.segment.source_tokens) for part in parts]
    total = sum(part.segment.confidence * size for part, size in zip(parts, sizes, strict=True))
    return total > whole.segment.confidence * sum(sizes)
