"""The shapes that engines are built for, and the few of them that are run. docs/formats.md has the graphs' tensors."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from itertools import product
from typing import NamedTuple

from edgenmt.runtime.backends.base import Capacity
from edgenmt.runtime.bundle import CHAR_DECODER_STEP_FILE, DECODER_STEP_FILE, ENCODER_FILE, Bundle
from edgenmt.runtime.errors import InputError
from edgenmt.runtime.options import DEFAULT_BEAM_SIZE, MAX_BEAM_SIZE, require_whole
from edgenmt.runtime.text.sentences import MAX_SOURCE_TOKENS

# Each shape costs a context and a CUDA graph, and each gap between two costs padding.
_BATCHES = (1, 8, 32)
_BEAMS = (1, DEFAULT_BEAM_SIZE)
_SOURCES = (16, 48)
_BANS = (16, 64, 1024)
_MEAN_SENTENCE_TOKENS = 64  # a full batch of the longest sentences is rare, and `char` would need much memory for it
_LEAST_SOURCE_LIMIT = 32

Shapes = dict[str, tuple[int, ...]]


class Bucket(NamedTuple):
    batch: int
    beam: int
    source: int
    bans: int = _BANS[0]


@dataclass(frozen=True)
class Limits:
    """The largest shapes and scratch memory, as `edgenmt build` states them."""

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
        """A beam cannot be split, so a wider one trades batch size for it."""
        if beam_size <= self.max_beam_size:
            return self
        beam = 1 << (beam_size - 1).bit_length()
        return replace(
            self, max_batch_size=max(1, self.max_batch_size * self.max_beam_size // beam), max_beam_size=beam
        )

    def bucket(self, batch: int, beam: int, source: int) -> Bucket:
        return Bucket(*(_round_up(*pair) for pair in zip((batch, beam, source), self._sizes(), strict=True)))

    def buckets(self) -> Iterator[Bucket]:
        return (Bucket(*sizes) for sizes in product(*self._sizes()))

    def _sizes(self) -> list[list[int]]:
        steps = zip((_BATCHES, _BEAMS, _SOURCES), self.largest, strict=False)
        return [[*(size for size in sizes if size < most), most] for sizes, most in steps]


def with_bans(bucket: Bucket, bans: int) -> Bucket:
    if bans > _BANS[-1]:
        raise InputError(
            f"no_repeat_ngram_size would ban over {_BANS[-1]:,} tokens at once, which is the TensorRT engines' limit; "
            "lower max_decoding_length"
        )
    return bucket if bans <= bucket.bans else bucket._replace(bans=_round_up(bans, _BANS))


def _round_up(size: int, sizes: Iterable[int]) -> int:
    return next(step for step in sizes if step >= size)


class Tensors(NamedTuple):
    """One graph's tensors at one shape, by where they live."""

    uploads: Shapes
    resident_inputs: Shapes
    resident_outputs: Shapes
    downloads: Shapes
    on_request: Shapes
    shape_inputs: Mapping[str, int]  # TensorRT reads these values on the host


class GraphShapes:
    def __init__(self, bundle: Bundle, limits: Limits) -> None:
        speller = bundle.tokenizer.speller
        self.files = [ENCODER_FILE, DECODER_STEP_FILE, *([CHAR_DECODER_STEP_FILE] if speller else [])]
        self.limits = limits
        self.hidden, self._characters = bundle.info.hidden_size, speller.max_word_length if speller else None

    def profile(self, file: str) -> list[Tensors]:
        """The smallest shapes, those that kernels are tuned for, and the largest."""
        limits = self.limits
        usual = limits.bucket(min(_BATCHES[1], limits.max_batch_size), min(DEFAULT_BEAM_SIZE, limits.max_beam_size), 1)
        return [self.tensors(file, bucket) for bucket in (limits.bucket(1, 1, 1), usual, limits.largest)]

    def tensors(self, file: str, bucket: Bucket) -> Tensors:
        (batch, beam, source, bans), hidden = bucket, self.hidden
        memory: Shapes = {
            "keys": (batch, hidden, source),
            "values": (batch, source, hidden),
            "mask": (batch, 1, source),
        }
        if file == ENCODER_FILE:
            words = self._spellings(min(batch * source, self.limits.capacity.batch_tokens))
            uploads: Shapes = {"source": (batch, source), "lengths": (batch,), **words}
            return Tensors(uploads, {}, memory | _alike("h c o", batch, 1, hidden), {}, {}, {})
        if file == DECODER_STEP_FILE:
            return Tensors(
                _alike("tokens parents scores", batch, beam)
                | _alike("banned", batch, beam, bans)
                | self._spellings(batch * beam),
                memory | _alike("h c o", batch, beam, hidden),
                _alike("next_h next_c next_o", batch, beam, hidden),
                _alike("best_scores best_ids", batch, 2 * beam) | _alike("attended", batch, beam),
                _alike("attention", batch, beam, source),
                {"count": 2 * beam},
            )
        rows = batch * beam
        state, next_state = _alike("h c", rows, 1, hidden), _alike("next_h next_c", rows, 1, hidden)
        return Tensors(_alike("characters parents", rows), state, next_state, _alike("next_characters", rows), {}, {})

    def _spellings(self, words: int) -> Shapes:
        return _alike("spellings", words, self._characters) if self._characters else {}


def _alike(names: str, *shape: int) -> Shapes:
    return dict.fromkeys(names.split(), shape)
