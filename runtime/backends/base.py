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


# The best continuations of one sentence's beam, best first: their tokens, parent slots and cumulative scores.
TopK = tuple[Sequence[int], Sequence[int], Sequence[float]]
# One for each sentence of a batch. In greedy search, where k is 1, a single entry holds all the sentences.
BatchTopK = Sequence[TopK]


class Stepper(Spelling, Protocol):
    """Runs decoder steps for the search, in plain lists and with the banned tokens left out.

    A row is a sentence's place in the batch, and a slot is a hypothesis's place in that sentence's beam.
    """

    def step(self, tokens: list[int], parents: list[int], scores: list[float], spellings: Ints | None) -> BatchTopK:
        """Feed each live hypothesis its newest token, and return the best continuations.

        The lists have an entry for each slot of each row of the previous step, row after row.
        """

    def keep(self, rows: list[int]) -> None:
        """Drop finished sentences: the next step runs only these rows, in this order."""

    def attention(self, step: int, row: int, slot: int) -> Floats:
        """Return one hypothesis's attention weights over the source tokens at an earlier step."""

    def attended(self, step: int, row: int, slot: int) -> int:
        """Return the source position with the most attention. It is known even if the weights were not kept."""


class SingleSentenceStepper(Stepper, Protocol):
    """A stepper for one sentence, which borrows its buffers from the backend."""

    def release(self) -> None:
        """Give the buffers back after the last step. Attention can still be read."""


class SingleSentenceDecoder(Protocol):
    """A backend's fast path for a batch of one sentence. Each step returns the best `count` continuations."""

    def takes(self, sentence: Sentence, count: int) -> bool:
        """Tell whether the sentence and `count` are within the fast path's size limits."""

    def decode(self, sentence: Sentence, count: int, banned: Sequence[int]) -> SingleSentenceStepper:
        """Run the encoder, and return the stepper that decodes the sentence.

        Only reserved tokens can be `banned`, and the first step bans EOS too. With a `count` of 1, each step must be
        fed the token that the previous one returned.
        """


class Backend(Protocol):
    name: str
    single_sentence_decoder: SingleSentenceDecoder | None

    def capacity(self, beam_size: int) -> Capacity: ...

    def fixed_shapes(self) -> list[Shape]:
        """The shapes that batches are padded to, or none if the backend runs each batch at its own."""

    def decode(self, source: TokenBatch, beam_size: int) -> AbstractContextManager[Decoding]:
        """Run the encoder. A step may ask for up to twice `beam_size` candidates.

        On a GPU, other threads wait until the block ends.
        """

    def warmup(self) -> None: ...

    def close(self) -> None: ...
