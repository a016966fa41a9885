"""Samples the tokens that a step's softmax runs over. On a CPU, the whole vocabulary would take a third of the step."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from edgenmt.runtime.text.reserved import EOS
from edgenmt.runtime.text.tokenizer import Tokenizer
from edgenmt.toolkit.data.corpus import Pair

_COUNTED_PAIRS = 20_000


class Candidates(NamedTuple):
    ids: Tensor  # ascending
    multiplicities: Tensor  # how many tokens each stands for, which keeps the softmax's denominator unbiased


class CandidateSampler:
    """Takes a batch's own labels, and about `others` more, of which the common ones are likelier."""

    def __init__(self, tokenizer: Tokenizer, pairs: Sequence[Pair], others: int) -> None:
        sample = pairs[:: 1 + len(pairs) // _COUNTED_PAIRS]
        ids = [token for pair in sample for token in (*tokenizer.target.encode(pair.target).ids, EOS)]
        self._weights = (torch.bincount(torch.tensor(ids), minlength=len(tokenizer.target.tokens)) + 0.5).sqrt()
        self._others = others

    def draw(self, labels: Tensor) -> Candidates:
        weights = self._weights.index_fill(0, labels, 0)
        chances = (weights * self._others / weights.sum()).clamp(max=1).index_fill(0, labels, 1)
        ids = (torch.rand(len(chances)) < chances).nonzero().squeeze(1)
        return Candidates(ids, 1 / chances[ids])
