"""The one search, which every backend serves. docs/translating.md states its rules."""

from collections.abc import Sequence

from edgenmt.runtime.backends.base import Backend
from edgenmt.runtime.options import Deadline, DecodingOptions
from edgenmt.runtime.search.beam import beam_search, greedy_search
from edgenmt.runtime.search.constraints import Bans, standing_bans
from edgenmt.runtime.search.state import Frontier, Path
from edgenmt.runtime.search.stepper import BatchStepper
from edgenmt.runtime.text.tokenizer import Sentence, Tokenizer


def search(
    backend: Backend, tokenizer: Tokenizer, sources: Sequence[Sentence], options: DecodingOptions, deadline: Deadline
) -> list[list[Path]]:
    """The best paths for each source, best first."""
    deadline.check()
    # Each hypothesis can end only once, so twice the beam always leaves enough to refill it.
    run, count = (greedy_search, 1) if options.beam_size == 1 else (beam_search, 2 * options.beam_size)
    banned = [standing_bans(source.ids, tokenizer.architecture == "subword") for source in sources]
    lone = backend.single_sentence_decoder
    if lone and len(sources) == 1 and not options.no_repeat_ngram_size and lone.takes(sources[0], count):
        steps = lone.decode(sources[0], count, banned[0])
        try:
            return run(Frontier(steps, tokenizer, sources, options, deadline), options)
        finally:
            steps.release()
    with backend.decode(tokenizer.pack_sources(sources), options.beam_size) as decoding:
        bans, size = Bans(banned, options.no_repeat_ngram_size), len(tokenizer.target.tokens)
        feed = BatchStepper(decoding, bans, len(sources), count, size, options.return_attention)
        return run(Frontier(feed, tokenizer, sources, options, deadline), options)
