"""The order in which a run meets its batches, which can be taken up again at any step."""

import random
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from edgenmt.runtime.text.tokenizer import Tokenizer
from edgenmt.toolkit.data.augmentation import augment
from edgenmt.toolkit.data.batching import Example, encode_pair, group_by_length
from edgenmt.toolkit.data.corpus import Pair, shuffled_indexes
from edgenmt.toolkit.training.recipe import Recipe

# Pairs are sorted by length this many at a time, which bounds the memory that their tokens take.
_POOL_PAIRS = 50_000


@dataclass
class Position:
    """With the generator's state at the start of the epoch and of the pool, only one pool need be made again."""

    epoch_random: list[int]
    pool_random: list[int] | None = None  # None before an epoch's first pool
    epoch: int = 1
    pool: int = 0
    batch: int = 0  # how many of the pool's are done

    @classmethod
    def start(cls, seed: int) -> "Position":
        return cls(_state_of(random.Random(seed)))


def endless_batches(
    tokenizer: Tokenizer, pairs: Sequence[Pair], recipe: Recipe, position: Position
) -> Iterator[list[Example]]:
    """Each epoch is freshly shuffled and augmented. `position` is kept just past the batch last yielded."""
    pools = 1 + len(pairs) // _POOL_PAIRS
    while True:
        rng = _generator_at(position.epoch_random)
        shuffled = shuffled_indexes(len(pairs), rng)
        if position.pool_random:
            rng = _generator_at(position.pool_random)
        while position.pool < pools:
            position.pool_random = _state_of(rng)
            examples = [encode_pair(tokenizer, augment(pairs[i], rng)) for i in shuffled[position.pool :: pools]]
            if size := recipe.batch_sentences:
                groups = [examples[start : start + size] for start in range(0, len(examples), size)]
            else:
                groups = group_by_length(examples, recipe.batch_tokens)
            rng.shuffle(groups)
            while position.batch < len(groups):
                position.batch += 1
                yield groups[position.batch - 1]
            del examples, groups  # before the next pool is made
            position.pool, position.batch = position.pool + 1, 0
        position.epoch_random, position.pool_random = _state_of(rng), None
        position.epoch, position.pool = position.epoch + 1, 0


def _state_of(rng: random.Random) -> list[int]:
    return list(rng.getstate()[1])


def _generator_at(state: list[int]) -> random.Random:
    rng = random.Random()
    rng.setstate((random.Random.VERSION, tuple(state), None))
    return rng
