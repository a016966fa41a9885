"""`Translator`, the public class that loads a bundle and translates text with it."""

from __future__ import annotations

import logging
import os
import threading
import weakref
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import count, islice
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from edgenmt.runtime.backends import choose_backend
from edgenmt.runtime.backends.base import BackendSettings
from edgenmt.runtime.bundle.bundle import Bundle
from edgenmt.runtime.errors import BackendError, BundleError, InputError
from edgenmt.runtime.io.glossary_file import read_glossary
from edgenmt.runtime.options import (
    MAX_TEXT_CHARACTERS,
    MAX_TEXTS,
    Deadline,
    DecodingOptions,
    Options,
    parse_options,
    require_whole,
)
from edgenmt.runtime.pipeline import Pipeline
from edgenmt.runtime.results import Translation
from edgenmt.runtime.text.glossary import Glossary

if TYPE_CHECKING:
    from typing_extensions import Self, Unpack

logger = logging.getLogger(__name__)

# `translate_iterable` reads this many batches ahead, so that it can group sentences of like length.
_BATCHES_AHEAD = 16


class _Arguments(NamedTuple):
    """The arguments that a `Translator` was made with, which another process needs to load the same model."""

    folder: Path
    fingerprint: str
    backend: str
    settings: BackendSettings
    max_batch_size: int
    glossary: dict[str, str]


