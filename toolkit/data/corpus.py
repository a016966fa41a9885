"""Sentence pairs in memory, and the dev set held out of them."""

import hashlib
import random
from array import array
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple, overload

import numpy as np
from numpy.typing import NDArray

from edgenmt.toolkit.errors import CorpusError

_DEV_SHARE = 0.1
_MAX_DEV_SOURCES = 1000
_ROWS_AT_ONCE = 1 << 16


class Pair(NamedTuple):
    """A source sentence and its translation."""

    source: str
    target: str


class RawPair(NamedTuple):
    """A pair as a reader found it in a file, before cleaning."""

    line: int
    source: str
    target: str
    problem: str = ""  # why cleaning must leave it out, if the reader knows a reason


class Corpus(Sequence[Pair]):
    """Sentence pairs, stored in one UTF-8 buffer. As Python objects, each pair would take some 200 bytes more."""

    def __init__(self, text: bytearray, bounds: NDArray[np.int64], weights: NDArray[np.float32] | None = None) -> None:
        self.weights = weights  # how often each pair is seen in an epoch; None is once
        self._text = text
        self._bounds = bounds  # (pairs, 3): where the source starts, where the target starts, and where that ends

    @classmethod
    def of(cls, pairs: Iterable[Pair]) -> "Corpus":
        """Pack `pairs` into a new corpus."""
        text = bytearray()
        bounds = array("q")
        for source, target in pairs:
            bounds.append(len(text))
            text += source.encode()
            bounds.append(len(text))
            text += target.encode()
            bounds.append(len(text))
        return cls(text, np.frombuffer(bounds, np.int64).reshape(-1, 3))

    def __len__(self) -> int:
        return len(self._bounds)

    @overload
    def __getitem__(self, index: int) -> Pair: ...

    @overload
    def __getitem__(self, index: slice | NDArray[np.bool_]) -> "Corpus": ...

    def __getitem__(self, index: int | slice | NDArray[np.bool_]) -> "Pair | Corpus":
        if isinstance(index, slice | np.ndarray):
            return Corpus(self._text, self._bounds[index], None if self.weights is None else self.weights[index])
        start, middle, end = self._bounds[index].tolist()
        return Pair(self._text[start:middle].decode(), self._text[middle:end].decode())

    def __iter__(self) -> Iterator[Pair]:
        text = self._text
        return (Pair(text[start:middle].decode(), text[middle:end].decode()) for start, middle, end in self._rows())

    def resampled(self, seed: int = 0) -> "Corpus":
        """Return one epoch's pairs, each as often as its weight says. A fraction is a chance."""
        if self.weights is None:
            return self
        copies = (self.weights + np.random.default_rng(seed).random(len(self))).astype(np.int64)
        if not copies.any():
            copies[self.weights.argmax()] = 1
        return Corpus(self._text, self._bounds.repeat(copies, axis=0))

    def sizes(self) -> NDArray[np.float32]:
        """The length in bytes of each source and target, with shape (pairs, 2)."""
        return np.diff(self._bounds).astype(np.float32)

    def fingerprint(self) -> str:
        """A SHA-256 of the pairs in order. Saved runs record it, so its definition must not change."""
        digest = hashlib.sha256()
        for start, middle, end in self._rows():
            digest.update(self._text[start:middle] + b"\t" + self._text[middle:end] + b"\n")
        return digest.hexdigest()

    def _rows(self) -> Iterator[list[int]]:
        for start in range(0, len(self), _ROWS_AT_ONCE):
            yield from self._bounds[start : start + _ROWS_AT_ONCE].tolist()


def shuffled_indexes(count: int, rng: random.Random) -> Sequence[int]:
    """A random permutation of `range(count)`, in a compact array."""
    return array("q", rng.sample(range(count), count))


def hold_out_dev(pairs: Corpus, seed: int) -> tuple[Corpus, Corpus]:
    """Split into training and dev pairs. All translations of one source stay together, so dev is really unseen."""
    hashes = np.fromiter((hash(pair.source) for pair in pairs), np.int64, len(pairs))
    # Hashes differ from one process to the next, so sources are chosen by their first occurrence.
    firsts = np.sort(np.unique(hashes, return_index=True)[1])
    if len(firsts) < 2:
        raise CorpusError("the corpus has only one sentence, so none is left for a dev set; give more text")
    count = max(1, min(_MAX_DEV_SOURCES, int(len(firsts) * _DEV_SHARE)))
    held = np.isin(hashes, hashes[firsts[random.Random(seed).sample(range(len(firsts)), count)]])
    return pairs[~held], pairs[held]
