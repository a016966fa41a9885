"""Each target token's share of the gates and row of the output matrix, computed when a shortlist first holds it.

All of them at load would double the start-up time, and most are never needed.
"""

import mmap
from collections.abc import Collection
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from edgenmt.runtime.arrays import Floats, Ints
from edgenmt.runtime.backends.onnxruntime.sessions import GraphSession

_MAX_BYTES = 64 << 20  # a larger vocabulary's tables start afresh when they fill this


class Tables(NamedTuple):
    """Indexed by token id. Rows that are never written take no memory."""

    gates: NDArray[Any]
    rows: Floats
    filled: set[int]


class TokenRows:
    def __init__(self, session: GraphSession, common: Ints, vocabulary_size: int) -> None:
        self._session = session
        self._common = common
        self._size = vocabulary_size
        self._tables = self._new_tables()

    def covering(self, tokens: Collection[int]) -> Tables:
        """Tables that hold these tokens and the common ones. Two threads at worst write the same row twice."""
        tables = self._tables
        if not tables.filled.issuperset(tokens):
            if len(tables.filled) * (tables.gates[0].nbytes + tables.rows[0].nbytes) > _MAX_BYTES:
                tables = self._tables = self._new_tables()
            if missing := [token for token in tokens if token not in tables.filled]:
                ids = np.array(missing, np.int32)
                tables.gates[ids], tables.rows[ids] = self._compute(ids)
                tables.filled.update(missing)
        return tables

    def _new_tables(self) -> Tables:
        gates, rows = self._compute(self._common)
        tables = Tables(self._empty_like(gates), self._empty_like(rows), set(self._common.tolist()))
        tables.gates[self._common], tables.rows[self._common] = gates, rows
        return tables

    def _compute(self, tokens: Ints) -> tuple[NDArray[Any], Floats]:
        computed = self._session.run({"tokens": tokens}, {})
        return computed["gates"], computed["rows"]

    def _empty_like(self, rows: NDArray[Any]) -> NDArray[Any]:
        # NumPy would ask for huge pages, and then one row would take two megabytes.
        pages = mmap.mmap(-1, self._size * rows[0].nbytes, access=mmap.ACCESS_COPY)
        return np.frombuffer(pages, rows.dtype).reshape(self._size, -1)
