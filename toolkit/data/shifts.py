"""Finds where two sides have slipped against each other: long sentences have long translations."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

_MAX_SHIFT = 10
_WINDOW = 100
_FEWEST_PAIRS = 20
_LEAST_CORRELATION = 0.5
_LEAST_LEAD = 0.3  # over the correlation of the pairs as they stand
_STANDARD_ERRORS = 4  # in a short window, chance alone gives high correlations


class Shift(NamedTuple):
    start: int
    distance: int  # the translation of pair N is the target of pair N + distance


def find_shift(sizes: NDArray[np.float32]) -> Shift | None:
    """`sizes` is (pairs, 2)."""
    if len(sizes) < _FEWEST_PAIRS:
        return None
    source = np.log(sizes[:, 0])
    target = np.pad(np.log(sizes[:, 1]), _MAX_SHIFT, mode="mean")
    shifted = np.lib.stride_tricks.sliding_window_view(target, len(sizes))  # (distances, pairs)
    window = min(_WINDOW, len(sizes))
    first = len(sizes) % window  # a slip lasts to the end, so that is where no pair may be spared
    sources = _standardize(source[first:], window)
    correlations = np.stack([(sources * _standardize(row[first:], window)).mean(axis=1) for row in shifted])
    least = np.maximum(correlations[_MAX_SHIFT] + _LEAST_LEAD, max(_LEAST_CORRELATION, _STANDARD_ERRORS / window**0.5))
    if not len(slipped := np.flatnonzero(correlations.max(axis=0) > least)):
        return None
    best, end = int(correlations[:, slipped[0]].argmax()), first + (int(slipped[0]) + 1) * window
    near = slice(max(0, end - 3 * window), end)
    as_given, moved = (source[near] - shifted[row, near] for row in (_MAX_SHIFT, best))
    usual = np.median(as_given)
    # The slip is where the shifted pairs begin to fit better than the given ones.
    gains = np.cumsum(np.abs(as_given - usual) - np.abs(moved - usual))
    return Shift(near.start + int(np.argmin([0, *gains[:-1]])), best - _MAX_SHIFT)


def _standardize(values: NDArray[np.float32], window: int) -> NDArray[np.float32]:
    rows = values.reshape(-1, window)
    standard: NDArray[np.float32] = (rows - rows.mean(axis=1, keepdims=True)) / (rows.std(axis=1, keepdims=True) + 1e-3)
    return standard
