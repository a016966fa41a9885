"""Groups pairs into padded batches of similar length, in a shuffled order that can be resumed at any step."""

import random
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

from edgenmt.runtime.arrays import pad_rows
from edgenmt.runtime.text.reserved import BOS, EOS
from edgenmt.runtime.text.tokenizer import Sentence, TokenBatch, Tokenizer
from edgenmt.toolkit.data.corpus import Corpus, Pair, shuffled_indexes
from edgenmt.toolkit.training.settings import Recipe

Example = tuple[Sentence, Sentence]  # a tokenised source and target
Augment = Callable[[Pair, random.Random], Iterator[Pair]]  # gives what an epoch shows in place of a pair

# Pairs are sorted by length in pools of this many, which bounds the memory that their tokens take.
_POOL_PAIRS = 50_000
_SIZE_MULTIPLE = 8  # of the sentences in a large batch; a CPU compiles its kernels anew for each size


class Tokens(NamedTuple):
    """One side of a padded batch, as tensors. Lengths stay on the CPU, where PyTorch's LSTM wants them."""

    ids: Tensor
    lengths: Tensor
    spellings: Tensor | None

    @classmethod
    def of(cls, batch: TokenBatch, device: torch.device) -> "Tokens":
        ids = torch.from_numpy(batch.ids).to(device, torch.long)
        spellings = None if batch.spellings is None else torch.from_numpy(batch.spellings).to(device, torch.long)
        return cls(ids, torch.from_numpy(batch.lengths).long(), spellings)


class Batch(NamedTuple):
    """The inputs and labels of one training or validation step."""

    source: Tokens
    previous: Tokens  # what the decoder reads: BOS, then the target
    labels: Tensor  # (batch, target), what it must predict: the target, then EOS

    @property
    def target_tokens(self) -> int:
        return int(self.previous.lengths.sum())


def encode_pair(tokenizer: Tokenizer, pair: Pair) -> Example:
    return tokenizer.source.encode(pair.source), tokenizer.target.encode(pair.target)


def make_batch(tokenizer: Tokenizer, examples: Sequence[Example], device: torch.device) -> Batch:
    """Pad tokenised pairs into tensors on `device`."""
    sources = tokenizer.pack_sources([source for source, _ in examples])
    previous = tokenizer.pack_targets([Sentence([BOS, *target.ids], ["", *target.tokens]) for _, target in examples])
    labels = torch.from_numpy(pad_rows([[*target.ids, EOS] for _, target in examples]))
    return Batch(Tokens.of(sources, device), Tokens.of(previous, device), labels.to(device, torch.long))


def estimate_tokens(tokenizer: Tokenizer, pairs: Sequence[Pair]) -> int:
    """Estimate from a sample how many tokens an epoch has, counted as `--batch-tokens` counts them."""
    sample = pairs[:: 1 + len(pairs) // 1000]
    return sum(_length(encode_pair(tokenizer, pair)) for pair in sample) * len(pairs) // len(sample)


def _length(example: Example) -> int:
    source, target = example
    return max(len(source.ids), len(target.ids) + 1)


def group_by_length(examples: Iterable[Example], batch_tokens: int) -> list[list[Example]]:
    """Sort examples by length into batches of at most `batch_tokens` on their longer side, padding included."""
    groups: list[list[Example]] = []
    longest = 0
    # Source length comes first, since a batch without source padding takes the encoder's fast path.
    for example in sorted(examples, key=lambda example: (len(example[0].ids), len(example[1].ids))):
        longest = max(longest, _length(example))
        room = batch_tokens // longest
        if not groups or len(groups[-1]) >= (room - room % _SIZE_MULTIPLE if room > 4 * _SIZE_MULTIPLE else room):
            groups.append([])
            longest = _length(example)
        groups[-1].append(example)
    return groups


@dataclass
class DataPosition:
    """Where a run stands in its stream of batches.

    It holds the random state at the start of the epoch and of the pool, so resuming rebuilds only one pool.
    """

    epoch_random: list[int]
    pool_random: list[int] | None = None  # None before an epoch's first pool
    epoch: int = 1
    pool: int = 0
    batch: int = 0  # how many of the pool's batches are done

    @classmethod
    def start(cls, seed: int) -> "DataPosition":
        return cls(_state_of(random.Random(seed)))


def endless_batches(
    tokenizer: Tokenizer, corpus: Corpus, augment: Augment, recipe: Recipe, position: DataPosition
) -> Iterator[list[Example]]:
    """Yield training batches for ever, shuffled and augmented afresh each epoch, and advance `position` past each."""
    while True:
        pairs = corpus.resampled(position.epoch)
        pools = 1 + len(pairs) // _POOL_PAIRS
        rng = _generator_at(position.epoch_random)
        shuffled = shuffled_indexes(len(pairs), rng)
        if position.pool_random:
            rng = _generator_at(position.pool_random)
        while position.pool < pools:
            position.pool_random = _state_of(rng)
            augmented = (pair for i in shuffled[position.pool :: pools] for pair in augment(pairs[i], rng))
            examples = [encode_pair(tokenizer, pair) for pair in augmented]
            if size := recipe.batch_sentences:
                groups = [examples[start : start + size] for start in range(0, len(examples), size)]
            else:
                groups = group_by_length(examples, recipe.batch_tokens)
            rng.shuffle(groups)
            while position.batch < len(groups):
                position.batch += 1
                yield groups[position.batch - 1]
            del examples, groups  # before the next pool is made
            position.pool += 1
            position.batch = 0
        position.epoch_random = _state_of(rng)
        position.pool_random = None
        position.epoch += 1
        position.pool = 0


def _state_of(rng: random.Random) -> list[int]:
    return list(rng.getstate()[1])


def _generator_at(state: list[int]) -> random.Random:
    rng = random.Random()
    rng.setstate((random.Random.VERSION, tuple(state), None))
    return rng
