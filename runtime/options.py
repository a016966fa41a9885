"""The options of a translation call, their limits, and the deadline that enforces its timeout."""

import math
import time
from collections.abc import Callable, Iterable, Iterator
from contextvars import ContextVar
from dataclasses import dataclass
from functools import lru_cache
from numbers import Integral, Real
from typing import Literal, TypedDict, TypeVar, get_args

from edgenmt.runtime.errors import InputError, TranslationTimeoutError, UnknownOptionError

DEFAULT_BEAM_SIZE = 5
MAX_BEAM_SIZE = 1024  # a step asks for twice as many candidates, and TensorRT's TopK gives at most 3,840
MAX_DECODING_LENGTH = 100_000
MAX_LENGTH_PENALTY = 10
MAX_TEXT_CHARACTERS = 20_000_000  # of one text or line: some thirty novels
MAX_TEXTS = 10_000_000  # in one call that returns a list

TextFormat = Literal["text", "html", "markdown", "srt", "vtt", "ass", "po", "xliff", "json"]
_Item = TypeVar("_Item")
_CHUNK_CHARACTERS = 1 << 14


class Options(TypedDict, total=False):
    """The keyword arguments of the `translate` methods, for type checkers. They are `DecodingOptions`' fields."""

    beam_size: int
    num_hypotheses: int
    length_penalty: float
    max_decoding_length: int | None
    no_repeat_ngram_size: int
    replace_unknowns: bool
    return_attention: bool
    timeout: float | None
    format: TextFormat


@dataclass(frozen=True, kw_only=True)
class DecodingOptions:
    """The validated options of one translation call. docs/translating.md describes each."""

    beam_size: int = DEFAULT_BEAM_SIZE
    num_hypotheses: int = 1
    length_penalty: float = 1.0
    max_decoding_length: int | None = None
    no_repeat_ngram_size: int = 0
    replace_unknowns: bool = True
    return_attention: bool = False
    timeout: float | None = None
    format: TextFormat = "text"

    def __post_init__(self) -> None:
        require_whole("beam_size", self.beam_size, 1, MAX_BEAM_SIZE)
        require_whole("num_hypotheses", self.num_hypotheses, 1)
        if self.num_hypotheses > self.beam_size:
            raise InputError(
                f"num_hypotheses is {self.num_hypotheses} but beam_size is {self.beam_size}; raise beam_size"
            )
        require_whole("no_repeat_ngram_size", self.no_repeat_ngram_size, 0)
        if self.max_decoding_length is not None:
            require_whole("max_decoding_length", self.max_decoding_length, 1, MAX_DECODING_LENGTH)
        if not (isinstance(self.length_penalty, Real) and 0 <= self.length_penalty <= MAX_LENGTH_PENALTY):
            raise InputError(f"length_penalty is {self.length_penalty!r}; give a number from 0 to {MAX_LENGTH_PENALTY}")
        if self.timeout is not None and not (isinstance(self.timeout, Real) and self.timeout > 0):
            raise InputError(f"timeout is {self.timeout!r}; give a number of seconds above 0, or None")
        if self.format not in get_args(TextFormat):
            raise InputError(f"format is {self.format!r}; give one of {', '.join(get_args(TextFormat))}")

    def length_cap(self, source_tokens: int) -> int:
        """Return the most target tokens for a source of this length. The default is far above any real ratio."""
        return self.max_decoding_length or 3 * source_tokens + 10


def parse_options(options: Options) -> DecodingOptions:
    """Validate a call's keyword arguments. The result is cached, since an application's options seldom change."""
    try:
        return _cached_options(**options)
    except TypeError:  # a value that cannot be hashed, or an unknown name
        if unknown := sorted(options.keys() - Options.__optional_keys__):
            known = ", ".join(sorted(Options.__optional_keys__))
            raise UnknownOptionError(f"there is no option {unknown[0]!r}; use {known}") from None
        return DecodingOptions(**options)


_cached_options = lru_cache(maxsize=16, typed=True)(DecodingOptions)


# The server sets this, to stop work that nobody waits for.
IS_CANCELLED = ContextVar[Callable[[], bool] | None]("is_cancelled", default=None)
# The command line sets this, to hear what share of a document is translated.
ON_PROGRESS = ContextVar[Callable[[float], None] | None]("on_progress", default=None)


class Deadline:
    """The time by which a translation call must end. Long loops check it, and so also notice a cancelled call."""

    def __init__(self, seconds: float | None) -> None:
        self._seconds = seconds
        self._is_cancelled = IS_CANCELLED.get()
        self._end = time.monotonic() + (seconds or math.inf)

    def check(self) -> None:
        """Raise `TranslationTimeoutError` if the time is up or the call was cancelled."""
        if self._is_cancelled and self._is_cancelled():
            raise TranslationTimeoutError("the translation was cancelled")
        if time.monotonic() > self._end:
            raise TranslationTimeoutError(f"translation took over {self._seconds:g} s; raise timeout or send less text")

    def watch(self, items: Iterable[_Item]) -> Iterator[_Item]:
        """Iterate over the items, checking the deadline before each."""
        return map(self._check_and_pass, items) if self._seconds or self._is_cancelled else iter(items)

    def chunks(self, text: str) -> Iterator[str]:
        """Iterate over a text in slices, checking the deadline before each, for work that cannot be interrupted."""
        return self.watch(text[start : start + _CHUNK_CHARACTERS] for start in range(0, len(text), _CHUNK_CHARACTERS))

    def _check_and_pass(self, item: _Item) -> _Item:
        self.check()
        return item


def require_whole(name: str, value: int, least: int, most: float = math.inf) -> None:
    """Raise `InputError`, naming the option, unless its value is an integer from `least` to `most`."""
    if not (isinstance(value, Integral) and least <= value <= most):
        bounds = f"of at least {least}" if most == math.inf else f"from {least} to {most:,}"
        raise InputError(f"{name} is {value!r}; give a whole number {bounds}")
