"""Each target token's share of the gates and row of the output matrix, computed when a shortlist first holds it.

All of them at load would double the start-up time, and most are never needed.
"""

import mmap
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from edgenmt.runtime.arrays import Floats, Ints
from edgenmt.runtime.backends.sessions import Session, direct_run

_MAX_BYTES = 64 << 20  # a larger vocabulary's tables start afresh when they fill this


class Tables(NamedTuple):
    """Indexed by token id. Rows that are never written take no memory."""

    gates: NDArray[Any]
    rows: Floats
    filled: NDArray[np.bool_]


class TokenRows:
    def __init__(self, session: Session, common: Ints, vocabulary_size: int) -> None:
        self._run, self._common, self._size = direct_run(session), common, vocabulary_size
        self._tables = self._new_tables()

    def covering(self, tokens: Ints) -> Tables:
        """Tables that hold these tokens and the common ones. Two threads at worst write the same row twice."""
        tables = self._tables
        if not tables.filled[tokens].all():
            if np.count_nonzero(tables.filled) * (tables.gates[0].nbytes + tables.rows[0].nbytes) > _MAX_BYTES:
                tables = self._tables = self._new_tables()
            missing = np.array(sorted(set(tokens[~tables.filled[tokens]].tolist())), np.int32)
            if len(missing):
                tables.gates[missing], tables.rows[missing] = self._run(["gates", "rows"], {"tokens": missing}, None)
                tables.filled[missing] = True
        return tables

    def _new_tables(self) -> Tables:
        gates, rows = self._run(["gates", "rows"], {"tokens": self._common}, None)
        tables = Tables(self._empty_like(gates), self._empty_like(rows), np.zeros(self._size, np.bool_))
        tables.gates[self._common], tables.rows[self._common], tables.filled[self._common] = gates, rows, True
        return tables

    def _empty_like(self, rows: NDArray[Any]) -> NDArray[Any]:
        # NumPy would ask for huge pages, and then one row would take two megabytes.
        pages = mmap.mmap(-1, self._size * rows[0].nbytes, access=mmap.ACCESS_COPY)
        return np.frombuffer(pages, rows.dtype).reshape(self._size, -1)
