"""Groups pairs into padded batches of like length."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from edgenmt.runtime.arrays import pad_rows
from edgenmt.runtime.text.reserved import BOS, EOS
from edgenmt.runtime.text.tokenizer import Sentence, TokenBatch, Tokenizer
from edgenmt.toolkit.data.corpus import Pair

Example = tuple[Sentence, Sentence]


class Tokens(NamedTuple):
    """A `TokenBatch` as tensors. Lengths stay on the CPU, where PyTorch's LSTM wants them."""

    ids: Tensor
    lengths: Tensor
    spellings: Tensor | None

    @classmethod
    def of(cls, batch: TokenBatch, device: torch.device) -> "Tokens":
        spellings = None if batch.spellings is None else torch.from_numpy(batch.spellings).to(device, torch.long)
        return cls(
            torch.from_numpy(batch.ids).to(device, torch.long), torch.from_numpy(batch.lengths).long(), spellings
        )


class Batch(NamedTuple):
    source: Tokens
    previous: Tokens  # what the decoder reads: the start mark, then the target
    labels: Tensor  # (batch, target), what it must predict: the target, then the end mark

    @property
    def target_tokens(self) -> int:
        return int(self.previous.lengths.sum())


def encode_pair(tokenizer: Tokenizer, pair: Pair) -> Example:
    return tokenizer.source.encode(pair.source), tokenizer.target.encode(pair.target)


def make_batch(tokenizer: Tokenizer, examples: Sequence[Example], device: torch.device) -> Batch:
    sources = tokenizer.pack_sources([source for source, _ in examples])
    previous = tokenizer.pack_targets([Sentence([BOS, *target.ids], ["", *target.tokens]) for _, target in examples])
    labels = torch.from_numpy(pad_rows([[*target.ids, EOS] for _, target in examples]))
    return Batch(Tokens.of(sources, device), Tokens.of(previous, device), labels.to(device, torch.long))


def group_by_length(examples: Iterable[Example], batch_tokens: int) -> list[list[Example]]:
    """Batches of at most `batch_tokens` on their longer side, padding included."""
    groups: list[list[Example]] = []
    longest = 0
    # Source length comes first, since a batch without source padding takes the encoder's fast path.
    for example in sorted(examples, key=lambda example: (len(example[0].ids), len(example[1].ids))):
        length = max(len(example[0].ids), len(example[1].ids) + 1)
        longest = max(longest, length)
        if not groups or longest * (len(groups[-1]) + 1) > batch_tokens:
            groups.append([])
            longest = length
        groups[-1].append(example)
    return groups
