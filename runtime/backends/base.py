"""What the search asks of a backend. A backend only runs graphs and holds their state."""

import sys
from collections.abc import Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import NamedTuple, Protocol

from edgenmt.runtime.arrays import Floats, Indices, Ints
from edgenmt.runtime.bundle.graphs import Arrays
from edgenmt.runtime.text.tokenizer import Sentence, TokenBatch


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


class Shape(NamedTuple):
    """The size of a batch."""

    batch: int  # sentences
    beam: int
    source: int  # tokens in each sentence, padding included


class Spelling(Protocol):
    def spell_step(self, uploads: Arrays, first: bool) -> Arrays:
        """Run the character decoder's step, and return its downloads.

        At a word's `first` character, its parent is a hypothesis of the last word step, counted across the batch.
        After that it is a row of the previous call.
        """


class Steps(Spelling, Protocol):
    """The encoder's memory and the decoder's state for one batch of sentences."""

    def step(self, uploads: Arrays, with_requested: bool) -> Arrays:
        """Run the decoder's step. `graphs.py` declares the uploads, the downloads and what comes on request."""


class Decoding(Steps, Protocol):
    def keep(self, rows: Indices) -> None:
        """Go on with only these rows of the batch, in this order."""


# One sentence's candidates, best first: their tokens, parent slots and scores.
Row = tuple[Sequence[int], Sequence[int], Sequence[float]]
Best = Sequence[Row]  # with one candidate for each sentence, a single row holds them all


class Feed(Spelling, Protocol):
    """Steps as the search sees them: in plain lists, with the bans applied."""

    def step(self, tokens: list[int], parents: list[int], scores: list[float], spellings: Ints | None) -> Best:
        """The lists hold row after row of the last step's batch."""

    def keep(self, rows: list[int]) -> None:
        """The next step goes on with only these rows, in this order."""

    def attention(self, step: int, row: int, slot: int) -> Floats: ...

    def attended(self, step: int, row: int, slot: int) -> int: ...


class LoneFeed(Feed, Protocol):
    def release(self) -> None:
        """No step follows. Attention can still be read."""


class LoneDecoder(Protocol):
    """A backend's quicker way for a batch of one sentence. Each step gives `count` candidates."""

    def takes(self, sentence: Sentence, count: int) -> bool: ...

    def decode(self, sentence: Sentence, count: int, banned: Sequence[int]) -> LoneFeed:
        """Only reserved tokens can be banned. The first step bans the end mark too.

        With a `count` of 1, each step must be given the token that the last one found.
        """


class Backend(Protocol):
    name: str
    lone_decoder: LoneDecoder | None

    def capacity(self, beam_size: int) -> Capacity: ...

    def fixed_shapes(self) -> list[Shape]:
        """The shapes that batches are padded to, or none if the backend runs each batch at its own."""

    def decode(self, source: TokenBatch, beam_size: int) -> AbstractContextManager[Decoding]:
        """Run the encoder. A step may ask for up to twice `beam_size` candidates.

        On a GPU, other threads wait until the block ends.
        """

    def warmup(self) -> None: ...

    def close(self) -> None: ...
