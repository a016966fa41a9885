"""The interface between the search and a backend. A backend only runs graphs and holds their state."""

import sys
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Literal, NamedTuple, Protocol

from edgenmt.runtime.arrays import Indices, Ints
from edgenmt.runtime.bundle.graphs import Arrays, Graph
from edgenmt.runtime.text.tokenizer import Sentence, TokenBatch


class BackendSettings(NamedTuple):
    """The arguments of `Translator` that a backend is opened with."""

    threads: int = 1
    device_index: int = 0
    cache_dir: Path | None = None
    allow_build: bool = True
    shortlist: bool = False
    cpu_implementation: Literal["native", "onnxruntime"] | None = None  # None takes the faster that can run


class Capacity(NamedTuple):
    """The limits that a backend sets on the size of a batch."""

    sentences: int = sys.maxsize
    sentence_tokens: int = sys.maxsize
    batch_tokens: int = sys.maxsize  # padding included
    batches: int = 1  # how many are worth running at once, on threads


class BatchShape(NamedTuple):
    """The size of a batch."""

    batch: int  # sentences
    beam: int
    source: int  # tokens in each sentence, padding included


class Spelling(Protocol):
    """Runs the character decoder of a `char` model, which spells words that are not in the vocabulary."""

    def spell_step(self, uploads: Arrays, first: bool) -> Arrays:
        """Run the character decoder for one character of each word, and return the graph's outputs by name.

        At the `first` character, `parents` index the hypotheses of the last word step, counted across the batch. After
        that they index the rows of the previous call.
        """


class Steps(Spelling, Protocol):
    """Runs decoder steps for one batch of sentences, and holds the encoder's memory and the decoder's state."""

    def step(self, uploads: Arrays, with_requested: bool) -> Arrays:
        """Run the decoder step's graph on these inputs, and return its outputs by name, as `graphs.py` declares them.

        `with_requested` adds the outputs that are downloaded only on request, such as attention weights.
        """


class Decoding(Steps, Protocol):
    """Runs decoder steps for a batch from which finished sentences can be dropped."""

    def keep(self, rows: Indices) -> None:
        """Drop finished sentences: go on with only these rows of the batch, in this order."""


# The best continuations of one sentence's beam, best first: their tokens, parent slots and cumulative scores.
TopK = tuple[list[int], list[int], list[float]]
# One for each sentence of a batch. In greedy search, where k is 1, a single entry holds all the sentences.
BatchTopK = Sequence[TopK]


class Stepper(Spelling, Protocol):
    """Runs decoder steps for the search, in plain lists and with the banned tokens left out.

    A row is a sentence's place in the batch, and a slot is a hypothesis's place in that sentence's beam. A
    hypothesis's index counts the slots of a step, row after row.
    """

    def step(self, tokens: list[int], parents: list[int], scores: list[float], spellings: Ints | None) -> BatchTopK:
        """Feed each live hypothesis its newest token, and return the best continuations.

        The lists have an entry for each slot of each row of the previous step, row after row.
        """

    def keep(self, rows: list[int]) -> None:
        """Drop finished sentences: the next step runs only these rows, in this order."""

    def attention(self, step: int, index: int) -> list[float]:
        """Return one hypothesis's attention weights over the source tokens at an earlier step."""

    def attended(self, indexes: Sequence[int]) -> list[int]:
        """Return the most attended source position of one hypothesis at each step, even if no weights were kept."""


class ListSteps(Spelling, Protocol):
    """Runs decoder steps for one batch on plain lists, and holds the encoder's memory and the decoder's state."""

    @property
    def step(
        self,
    ) -> Callable[
        [list[int], list[int], list[int], list[float], list[list[int]], list[list[int]], list[int] | None, int, bool],
        tuple[BatchTopK, list[int], bytes],
    ]:
        """The function `step(rows, tokens, parents, scores, spellings, banned, forced, count, with_attention)`.

        `rows` are the rows of the last step that go on, and the next four are as in `Stepper.step`. `banned` has a
        list for each of those rows, or for each of their hypotheses. `forced` has each row's only candidate, or -1.
        It returns the best `count` continuations, each hypothesis's most attended source position, and on request
        the attention weights, as fp32 of (rows, beam, longest source).
        """


class Backend(ABC):
    """Runs a bundle's graphs on one kind of hardware. The defaults suit a backend that takes batches of any shape."""

    name: str
    step_graph: Graph
    description: str = ""  # which of several implementations it is, in words for a person
    takes_lists: bool = False  # it has `decode_lists`

    @abstractmethod
    def decode(self, source: TokenBatch, beam_size: int) -> AbstractContextManager[Decoding]:
        """Run the encoder on a batch, and yield the object that runs its decoder steps.

        A step may ask for up to twice `beam_size` candidates. On a GPU, other threads wait until the block ends.
        """

    def decode_lists(self, sources: Sequence[Sentence], forced: Sequence[Sequence[int]] = ()) -> ListSteps:
        """Like `decode`, but with no arrays, which cost more than a small step. `forced` is as in `TokenBatch`."""
        raise NotImplementedError

    def capacity(self, beam_size: int) -> Capacity:
        """Return the limits that batches must keep to at this beam size."""
        return Capacity()

    def without_shortlist(self) -> "Backend":
        """Return a backend for the same model that scores the whole vocabulary."""
        return self

    def fixed_shapes(self) -> list[BatchShape]:
        """Return the shapes that the backend pads batches to. The list is empty if it does not pad."""
        return []

    def warmup(self) -> None:  # noqa: B027
        """Do the backend's slow preparation now, if it needs any beyond running a first batch."""

    def close(self) -> None:  # noqa: B027
        """Free what the garbage collector would not, such as GPU buffers."""
