"""The range of shapes that TensorRT engines are built for, and the few fixed shapes that batches are padded to."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from itertools import product
from typing import NamedTuple

from edgenmt.runtime.backends.base import Capacity
from edgenmt.runtime.bundle.bundle import Bundle
from edgenmt.runtime.bundle.graphs import Graph, Role, Tensor
from edgenmt.runtime.errors import InputError
from edgenmt.runtime.options import DEFAULT_BEAM_SIZE, MAX_BEAM_SIZE, require_whole
from edgenmt.runtime.text.segment import MAX_SOURCE_TOKENS

# Bucket sizes. Each bucket costs an execution context and a CUDA graph, and fewer buckets mean more padding.
_BATCHES = (1, 8, 32)
_BEAMS = (1, DEFAULT_BEAM_SIZE)
_SOURCES = (16, 48)
_BANS = (16, 64, 1024)
_FEW_WORDS = 16  # most steps of `char` read few spelled words, and its CNN costs nearly as much as all the rest
_MEAN_SENTENCE_TOKENS = 64  # a full batch of the longest sentences is rare, and `char` would need much memory for it
_LEAST_SOURCE_LIMIT = 32

Shapes = dict[str, tuple[int, ...]]


class Bucket(NamedTuple):
    """The fixed sizes that a batch is padded to."""

    batch: int
    beam: int
    source: int
    bans: int = _BANS[0]
    words: int | None = None  # spelled words; None is one for each hypothesis


@dataclass(frozen=True)
class Limits:
    """The largest batch, beam, sentence and workspace that TensorRT engines are built for: `edgenmt build`'s flags."""

    max_batch_size: int = 32
    max_beam_size: int = 8
    max_source_length: int = MAX_SOURCE_TOKENS
    # A Jetson's GPU shares its memory with everything else, and TensorRT's default is all of it.
    workspace_mb: int = 1024

    def __post_init__(self) -> None:
        require_whole("max_batch_size", self.max_batch_size, 1, 1024)
        require_whole("max_beam_size", self.max_beam_size, 1, MAX_BEAM_SIZE)
        require_whole("max_source_length", self.max_source_length, _LEAST_SOURCE_LIMIT, MAX_SOURCE_TOKENS)
        require_whole("workspace_mb", self.workspace_mb, 1, 1 << 20)

    @property
    def capacity(self) -> Capacity:
        tokens = max(self.max_batch_size * _MEAN_SENTENCE_TOKENS, self.max_source_length)
        return Capacity(self.max_batch_size, self.max_source_length, tokens)

    @property
    def largest(self) -> Bucket:
        return Bucket(self.max_batch_size, self.max_beam_size, self.max_source_length, _BANS[-1])

    def for_beam(self, beam_size: int) -> "Limits":
        """Return limits that allow this beam size. A beam cannot be split, so a wider one gets a smaller batch."""
        if beam_size <= self.max_beam_size:
            return self
        beam = 1 << (beam_size - 1).bit_length()
        return replace(
            self, max_batch_size=max(1, self.max_batch_size * self.max_beam_size // beam), max_beam_size=beam
        )

    def bucket(self, batch: int, beam: int, source: int) -> Bucket:
        """Return the smallest fixed shape that holds a batch of these sizes."""
        return Bucket(*(_round_up(*pair) for pair in zip((batch, beam, source), self._sizes(), strict=True)))

    def buckets(self) -> Iterator[Bucket]:
        return (Bucket(*sizes) for sizes in product(*self._sizes()))

    def _sizes(self) -> list[list[int]]:
        steps = zip((_BATCHES, _BEAMS, _SOURCES), self.largest[:3], strict=True)
        return [[*(size for size in sizes if size < most), most] for sizes, most in steps]


def with_bans(bucket: Bucket, bans: int) -> Bucket:
    """Return the padded shape with room for this many banned tokens for each hypothesis."""
    if bans > _BANS[-1]:
        raise InputError(
            f"no_repeat_ngram_size would ban over {_BANS[-1]:,} tokens at once, which is the TensorRT engines' limit; "
            "lower max_decoding_length"
        )
    return bucket if bans <= bucket.bans else bucket._replace(bans=_round_up(bans, _BANS))


def with_words(bucket: Bucket, words: int) -> Bucket:
    """Return the padded shape with room for this many spelled words of a `char` model."""
    return bucket._replace(words=_FEW_WORDS if words <= _FEW_WORDS < bucket.batch * bucket.beam else None)


def _round_up(size: int, sizes: Iterable[int]) -> int:
    return next(step for step in sizes if step >= size)


class TensorShapes(NamedTuple):
    """The shapes of one graph's tensors, grouped by where they live. Cache keys depend on the fields' order."""

    uploads: Shapes
    resident_inputs: Shapes
    resident_outputs: Shapes
    downloads: Shapes
    on_request: Shapes
    shape_inputs: Mapping[str, int]  # TensorRT reads these values on the host


class GraphShapes:
    """The shapes of a bundle's tensors within one set of limits."""

    def __init__(self, bundle: Bundle, limits: Limits) -> None:
        speller = bundle.tokenizer.speller
        self.graphs = bundle.graphs
        self.limits = limits
        self._characters = speller.max_word_length if speller else 0

    def profile(self, graph: Graph) -> list[TensorShapes]:
        """Return the three shapes of a TensorRT optimisation profile: minimum, optimum and maximum."""
        limits = self.limits
        usual = limits.bucket(min(_BATCHES[1], limits.max_batch_size), min(DEFAULT_BEAM_SIZE, limits.max_beam_size), 1)
        return [self.tensors(graph, bucket) for bucket in (limits.bucket(1, 1, 1), usual, limits.largest)]

    def axis_sizes(self, graph: Graph, bucket: Bucket) -> dict[str, int]:
        """Return the length of each of a graph's dynamic axes at one padded shape."""
        hypotheses = bucket.batch * bucket.beam
        # Each spelling step writes its state as one row for each word, and the next step reads that.
        batch, beam = (hypotheses, 1) if graph is self.graphs.char_step else (bucket.batch, bucket.beam)
        return {
            "batch": batch,
            "beam": beam,
            "previous_beam": beam,
            "count": 2 * beam,
            "source": bucket.source,
            "bans": bucket.bans,
            "words": bucket.words or hypotheses,
            "source_words": min(batch * bucket.source, self.limits.capacity.batch_tokens),
            "characters": self._characters,
        }

    def tensors(self, graph: Graph, bucket: Bucket) -> TensorShapes:
        sizes = self.axis_sizes(graph, bucket)

        def shapes(tensors: list[Tensor]) -> Shapes:
            return {tensor.name: tensor.shape(sizes) for tensor in tensors}

        return TensorShapes(
            uploads=shapes(graph.inputs_of(Role.UPLOAD)),
            resident_inputs=shapes(graph.inputs_of(Role.MEMORY, Role.STATE)),
            resident_outputs=shapes(graph.outputs_of(Role.MEMORY, Role.STATE)),
            downloads=shapes(graph.outputs_of(Role.DOWNLOAD)),
            on_request=shapes(graph.outputs_of(Role.ON_REQUEST)),
            shape_inputs={tensor.name: sizes[tensor.name] for tensor in graph.inputs_of(Role.SIZE)},
        )
