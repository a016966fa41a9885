"""What the search asks of a backend. A backend only runs graphs and holds their state."""

import sys
from contextlib import AbstractContextManager
from pathlib import Path
from typing import NamedTuple, Protocol

from edgenmt.runtime.arrays import Floats, Indices, Ints
from edgenmt.runtime.text.tokenizer import TokenBatch

# The step graph gives a banned token this log-probability. It is finite, so sums of it never turn into NaN.
BANNED = -1e30


class BackendSettings(NamedTuple):
    threads: int = 1
    device_index: int = 0
    cache_dir: Path | None = None
    allow_build: bool = True
    shortlist: bool = False


class Capacity(NamedTuple):
    """The most that one batch may hold."""

    sentences: int = sys.maxsize
    sentence_tokens: int = sys.maxsize
    batch_tokens: int = sys.maxsize  # padding included
    batches: int = 1  # that are worth running at once


class Hypotheses(NamedTuple):
    """The live hypotheses, as the host sends them to a step."""

    tokens: Ints  # (batch, beam); for `char`, vocabulary size + n stands for row n of `spellings`
    parents: Ints  # (batch, beam), the slot in the previous step whose state each one continues
    scores: Floats  # (batch, beam), log-probability so far
    banned: Ints  # (batch, beam, bans), padded with PAD, which is always banned
    spellings: Ints | None  # (words, characters), at least one row; `char` only


class Candidates(NamedTuple):
    """What a step sends back."""

    scores: Floats  # (batch, count), best first
    ids: Ints  # (batch, count), slot * vocabulary size + token
    attended: Ints | None  # (batch, beam), the most attended source position; None only beside `attention`
    attention: Floats | None  # (batch, beam, source)


class Steps(Protocol):
    """The encoder's memory and the decoder's state for one batch of sentences."""

    def step(self, hypotheses: Hypotheses, count: int, with_attention: bool) -> Candidates: ...

    def spell_step(self, characters: Ints, parents: Ints, first: bool) -> Ints:
        """The next character of each word.

        At a word's first character, `parents` are hypotheses of the last step, counted across the batch. After
        that they are rows of the previous call.
        """


class Decoding(Steps, Protocol):
    def keep(self, rows: Indices) -> None:
        """Go on with only these rows of the batch, in this order."""


class Backend(Protocol):
    name: str

    def capacity(self, beam_size: int) -> Capacity: ...

    def decode(self, source: TokenBatch, beam_size: int) -> AbstractContextManager[Decoding]:
        """Run the encoder. A step may ask for up to twice `beam_size` candidates.

        On a GPU, other threads wait until the block ends.
        """

    def warmup(self) -> None: ...

    def close(self) -> None: ...
