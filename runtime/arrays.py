"""Array types shared across the runtime."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

Ints = NDArray[np.int32]
Floats = NDArray[np.float32]
Indices = NDArray[np.intp]


def pad_rows(rows: Sequence[Sequence[int]]) -> Ints:
    """Stack rows of ids of unequal length into one array, padded with 0, which is PAD in every vocabulary."""
    if len(rows) == 1:
        return np.array(rows, np.int32)
    padded = np.zeros((len(rows), max(map(len, rows))), np.int32)
    for index, row in enumerate(rows):
        padded[index, : len(row)] = row
    return padded
