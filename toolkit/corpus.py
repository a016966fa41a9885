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

_DEV_SHARE = 0.1
_MAX_DEV_SOURCES = 1000


class Pair(NamedTuple):
    source: str
    target: str


def read_corpus(source: Path, target: Path) -> list[Pair]:
    sides = read_aligned_lines(source, target)
    pairs = [Pair(normalize(left), normalize(right)) for left, right in zip(*sides, strict=True)]
    blank = [number for number, pair in enumerate(pairs, 1) if not all(pair)]
    if len(blank) == len(pairs):
        raise CorpusError(f"no line has text in both {source} and {target}; line N of one must translate line N of the other")
    if blank:
        logger.warning(f"left out {len(blank):,} pairs of {source} with a blank side, the first at line {blank[0]:,}")
    return [pair for pair in pairs if all(pair)]


def hold_out_dev(pairs: Sequence[Pair], seed: int) -> tuple[list[Pair], list[Pair]]:
    """Split into training and dev pairs. All translations of one source stay together, so dev is really unseen."""
    sources = list(dict.fromkeys(pair.source for pair in pairs))
    if len(sources) < 2:
        raise CorpusError("the corpus has only one sentence, so none is left for a dev set; give more text")
    count = max(1, min(_MAX_DEV_SOURCES, int(len(sources) * _DEV_SHARE)))
    held = set(random.Random(seed).sample(sources, count))
    return [pair for pair in pairs if pair.source not in held], [pair for pair in pairs if pair.source in held]