class Translator:
    """Loads a model bundle and translates text with it. docs/python.md describes every argument and option."""

    # These are set when the bundle is loaded, which an unpickled copy does at its first use.
    _pipeline: Pipeline | None = None
    _choice: tuple[str, str] | None = None  # the backend's name and the reason for it, which outlast `close`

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
        glossary: Mapping[str, str] | str | os.PathLike[str] | None = None,
        encoding: str | None = None,
    ) -> None:
        require_whole("threads", threads, 1, 1024)
        require_whole("max_batch_size", max_batch_size, 1)
        require_whole("device_index", device_index, 0)
        opened = Bundle(Path(bundle))
        self._info = opened.info
        if isinstance(glossary, str | os.PathLike):
            glossary = read_glossary(Path(glossary), (self.source_language, self.target_language), encoding)
        elif not isinstance(glossary, Mapping | None):
            raise InputError(f"glossary is {type(glossary).__name__}; give a mapping or the path of a file")
        cache = None if cache_dir is None else Path(cache_dir).absolute()
        settings = BackendSettings(threads, device_index, cache, allow_build, shortlist)
        folder = opened.folder.absolute()
        self._arguments = _Arguments(
            folder, opened.fingerprint, backend, settings, max_batch_size, dict(glossary or {})
        )
        self._lock = threading.Lock()
        self._is_closed = False
        self._load(opened)

    @property
    def backend(self) -> str:
        """The name of the backend that runs the model, such as `cpu` or `tensorrt`."""
        return self._chosen()[0]

    @property
    def backend_reason(self) -> str:
        """Why that backend was chosen, in words for a person."""
        return self._chosen()[1]

    @property
    def source_language(self) -> str:
        """The code of the language that the model translates from."""
        return self._info.source_language

    @property
    def target_language(self) -> str:
        """The code of the language that the model translates into."""
        return self._info.target_language

    def translate(self, text: str, **options: Unpack[Options]) -> str:
        """Translate a text and return a string with the same lines. Any warnings go to the `edgenmt` logger."""
        [result] = self._translate([text], parse_options(options))
        for warning in result.warnings:
            logger.warning("%s: %s", warning.code, warning.message)
        return result.text

    def translate_batch(self, texts: Iterable[str], **options: Unpack[Options]) -> list[Translation]:
        """Translate many texts together, and return a `Translation` for each, in order."""
        decoding = parse_options(options)
        listed = list(islice(_iterate(texts), MAX_TEXTS + 1))
        if len(listed) > MAX_TEXTS:
            raise InputError(f"one call takes at most {MAX_TEXTS:,} texts; use translate_iterable")
        return self._translate(listed, decoding)

    def translate_iterable(self, texts: Iterable[str], **options: Unpack[Options]) -> Iterator[Translation]:
        """Translate a stream of texts in constant memory, yielding a `Translation` for each, in order.

        Texts are read ahead in chunks, and `timeout` applies to each chunk.
        """
        decoding = parse_options(options)
        remaining = _iterate(texts)
        size = min(_BATCHES_AHEAD * self._arguments.max_batch_size, MAX_TEXTS)
        chunks = zip(count(1, size), iter(lambda: list(islice(remaining, size)), []))
        return (result for first, chunk in chunks for result in self._translate(chunk, decoding, first))

    def warmup(self) -> None:
        """Do the one-time work that would slow the first translation, such as capturing CUDA graphs."""
        self._running().backend.warmup()
        self.translate_batch(["Warm up. Now, 1 <b>more</b>."], beam_size=1, max_decoding_length=2)

    def close(self) -> None:
        """Free the model and any GPU memory. Closing twice is harmless."""
        with self._lock:
            self._is_closed = True
            if self._pipeline:
                self._pipeline = None
                self._close_backend()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __getstate__(self) -> dict[str, object]:
        return {"_info": self._info, "_arguments": self._arguments, "_is_closed": self._is_closed}

    def __setstate__(self, state: dict[str, object]) -> None:
        """Unpickle without opening the bundle, since an error raised here would hang a process pool."""
        self.__dict__.update(state, _lock=threading.Lock())

    def _load(self, bundle: Bundle) -> Pipeline:
        arguments = self._arguments
        glossary = Glossary(arguments.glossary) if arguments.glossary else None
        backend, reason = choose_backend(arguments.backend, bundle, arguments.settings)
        self._close_backend = weakref.finalize(self, backend.close)  # GPU memory is not garbage-collected
        self._choice = backend.name, reason
        self._pipeline = Pipeline(bundle, backend, glossary, arguments.max_batch_size)
        return self._pipeline

    def _running(self) -> Pipeline:
        """Return the loaded pipeline, first opening the bundle if this is an unpickled copy."""
        with self._lock:
            if self._is_closed:
                raise BackendError("this Translator is closed; make a new one")
            if self._pipeline:
                return self._pipeline
            bundle = Bundle(self._arguments.folder)
            if bundle.fingerprint != self._arguments.fingerprint:
                raise BundleError(f"{bundle.folder} has changed since this Translator was pickled; make a new one")
            return self._load(bundle)

    def _chosen(self) -> tuple[str, str]:
        if not self._choice:
            self._running()
        assert self._choice
        return self._choice

    def _translate(self, texts: Sequence[str], options: DecodingOptions, first_number: int = 1) -> list[Translation]:
        pipeline = self._pipeline or self._running()
        deadline = Deadline(options.timeout)
        for number, text in enumerate(texts, first_number):
            _require_text(number, text)
            deadline.check()
        return pipeline.translate(texts, options, deadline)


def _require_text(number: int, text: str) -> None:
    """Raise `InputError` unless the text with this number is a valid string within the size limit."""
    if not isinstance(text, str):
        raise InputError(f"text {number} is {type(text).__name__}, not str; decode or convert it first")
    if len(text) > MAX_TEXT_CHARACTERS:
        raise InputError(f"text {number} has over {MAX_TEXT_CHARACTERS:,} characters; send it in parts")
    try:
        text.encode()
    except UnicodeEncodeError as error:
        raise InputError(
            f"text {number} has a broken character at offset {error.start}; decode it with its true encoding"
        ) from None


def _iterate(texts: Iterable[str]) -> Iterator[str]:
    if isinstance(texts, str):
        raise InputError("one string would be translated letter by letter; pass a list, or call translate")
    return iter(texts)
