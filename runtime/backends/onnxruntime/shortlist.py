"""Decoder steps on the CPU that score only each sentence's shortlist. To the search, other tokens are banned."""

import mmap
from collections.abc import Collection
from itertools import repeat
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from edgenmt.runtime.arrays import Floats, Indices, Ints, pad_rows
from edgenmt.runtime.backends.onnxruntime.sessions import CpuSteps, GraphSession, Resident
from edgenmt.runtime.bundle.graphs import BANNED, Arrays
from edgenmt.runtime.bundle.shortlist import OwnTokens, Shortlist
from edgenmt.runtime.text.reserved import BOS, PAD, RESERVED_TOKENS
from edgenmt.runtime.text.tokenizer import TokenBatch

_MAX_BYTES = 64 << 20  # a larger vocabulary's tables start afresh when they fill this


class Tables(NamedTuple):
    """Each target token's LSTM gates and output weights, indexed by id. Rows that are never filled take no memory."""

    gates: NDArray[Any]
    rows: Floats
    filled: set[int]


class TokenRows:
    """Caches the LSTM gates and output weights of target tokens, computed when a shortlist first needs them."""

    def __init__(self, session: GraphSession, common: Ints, vocabulary_size: int) -> None:
        self._session = session
        self._common = common
        self._size = vocabulary_size
        self._tables = self._new_tables()

    def covering(self, tokens: Collection[int]) -> Tables:
        """Return tables that are filled for these tokens and the common ones. Two threads at worst fill a row twice."""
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


class LoadedShortlist:
    """A bundle's shortlist with its cache of token rows, which all batches share."""

    def __init__(self, shortlist: Shortlist, target_tokens: list[str], token_rows: GraphSession) -> None:
        self.size = len(target_tokens)
        self.common_ids = np.array(shortlist.common, np.int32)
        self.own_tokens = OwnTokens(shortlist, target_tokens)
        self.token_rows = TokenRows(token_rows, self.common_ids, self.size)


class ShortlistedSteps(CpuSteps):
    """Runs the shortlist's decoder step behind the interface of the whole-vocabulary one.

    The graph numbers tokens by column (the common tokens, then a sentence's own), so bans and candidates are converted
    between columns and token ids. Every other tensor passes through.
    """

    def __init__(
        self,
        step: GraphSession,
        char_step: GraphSession | None,
        encoded: Resident,
        shortlist: LoadedShortlist,
        source: TokenBatch,
        beam: int,
    ) -> None:
        wanted = zip(source.sentences, source.forced or repeat(()), strict=False)
        lists = [shortlist.own_tokens(sentence, forced) or [PAD] for sentence, forced in wanted]
        own = pad_rows(lists)  # (batch, own)
        tables = shortlist.token_rows.covering(set[int]().union(*lists))
        encoded |= {"token_gates": tables.gates, "own_rows": tables.rows.take(own, axis=0)}
        super().__init__(step, char_step, encoded)

        batch = len(own)
        common = len(shortlist.common_ids)
        ids = np.empty((batch, beam, common + own.shape[1]), np.int32)
        ids[:, :, :common] = shortlist.common_ids
        ids[:, :, common:] = own[:, None]
        self._tokens = ids[:, 0]  # (sentences, columns)
        if beam > 1:
            ids += np.arange(0, beam * shortlist.size, shortlist.size, dtype=np.int32)[:, None]
        self._ids = ids.ravel()
        self._ids_per_sentence = beam * ids.shape[2]
        self._padding = None if own.all() else (self._tokens == PAD)[:, None] * np.float32(BANNED)
        self._sentences = np.arange(batch, dtype=np.int32)[:, None]  # each batch row's sentence in the tables
        self._size = shortlist.size
        self._columns: Ints | None = None
        self._last_banned: Ints | None = None
        self._mask: Floats

    def step(self, uploads: Arrays, with_requested: bool) -> Arrays:
        uploads = uploads.copy()
        banned = uploads.pop("banned")
        if banned is not self._last_banned:  # bans seldom change between steps
            self._last_banned = banned
            self._mask = self._column_mask(banned)
        uploads["column_mask"] = self._mask
        if uploads["count"][0] > (candidates := self._mask[0].size):
            uploads["count"] = np.array([candidates], np.int32)
        downloads = super().step(uploads, with_requested)
        downloads["best_ids"] = self._ids.take(downloads.pop("best_columns") + self._sentences * self._ids_per_sentence)
        return downloads

    def keep(self, rows: Indices) -> None:
        super().keep(rows)
        self._sentences = self._sentences[rows]
        if self._padding is not None:
            self._padding = self._padding[rows]

    def _column_mask(self, banned: Ints) -> Floats:
        batch, beam, _ = banned.shape
        if self._padding is None:
            mask = np.zeros((batch, beam, self._tokens.shape[1]), np.float32)
        else:
            mask = self._padding.repeat(beam, axis=1)
        starts = np.arange(0, mask.size, mask.shape[2]).reshape(batch, beam, 1)
        mask.put(self._as_columns(banned) + starts, BANNED)
        return mask

    def _as_columns(self, banned: Ints) -> Ints:
        if banned.max() < len(RESERVED_TOKENS):  # a reserved token's column equals its id
            return banned
        if self._columns is None:
            self._columns = np.zeros((len(self._tokens), self._size), np.int32)
            np.put_along_axis(self._columns, self._tokens, np.arange(self._tokens.shape[1]), axis=1)
            self._columns[:, PAD] = PAD
        return self._columns[self._sentences[:, :, None], banned]


class PackedStateSession(GraphSession):
    """Adapts the shortlist's step of bundle formats 1 and 2, whose state is one tensor, to the current one."""

    def _execute(self, uploads: Arrays, resident: Resident, written: list[str], downloads: list[str]) -> list[Any]:
        inputs = resident | uploads
        state = np.concatenate([inputs.pop(name) for name in "ohc"], axis=2)
        batch, previous_beam, width = state.shape
        inputs["state"] = state.reshape(-1, width)
        inputs["parents"] = inputs["parents"] + np.arange(batch, dtype=np.int32)[:, None] * previous_beam
        inputs["scores"] = inputs["scores"][:, :, None]
        inputs["count"] = inputs["count"].astype(np.int64)
        inputs["is_first"] = np.array(inputs["tokens"].max() == BOS)
        names = ["next_state", "best_scores", "best_columns", "attention"]
        outputs = dict(zip(names, self.session.run(names, inputs), strict=True))
        for index, name in enumerate(("next_o", "next_h", "next_c")):
            outputs[name] = outputs["next_state"][:, :, index * width // 3 : (index + 1) * width // 3]
        outputs["attended"] = outputs["attention"].argmax(axis=2)
        return [outputs[name] for name in written + downloads]
