"""The token-level layer beneath the text pipeline: sorts tokenised sentences into batches and searches each batch."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from edgenmt.runtime.backends.base import Backend, Capacity, Stepper
from edgenmt.runtime.errors import BundleError
from edgenmt.runtime.options import Deadline, DecodingOptions
from edgenmt.runtime.search.beam import beam_search, greedy_search
from edgenmt.runtime.search.constraints import Bans, standing_bans
from edgenmt.runtime.search.state import SearchState, TokenHypothesis
from edgenmt.runtime.search.stepper import BatchStepper, ListStepper
from edgenmt.runtime.text.tokenizer import NO_TOKENS, Sentence, Tokenizer


class SearchRequest(NamedTuple):
    """A tokenised sentence to translate, and what its caller needs beyond the decoding options."""

    source: Sentence
    with_attention: bool = False
    whole_beam: bool = False  # return `beam_size` hypotheses, for the caller to rerank
    prefix: Sentence = NO_TOKENS  # the target tokens that every hypothesis starts with; they may end in EOS


class TokenTranslator:
    """Translates tokenised sentences into token hypotheses on a backend, with no text processing before or after."""

    def __init__(self, backend: Backend, tokenizer: Tokenizer, max_batch_size: int) -> None:
        self._backend = backend
        self._tokenizer = tokenizer
        self._max_batch_size = max_batch_size

    def without_shortlist(self) -> "TokenTranslator":
        return TokenTranslator(self._backend.without_shortlist(), self._tokenizer, self._max_batch_size)

    def translate(
        self,
        requests: Sequence[SearchRequest],
        options: DecodingOptions,
        deadline: Deadline,
        on_result: Callable[[int, list[TokenHypothesis]], None],
    ) -> None:
        """Search all the sentences in batches, and call `on_result` with each one's index and hypotheses, best first.

        The calls come in any order, and from several threads. Hypotheses keep their whole batch's attention in memory,
        which is why they are handed over batch by batch and not returned at the end.
        """

        def translate_batch(indexes: list[int]) -> None:
            deadline.check()
            found = self._search([requests[index] for index in indexes], options, deadline)
            for index, hypotheses in zip(indexes, found, strict=True):
                on_result(index, hypotheses)

        if len(requests) == 1:
            translate_batch([0])
            return
        capacity = self._backend.capacity(options.beam_size)
        capacity = capacity._replace(sentences=min(capacity.sentences, self._max_batch_size))
        lengths = [len(request.source.ids) for request in requests]
        batches: list[list[int]] = []
        for whole_beam in (True, False):  # it changes when a search stops, so the two kinds never share a batch
            indexes = (index for index, request in enumerate(requests) if request.whole_beam == whole_beam)
            batches += batches_by_length(indexes, lengths, capacity)
        run_batches(translate_batch, batches, capacity.batches)

    def _search(
        self, batch: Sequence[SearchRequest], options: DecodingOptions, deadline: Deadline
    ) -> list[list[TokenHypothesis]]:
        """Run the encoder and the search for one batch, and return each sentence's hypotheses."""
        tokenizer = self._tokenizer
        sources = [request.source for request in batch]
        if batch[0].whole_beam:
            options = replace(options, num_hypotheses=options.beam_size)
        search = greedy_search if options.beam_size == 1 else beam_search
        # Each hypothesis can end only once, so twice the beam always leaves enough candidates to refill it.
        top_k = 1 if options.beam_size == 1 else 2 * options.beam_size
        banned = [
            standing_bans(each.source.ids, tokenizer.architecture == "subword", each.prefix.ids) for each in batch
        ]
        prefixes = [request.prefix for request in batch] if any(request.prefix.ids for request in batch) else []
        with_attention = options.return_attention or any(request.with_attention for request in batch)
        forced = [prefix.ids for prefix in prefixes]
        sizes = len(sources), top_k, len(tokenizer.target.tokens)
        if self._backend.takes_lists:
            listed = self._backend.decode_lists(sources, forced)
            stepper: Stepper = ListStepper(listed, banned, options.no_repeat_ngram_size, *sizes, with_attention, forced)
            return search(SearchState(stepper, tokenizer, sources, options, deadline, prefixes), options)
        bans = Bans(banned, options.no_repeat_ngram_size)
        scores_banned = bool(forced) and self._backend.step_graph.scores_banned
        if forced and not scores_banned and self._backend.fixed_shapes():
            raise BundleError(
                f"this bundle's format is too old to force or score a translation on {self._backend.name}; "
                "run `edgenmt export` on its checkpoint again"
            )
        with self._backend.decode(tokenizer.pack_sources(sources)._replace(forced=forced), options.beam_size) as steps:
            stepper = BatchStepper(steps, bans, *sizes, with_attention, forced, scores_banned)
            return search(SearchState(stepper, tokenizer, sources, options, deadline, prefixes), options)


def batches_by_length(indexes: Iterable[int], lengths: Sequence[int], capacity: Capacity) -> Iterator[list[int]]:
    """Group sentence indexes into batches of similar length that fit a backend's capacity, shortest first."""
    batch: list[int] = []
    for index in sorted(indexes, key=lengths.__getitem__):
        if batch and (len(batch) == capacity.sentences or (len(batch) + 1) * lengths[index] > capacity.batch_tokens):
            yield batch
            batch = []
        batch.append(index)
    if batch:
        yield batch


def run_batches(work: Callable[[list[int]], None], batches: list[list[int]], threads: int) -> None:
    """Call `work` on each batch, in up to `threads` threads that all end before this returns."""
    if threads == 1 or len(batches) < 2:
        for batch in batches:
            work(batch)
        return
    from concurrent.futures import ThreadPoolExecutor

    with ThreadPoolExecutor(threads) as pool:
        # The longest go first, so that the threads end together. An error cancels the batches that have not begun.
        list(pool.map(work, reversed(batches)))
