"""Holds a lone sentence's graphs against the shortlist's step, which has been held against PyTorch."""

import numpy as np

from edgenmt.runtime.backends.cpu import CpuBackend
from edgenmt.runtime.bundle import Bundle
from edgenmt.runtime.samples import read_samples
from edgenmt.runtime.search.bans import Bans, standing_bans
from edgenmt.runtime.search.batch_feed import BatchFeed
from edgenmt.runtime.text.reserved import BOS
from edgenmt.runtime.text.vocabularies import Sentence

# The parents of each step's hypotheses, by the number of candidates asked for.
_PARENTS = {1: ([0], [0], [0]), 4: ([0], [0, 0], [1, 0], [1, 1])}


def largest_lone_gap(bundle: Bundle, backend: CpuBackend) -> float:
    """In log-probability, when both read the same tokens."""
    assert backend.lone_decoder
    tokenizer, gaps = bundle.tokenizer, []
    spellings = tokenizer.speller.target.spell([""]) if tokenizer.speller else None
    for sample in read_samples(bundle):
        source = Sentence(sample["source_ids"], sample["source_tokens"])
        banned = standing_bans(source.ids, ban_unknown=False)
        for count, steps in _PARENTS.items():
            lone, tokens = backend.lone_decoder.decode(source, count, banned), [BOS]
            with backend.decode(tokenizer.pack_sources([source]), len(steps[-1])) as decoding:
                batched = BatchFeed(decoding, Bans([banned], 0), 1, count, len(tokenizer.target.tokens), False)
                for parents in steps:
                    hypotheses = (tokens * 2)[: len(parents)], parents, [0.0] * len(parents), spellings
                    [(best, _, expected)], [(lone_best, _, found)] = batched.step(*hypotheses), lone.step(*hypotheses)
                    gaps += [abs(one - other) for one, other in zip(expected, found, strict=True)]
                    # A greedy step must be given its own best token, which a near tie may make another one.
                    tokens = list(lone_best if count == 1 else best)
            lone.release()
    return float(np.max(gaps))  # unlike `max`, this keeps a NaN
