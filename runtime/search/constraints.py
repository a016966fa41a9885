"""Search constraints: the tokens that a hypothesis may not take next, and those that it must take."""

from collections.abc import Sequence

from edgenmt.runtime.arrays import Indices, Ints, np, pad_rows
from edgenmt.runtime.text.reserved import BOS, EOS, PAD, PLACEHOLDER_IDS, UNK

_PLACEHOLDERS = frozenset(PLACEHOLDER_IDS)


def standing_bans(source: list[int], ban_unknown: bool, prefix: Sequence[int] = ()) -> list[int]:
    """Return the ids that the search may never choose.

    They are PAD, BOS, perhaps `<unk>`, and the placeholders that the source lacks or the forced `prefix` has used.
    """
    placeholders = _PLACEHOLDERS
    if not placeholders.isdisjoint(source):
        placeholders = placeholders.difference(source) | placeholders.intersection(prefix)
    return [PAD, BOS, UNK if ban_unknown else PAD, *placeholders]


class Bans:
    """The banned token ids of each hypothesis in a batch: its sentence's fixed bans, and any that repeat an n-gram."""

    def __init__(self, standing: list[list[int]], no_repeat_ngram_size: int) -> None:
        first = pad_rows([[EOS, *banned] for banned in standing])  # no sentence ends before its first token
        self._first = first[:, None]  # (batch, 1, bans)
        self._standing = self._first[:, :, 1:]
        self._ngram_size = no_repeat_ngram_size
        self._history = np.zeros((len(standing), 1, 0), np.int32)  # (batch, beam, steps)

    def at_start(self) -> Ints:
        """Return the bans of the first step, which include EOS."""
        return self._first

    def keep(self, rows: Indices) -> None:
        """Drop finished sentences, and keep these rows in this order."""
        self._standing = self._standing[rows]
        if self._ngram_size:
            self._history = self._history[rows]

    def after(self, tokens: Ints, parents: Ints) -> Ints:
        """Return the (batch, beam, bans) banned ids for hypotheses that have just extended `parents` with `tokens`."""
        if self._standing.shape[1] != tokens.shape[1]:
            self._standing = self._standing[:, :1].repeat(tokens.shape[1], axis=1)
        if not self._ngram_size:
            return self._standing
        inherited = np.take_along_axis(self._history, parents[:, :, None], axis=1)
        self._history = np.concatenate([inherited, tokens[:, :, None]], axis=2)
        return np.concatenate([self._standing, self._repeats()], axis=2)

    def _repeats(self) -> Ints:
        """Return the tokens that would complete an n-gram that the hypothesis already has, padded with PAD."""
        history, size = self._history, self._ngram_size
        if history.shape[2] < size:
            return history[:, :, :0]
        ngrams = np.lib.stride_tricks.sliding_window_view(history, size, axis=2)  # (batch, beam, ngrams, size)
        same_start = (ngrams[..., :-1] == ngrams[:, :, -1:, 1:]).all(axis=3)
        repeats = np.sort(np.where(same_start, ngrams[..., -1], np.int32(PAD)), axis=2)
        # Nearly all are PAD, which sorts first and need not travel to a GPU.
        return repeats[:, :, repeats.shape[2] - same_start.sum(axis=2).max() :]
