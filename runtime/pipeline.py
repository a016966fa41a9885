"""Takes texts through the model: sentences, batches, a second try where the first went wrong, and text again."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import chain, islice
from typing import NamedTuple

from edgenmt.runtime.assembly import Assembler, Draft, make_translation, moved
from edgenmt.runtime.backends.base import Backend, Capacity
from edgenmt.runtime.bundle.bundle import Bundle
from edgenmt.runtime.documents.html import escape_strays
from edgenmt.runtime.options import Deadline, DecodingOptions
from edgenmt.runtime.results import Translation
from edgenmt.runtime.search import search
from edgenmt.runtime.search.batching import batches_by_length, run_all
from edgenmt.runtime.search.state import Path
from edgenmt.runtime.text.glossary import Glossary
from edgenmt.runtime.text.segment import Piece, Segmenter
from edgenmt.runtime.text.tokenizer import Vocabulary
from edgenmt.runtime.text.words import UNSPACED

_RETRY_NGRAM_SIZE = 3


class _Call(NamedTuple):
    backend: Backend
    capacity: Capacity
    deadline: Deadline


class Pipeline:
    def __init__(self, bundle: Bundle, glossary: Glossary | None, max_batch_size: int) -> None:
        self._tokenizer, self._max_batch_size = bundle.tokenizer, max_batch_size
        shortlist = bundle.read_shortlist()
        self._segmenter = Segmenter(
            bundle.info, bundle.tokenizer, shortlist.translations if shortlist else (), glossary
        )
        self._assembler = Assembler(bundle.tokenizer.target)

    def translate(self, backend: Backend, texts: Sequence[str], options: DecodingOptions) -> list[Translation]:
        call = _Call(backend, backend.capacity(options.beam_size), Deadline(options.timeout))
        if options.format == "text":
            return self._translate(call, texts, options)
        sources = [escape_strays(text, call.deadline) for text in texts]
        results = self._translate(call, [source.text for source in sources], options)
        return [
            replace(result, segments=moved(result.segments, source.typed_offset))
            for result, source in zip(results, sources, strict=True)
        ]

    def _translate(self, call: _Call, texts: Sequence[str], options: DecodingOptions) -> list[Translation]:
        pieces, counts = list[Piece](), []
        for text in texts:
            before = len(pieces)
            pieces += self._segmenter.pieces(
                text, options.format == "html", call.capacity.sentence_tokens, call.deadline
            )
            counts.append(len(pieces) - before)
        drafts = iter(self._drafts(call, pieces, options))
        return [
            make_translation(text, chain(*islice(drafts, count))) for text, count in zip(texts, counts, strict=True)
        ]

    def _drafts(self, call: _Call, pieces: Sequence[Piece], options: DecodingOptions) -> list[list[Draft]]:
        """For each piece, its draft, or those of its parts."""
        found = self._first_drafts(call, pieces, options)
        drafts = [[draft] for draft, _ in found]
        if not any(divide or draft.repeated for draft, divide in found):
            return drafts
        # A loop may have taken the place of a sentence's end, so the search gets another try without one.
        if looping := [index for index, (draft, _) in enumerate(found) if draft.repeated]:
            second = [pieces[index] for index in looping]
            second = [self._segmenter.as_sentence(piece) if piece.is_label else piece for piece in second]
            strict = replace(options, no_repeat_ngram_size=options.no_repeat_ngram_size or _RETRY_NGRAM_SIZE)
            for index, (draft, _) in zip(looping, self._first_drafts(call, second, strict), strict=True):
                if not pieces[index].is_label or draft.segment.confidence > drafts[index][0].segment.confidence:
                    drafts[index] = [draft._replace(repeated=True)]
        divided = {index: self._segmenter.halves(pieces[index]) for index, (_, divide) in enumerate(found) if divide}
        if divided := {index: parts for index, parts in divided.items() if len(parts) > 1}:
            again = iter(self._drafts(call, [part for parts in divided.values() for part in parts], options))
            for index, parts in divided.items():
                if are_better(halves := list(chain(*islice(again, len(parts)))), drafts[index][0]):
                    drafts[index] = halves
        return drafts

    def _first_drafts(self, call: _Call, pieces: Sequence[Piece], options: DecodingOptions) -> list[tuple[Draft, bool]]:
        """Each with whether to try the piece in halves."""
        found: dict[int, tuple[Draft, bool]] = {}

        def translate(batch: list[int]) -> None:
            searched = options
            if any(pieces[index].layout for index in batch):
                # With placeholders, the best is chosen from the whole beam. That moves the search's end.
                wanted = options.beam_size if pieces[batch[0]].has_placeholders else options.num_hypotheses
                searched = replace(options, return_attention=True, num_hypotheses=wanted)
            sentences = [pieces[index].sentence for index in batch]
            best = search(call.backend, self._tokenizer, sentences, searched, call.deadline)
            for index, paths in zip(batch, best, strict=True):
                draft = self._assembler.draft(pieces[index], paths, options)
                found[index] = draft, is_worth_dividing(pieces[index], draft, paths[0], self._tokenizer.source)

        if len(pieces) == 1 and pieces[0].fixed is None:
            translate([0])
            return [found[0]]
        capacity = call.capacity._replace(sentences=min(call.capacity.sentences, self._max_batch_size))
        groups: tuple[list[int], list[int]] = [], []
        for index, piece in enumerate(pieces):
            if piece.fixed is None:
                groups[piece.has_placeholders].append(index)
            else:
                found[index] = self._assembler.draft(piece, [], options), False
        batches = [
            [group[member] for member in batch]
            for group in reversed(groups)
            for batch in batches_by_length([len(pieces[index].sentence.ids) for index in group], capacity)
        ]
        run_all(translate, batches, capacity)
        return [found[index] for index in range(len(pieces))]


# Chosen on the TED and Multi30k dev sets.
_DOUBTFUL = 0.7  # confidence
_LONG = 16  # tokens
_SKIPPED_WORDS = 3
_CROWD = 4  # placeholders, of which a model soon loses count


def is_worth_dividing(piece: Piece, draft: Draft, path: Path, vocabulary: Vocabulary) -> bool:
    if draft.missed and piece.layout and len(piece.layout.kept) >= _CROWD:
        return True
    if draft.segment.confidence >= _DOUBTFUL or path.truncated:
        return False
    if piece.pauses:
        return True
    return len(piece.sentence.ids) >= _LONG and _most_skipped(piece, path, vocabulary) >= _SKIPPED_WORDS


def are_better(parts: Sequence[Draft], whole: Draft) -> bool:
    if (lost := sum(len(part.missed) for part in parts)) != len(whole.missed):
        return lost < len(whole.missed)
    sizes = [len(part.segment.source_tokens) for part in parts]
    total = sum(part.segment.confidence * size for part, size in zip(parts, sizes, strict=True))
    return total > whole.segment.confidence * sum(sizes)


def _most_skipped(piece: Piece, path: Path, vocabulary: Vocabulary) -> int:
    """The longest run of source words that no target token attended to most."""
    attended, seen = set(map(path.attended, range(len(path.ids)))), list[bool]()
    for position, surface in enumerate(vocabulary.surfaces(piece.sentence.tokens)):
        if not seen or surface.startswith(" ") or UNSPACED.match(surface):
            seen.append(False)
        seen[-1] |= position in attended
    return max(map(len, bytes(seen).split(b"\1")))
