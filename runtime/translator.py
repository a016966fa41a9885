"""The runtime's one object: text in, text out."""

from __future__ import annotations

import logging
import os
import weakref
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING

from edgenmt.runtime.assembly import make_segment, make_translation
from edgenmt.runtime.backends import choose_backend
from edgenmt.runtime.backends.base import Backend, BackendSettings, Capacity
from edgenmt.runtime.batching import batches_by_length, run_all
from edgenmt.runtime.bundle import Bundle
from edgenmt.runtime.errors import BackendError, InputError
from edgenmt.runtime.options import Deadline, DecodingOptions, Options, checked, require_whole
from edgenmt.runtime.results import Segment, Translation
from edgenmt.runtime.search import search
from edgenmt.runtime.text.sentences import Span, find_sentences

if TYPE_CHECKING:
    from typing_extensions import Self, Unpack

logger = logging.getLogger(__name__)

# `translate_iterable` reads this many batches ahead, so that it can group sentences of like length.
_BATCHES_AHEAD = 16


class Translator:
    """Translates with one bundle. docs/python.md describes every argument and option."""

    def __init__(
        self,
        bundle: str | os.PathLike[str],
        *,
        backend: str = "auto",
        threads: int = 1,
        max_batch_size: int = 64,
        device_index: int = 0,
        cache_dir: str | os.PathLike[str] | None = None,
        allow_build: bool = True,
        shortlist: bool = True,
    ) -> None:
        require_whole("threads", threads, 1, 1024)
        require_whole("max_batch_size", max_batch_size, 1)
        require_whole("device_index", device_index, 0)
        opened = Bundle(Path(bundle))
        self._info, self._tokenizer, self._max_batch_size = opened.info, opened.tokenizer, max_batch_size
        cache = None if cache_dir is None else Path(cache_dir)
        settings = BackendSettings(threads, device_index, cache, allow_build, shortlist)
        running, self._backend_reason = choose_backend(backend, opened, settings)
        self._close_backend = weakref.finalize(self, running.close)  # GPU memory is not garbage-collected
        self._backend: Backend | None = running
        self._backend_name = running.name

    @property
    def backend(self) -> str:
        """The name of the backend that runs the graphs."""
        return self._backend_name

    @property
    def backend_reason(self) -> str:
        """Why it is that one, for people."""
        return self._backend_reason

    @property
    def source_language(self) -> str:
        return self._info.source_language

    @property
    def target_language(self) -> str:
        return self._info.target_language

    def translate(self, text: str, **options: Unpack[Options]) -> str:
        """Translate any text, keeping its lines. A string cannot carry warnings, so they are logged."""
        [result] = self.translate_batch([text], **options)
        for warning in result.warnings:
            logger.warning("%s: %s", warning.code, warning.message)
        return result.text

    def translate_batch(self, texts: Iterable[str], **options: Unpack[Options]) -> list[Translation]:
        """One result for each text, in order."""
        return self._translate(list(_iterate(texts)), checked(options))

    def translate_iterable(self, texts: Iterable[str], **options: Unpack[Options]) -> Iterator[Translation]:
        """Like `translate_batch` in constant memory. `timeout` applies to each stretch that is read ahead."""
        decoding, remaining = checked(options), _iterate(texts)
        stretches = iter(lambda: list(islice(remaining, _BATCHES_AHEAD * self._max_batch_size)), [])
        return (result for stretch in stretches for result in self._translate(stretch, decoding))

    def warmup(self) -> None:
        """Do the slow work of a first call now."""
        self._running_backend().warmup()
        self.translate_batch(["Warm up. Now."], beam_size=1, max_decoding_length=2)

    def close(self) -> None:
        """Free the model. Closing twice is harmless."""
        self._backend = None
        self._close_backend()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _running_backend(self) -> Backend:
        if (backend := self._backend) is None:
            raise BackendError("this Translator is closed; make a new one")
        return backend

    def _translate(self, texts: Sequence[str], options: DecodingOptions) -> list[Translation]:
        deadline, capacity = Deadline(options.timeout), self._running_backend().capacity(options.beam_size)
        capacity = capacity._replace(sentences=min(capacity.sentences, self._max_batch_size))
        spans = [self._find_sentences(number, text, capacity) for number, text in enumerate(texts, 1)]
        segments = iter(self._translate_spans([span for found in spans for span in found], capacity, options, deadline))
        return [
            make_translation(text, list(islice(segments, len(found)))) for text, found in zip(texts, spans, strict=True)
        ]

    def _find_sentences(self, number: int, text: str, capacity: Capacity) -> list[Span]:
        if not isinstance(text, str):
            raise InputError(f"text {number} is {type(text).__name__}, not str; decode or convert it first")
        try:
            text.encode()
        except UnicodeEncodeError as error:
            raise InputError(
                f"text {number} has a broken character at offset {error.start}; decode it with its true encoding"
            ) from None
        return list(find_sentences(text, self._info.source_language, self._tokenizer.source, capacity.sentence_tokens))

    def _translate_spans(
        self, spans: Sequence[Span], capacity: Capacity, options: DecodingOptions, deadline: Deadline
    ) -> list[Segment]:
        backend = self._running_backend()
        segments: dict[int, Segment] = {}

        def translate(batch: list[int]) -> None:
            found = search(backend, self._tokenizer, [spans[index].sentence for index in batch], options, deadline)
            for index, paths in zip(batch, found, strict=True):
                segments[index] = make_segment(spans[index], paths, self._tokenizer.target, options)

        run_all(translate, list(batches_by_length([len(span.sentence.ids) for span in spans], capacity)), capacity)
        return [segments[index] for index in range(len(spans))]


def _iterate(texts: Iterable[str]) -> Iterator[str]:
    if isinstance(texts, str):
        raise InputError("one string would be translated letter by letter; pass a list, or call translate")
    return iter(texts)
