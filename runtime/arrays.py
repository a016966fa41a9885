"""NumPy and its array types, for the modules that a translation on the native kernel imports.

That path needs no array, and importing NumPy would be a quarter of its start-up. So `np` imports it at its first use.
"""

from collections.abc import Sequence
from importlib import import_module
from typing import TYPE_CHECKING, Any

__all__ = ["Array", "Floats", "Indices", "Ints", "np", "pad_rows"]

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

    Array = NDArray[Any]
    Ints = NDArray[np.int32]
    Floats = NDArray[np.float32]
    Indices = NDArray[np.intp]
else:

    class _LazyNumPy:
        def __getattr__(self, name: str) -> Any:
            setattr(self, name, value := getattr(import_module("numpy"), name))
            return value

    np = _LazyNumPy()
    Array = Ints = Floats = Indices = Any


def pad_rows(rows: Sequence[Sequence[int]]) -> Ints:
    """Stack rows of ids of unequal length into one array, padded with 0, which is PAD in every vocabulary."""
    if len(rows) == 1:
        return np.array(rows, np.int32)
    padded = np.zeros((len(rows), max(map(len, rows))), np.int32)
    for index, row in enumerate(rows):
        padded[index, : len(row)] = row
    return padded
