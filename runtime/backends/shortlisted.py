"""Steps on the CPU that score only each sentence's shortlist. To the search, every other token is banned."""

from typing import Any

import numpy as np

from edgenmt.runtime.arrays import Floats, Indices, Ints, pad_rows
from edgenmt.runtime.backends.base import BANNED, Candidates, Hypotheses
from edgenmt.runtime.backends.cpu_steps import CpuSpelling
from edgenmt.runtime.backends.sessions import Session, Sessions, direct_run
from edgenmt.runtime.backends.token_rows import TokenRows
from edgenmt.runtime.shortlist import OwnTokens, Shortlist
from edgenmt.runtime.text.reserved import PAD, RESERVED_TOKENS
from edgenmt.runtime.text.tokenizer import TokenBatch

_OUTPUTS = ["next_state", "best_scores", "best_columns", "attention"]
_PER_SENTENCE = ("keys", "values", "mask", "own_rows")
_TRUE, _FALSE = np.array(True), np.array(False)


class Shortlister:
    """What all batches share."""

    def __init__(self, shortlist: Shortlist, target_tokens: list[str], token_rows: Session) -> None:
        self.size = len(target_tokens)
        self.common_ids = np.array(shortlist.common, np.int32)
        self.own_tokens = OwnTokens(shortlist, target_tokens)
        self.token_rows = TokenRows(token_rows, self.common_ids, self.size)


class ShortlistedSteps(CpuSpelling):
    """The graph counts in columns, the common tokens and then a sentence's own, and this translates to and from ids."""

    def __init__(
        self, sessions: Sessions, lister: Shortlister, source: TokenBatch, encoded: list[Any], beam: int
    ) -> None:
        super().__init__(sessions.speller)
        keys, values, mask, h, c, o = encoded
        lists = [lister.own_tokens(sentence) or [PAD] for sentence in source.sentences]
        own, tables = pad_rows(lists), lister.token_rows.covering(set[int]().union(*lists))
        batch, common = len(own), len(lister.common_ids)
        self._inputs: dict[str, Any] = {
            "keys": keys,
            "values": values,
            "mask": mask,
            "state": np.concatenate([o, h, c], axis=2)[:, 0],
            "token_gates": tables.gates,
            "own_rows": tables.rows.take(own, axis=0),
            "is_first": _TRUE,
        }
        ids = np.empty((batch, beam, common + own.shape[1]), np.int32)
        ids[:, :, :common], ids[:, :, common:] = lister.common_ids, own[:, None]
        self._tokens = ids[:, 0]  # (sentences, columns)
        if beam > 1:
            ids += np.arange(0, beam * lister.size, lister.size, dtype=np.int32)[:, None]
        self._ids, self._ids_per_sentence = ids.ravel(), beam * ids.shape[2]
        self._padding = None if own.all() else (self._tokens == PAD)[:, None] * np.float32(BANNED)
        # A finished sentence stays in those tables, and its state goes at the next reordering.
        self._sentences = self._state_rows = self._row_numbers = np.arange(batch, dtype=np.int32)[:, None]
        self._run, self._size, self._beam = direct_run(sessions.decoder), lister.size, 1
        self._columns: Ints | None = None
        self._last_banned: Ints | None = None

    def step(self, hypotheses: Hypotheses, count: int, with_attention: bool) -> Candidates:
        inputs, (tokens, parents, scores, banned, spellings) = self._inputs, hypotheses
        batch, beam = tokens.shape
        inputs["tokens"], inputs["scores"] = tokens, scores[:, :, None]
        inputs["parents"] = parents + self._state_rows * self._beam
        if banned is not self._last_banned or beam != self._beam:
            self._last_banned, inputs["column_mask"] = banned, self._column_mask(banned)
            inputs["count"] = np.array([min(count, beam * self._tokens.shape[1])], np.int64)
        if spellings is not None:
            inputs["spellings"] = spellings
        state, best_scores, columns, attention = self._run(_OUTPUTS, inputs, None)
        inputs["state"], inputs["is_first"], self._beam = state.reshape(batch * beam, -1), _FALSE, beam
        self._state_rows = self._row_numbers[:batch]
        columns += self._sentences * self._ids_per_sentence
        return Candidates(best_scores, self._ids.take(columns), None, attention)

    def keep(self, rows: Indices) -> None:
        moved = np.flatnonzero(rows != self._row_numbers[: len(rows), 0])
        for name in _PER_SENTENCE:
            tensor = self._inputs[name]
            tensor[moved] = tensor[rows[moved]]
            self._inputs[name] = tensor[: len(rows)]
        self._sentences, self._state_rows = self._sentences[rows], self._state_rows[rows]
        if self._padding is not None:
            self._padding = self._padding[rows]

    def _last_o(self) -> Any:
        state = self._inputs["state"]
        return np.ascontiguousarray(state[:, None, : state.shape[1] // 3])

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
        if banned.max() < len(RESERVED_TOKENS):  # these are their own columns
            return banned
        if self._columns is None:
            self._columns = np.zeros((len(self._tokens), self._size), np.int32)
            np.put_along_axis(self._columns, self._tokens, np.arange(self._tokens.shape[1]), axis=1)
            self._columns[:, PAD] = PAD
        return self._columns[self._sentences[:, :, None], banned]
