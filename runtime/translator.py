"""The runtime's one object: text in, text out."""

from __future__ import annotations

import logging
import os
import threading
import weakref
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import count, islice
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from edgenmt.runtime.backends import choose_backend
from edgenmt.runtime.backends.base import Backend, BackendSettings
from edgenmt.runtime.bundle.bundle import Bundle
from edgenmt.runtime.bundle.model_info import ModelInfo
from edgenmt.runtime.errors import BackendError, BundleError, InputError
from edgenmt.runtime.io.glossary_file import read_glossary
from edgenmt.runtime.options import MAX_TEXT_CHARACTERS, MAX_TEXTS, DecodingOptions, Options, checked, require_whole
from edgenmt.runtime.pipeline import Pipeline
from edgenmt.runtime.results import Translation
from edgenmt.runtime.text.glossary import Glossary

if TYPE_CHECKING:
    from typing_extensions import Self, Unpack

logger = logging.getLogger(__name__)

# `translate_iterable` reads this many batches ahead, so that it can group sentences of like length.
_BATCHES_AHEAD = 16


class _Recipe(NamedTuple):
    """What another process needs to open the same model."""

    folder: Path
    fingerprint: str
    backend: str
    settings: BackendSettings
    glossary: dict[str, str]


class _Loaded(NamedTuple):
    pipeline: Pipeline
    backend: Backend
    close: Callable[[], object]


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
        glossary: Mapping[str, str] | str | os.PathLike[str] | None = None,
        encoding: str | None = None,
    ) -> None:
        require_whole("threads", threads, 1, 1024)
        require_whole("max_batch_size", max_batch_size, 1)
        require_whole("device_index", device_index, 0)
        opened = Bundle(Path(bundle))
        self._info, self._max_batch_size = opened.info, max_batch_size
        if isinstance(glossary, str | os.PathLike):
            glossary = read_glossary(Path(glossary), (self.source_language, self.target_language), encoding)
        elif not isinstance(glossary, Mapping | None):
            raise InputError(f"glossary is {type(glossary).__name__}; give a mapping or the path of a file")
        cache = None if cache_dir is None else Path(cache_dir).absolute()
        settings = BackendSettings(threads, device_index, cache, allow_build, shortlist)
        self._recipe = _Recipe(opened.folder.absolute(), opened.fingerprint, backend, settings, dict(glossary or {}))
        self._lock, self._is_closed = threading.Lock(), False
        self._choice: tuple[str, str] | None = None  # the backend and why, which outlast closing
        self._loaded: _Loaded | None = self._load(opened)

    @property
    def backend(self) -> str:
        """The name of the backend that runs the graphs."""
        return self._chosen()[0]

    @property
    def backend_reason(self) -> str:
        """Why it is that one, for people."""
        return self._chosen()[1]

    @property
    def source_language(self) -> str:
        return self._info.source_language

    @property
    def target_language(self) -> str:
        return self._info.target_language

    def translate(self, text: str, **options: Unpack[Options]) -> str:
        """Translate any text, keeping its lines. A string cannot carry warnings, so they are logged."""
        [result] = self._translate([text], checked(options))
        for warning in result.warnings:
            logger.warning("%s: %s", warning.code, warning.message)
        return result.text

    def translate_batch(self, texts: Iterable[str], **options: Unpack[Options]) -> list[Translation]:
        """One result for each text, in order."""
        decoding, listed = checked(options), list(islice(_iterate(texts), MAX_TEXTS + 1))
        if len(listed) > MAX_TEXTS:
            raise InputError(f"one call takes at most {MAX_TEXTS:,} texts; use translate_iterable")
        return self._translate(listed, decoding)

    def translate_iterable(self, texts: Iterable[str], **options: Unpack[Options]) -> Iterator[Translation]:
        """Like `translate_batch` in constant memory. `timeout` applies to each stretch that is read ahead."""
        decoding, remaining = checked(options), _iterate(texts)
        size = min(_BATCHES_AHEAD * self._max_batch_size, MAX_TEXTS)
        stretches = zip(count(1, size), iter(lambda: list(islice(remaining, size)), []))
        return (result for first, stretch in stretches for result in self._translate(stretch, decoding, first))

    def warmup(self) -> None:
        """Do the slow work of a first call now."""
        self._running().backend.warmup()
        self.translate_batch(["Warm up. Now, 1 <b>more</b>."], beam_size=1, max_decoding_length=2)

    def close(self) -> None:
        """Free the model. Closing twice is harmless."""
        with self._lock:
            loaded, self._loaded, self._is_closed = self._loaded, None, True
        if loaded:
            loaded.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __getstate__(self) -> tuple[ModelInfo, int, _Recipe, bool]:
        return self._info, self._max_batch_size, self._recipe, self._is_closed

    def __setstate__(self, state: tuple[ModelInfo, int, _Recipe, bool]) -> None:
        """The bundle opens at the first use. An error raised here would hang a process pool."""
        self._info, self._max_batch_size, self._recipe, self._is_closed = state
        self._lock, self._loaded, self._choice = threading.Lock(), None, None

    def _load(self, bundle: Bundle) -> _Loaded:
        recipe = self._recipe
        pipeline = Pipeline(bundle, Glossary(recipe.glossary) if recipe.glossary else None, self._max_batch_size)
        backend, reason = choose_backend(recipe.backend, bundle, recipe.settings)
        self._choice = backend.name, reason
        return _Loaded(pipeline, backend, weakref.finalize(self, backend.close))  # GPU memory is not garbage-collected

    def _running(self) -> _Loaded:
        if loaded := self._loaded:
            return loaded
        with self._lock:
            if self._is_closed:
                raise BackendError("this Translator is closed; make a new one")
            if not self._loaded:
                bundle = Bundle(self._recipe.folder)
                if bundle.fingerprint != self._recipe.fingerprint:
                    raise BundleError(f"{bundle.folder} has changed since this Translator was pickled; make a new one")
                self._loaded = self._load(bundle)
            return self._loaded

    def _chosen(self) -> tuple[str, str]:
        if not self._choice:
            self._running()
        assert self._choice
        return self._choice

    def _translate(self, texts: Sequence[str], options: DecodingOptions, first_number: int = 1) -> list[Translation]:
        pipeline, backend, _ = self._running()
        for number, text in enumerate(texts, first_number):
            _require_text(number, text)
        return pipeline.translate(backend, texts, options)


def _require_text(number: int, text: str) -> None:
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
