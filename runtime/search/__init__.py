"""The one search, which every backend serves. docs/translating.md states its rules."""

from collections.abc import Sequence

from edgenmt.runtime.backends.base import Backend
from edgenmt.runtime.options import Deadline, DecodingOptions
from edgenmt.runtime.search.beam import beam_search
from edgenmt.runtime.search.frontier import Frontier, Path
from edgenmt.runtime.search.greedy import greedy_search
from edgenmt.runtime.text.tokenizer import Tokenizer
from edgenmt.runtime.text.vocabularies import Sentence


def search(
    backend: Backend, tokenizer: Tokenizer, sources: Sequence[Sentence], options: DecodingOptions, deadline: Deadline
) -> list[list[Path]]:
    """The best paths for each source, best first."""
    deadline.check()
    with backend.decode(tokenizer.pack_sources(sources), options.beam_size) as decoding:
        frontier = Frontier(decoding, tokenizer, sources, options, deadline)
        return greedy_search(frontier, options) if options.beam_size == 1 else beam_search(frontier, options)
