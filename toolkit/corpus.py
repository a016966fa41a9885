"""Reads parallel text and holds out a dev set."""

import logging
import random
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from edgenmt.runtime.text.lines import read_aligned_lines
from edgenmt.runtime.text.normalize import normalize
from edgenmt.toolkit.errors import CorpusError

logger = logging.getLogger(__name__)

# Far beyond any sentence. Attention's cost grows with the square of the length, so one such line could stall a run.
_MAX_CHARACTERS = 2000
_DEV_SHARE = 0.1
_MAX_DEV_SOURCES = 1000


class Pair(NamedTuple):
    source: str
    target: str


def read_corpus(source: Path, target: Path) -> list[Pair]:
    pairs: list[Pair] = []
    left_out: dict[str, list[int]] = {}
    for number, sides in enumerate(zip(*read_aligned_lines(source, target), strict=True), 1):
        pair = Pair(*map(normalize, sides))
        if not all(pair):
            left_out.setdefault("a blank side", []).append(number)
        elif max(map(len, pair)) > _MAX_CHARACTERS:
            left_out.setdefault(f"a side of over {_MAX_CHARACTERS:,} characters", []).append(number)
        else:
            pairs.append(pair)
    if not pairs:
        raise CorpusError(
            f"every pair of {source} and {target} has {' or '.join(left_out)}; give one sentence on each line of both"
        )
    for reason, numbers in left_out.items():
        logger.warning(f"{source}: pairs left out for {reason}: {len(numbers):,}, the first at line {numbers[0]:,}")
    return pairs


def hold_out_dev(pairs: Sequence[Pair], seed: int) -> tuple[list[Pair], list[Pair]]:
    """Split into training and dev pairs. All translations of one source stay together, so dev is really unseen."""
    sources = list(dict.fromkeys(pair.source for pair in pairs))
    if len(sources) < 2:
        raise CorpusError("the corpus has only one sentence, so none is left for a dev set; give more text")
    count = max(1, min(_MAX_DEV_SOURCES, int(len(sources) * _DEV_SHARE)))
    held = set(random.Random(seed).sample(sources, count))
    return [pair for pair in pairs if pair.source not in held], [pair for pair in pairs if pair.source in held]
