"""`Translator`, the public class that loads a bundle and translates text with it."""

from __future__ import annotations

import copy
import logging
import os
import threading
import weakref
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from functools import partial
from itertools import count, islice
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, TypeVar

from edgenmt.runtime.backends import choose_backend
from edgenmt.runtime.backends.base import BackendSettings
from edgenmt.runtime.bundle.bundle import Bundle, reopen
from edgenmt.runtime.errors import BackendError, InputError
from edgenmt.runtime.io.glossary_file import read_glossary
from edgenmt.runtime.languages import can_chain
from edgenmt.runtime.options import (
    IS_CANCELLED,
    MAX_TEXT_CHARACTERS,
    MAX_TEXTS,
    Deadline,
    DecodingOptions,
    Options,
    parse_options,
    require_whole,
)
from edgenmt.runtime.pipeline import Pipeline, TextPipeline
from edgenmt.runtime.pivot import PivotPipeline
from edgenmt.runtime.results import ScoringResult, Translation

if TYPE_CHECKING:
    from typing_extensions import Self, Unpack

logger = logging.getLogger(__name__)

# `translate_iterable` reads this many batches ahead, so that it can group sentences of like length.
_BATCHES_AHEAD = 16

_Item = TypeVar("_Item")
_Folder = str | os.PathLike[str]
_Terms = Mapping[str, str] | str | os.PathLike[str]


class _Arguments(NamedTuple):
    """The arguments that a `Translator` was made with, which another process needs to load the same models."""

    bundles: list[tuple[Path, str]]  # each one's folder and fingerprint
    backend: str
    settings: BackendSettings
    max_batch_size: int
    glossary: Mapping[str, str]


class Translator:
    """Loads a model bundle, or two in a chain, and translates text. docs/python.md describes every argument."""

    # These are set when the bundles are loaded, which an unpickled copy does at its first use.
    _pipeline: TextPipeline | None = None
    _models: Sequence[Pipeline] = ()  # one for each bundle, without the glossary
    _choice: tuple[str, str] | None = None  # the backend's name and the reason for it, which outlast `close`

    def __init__(
        self,
        bundle: _Folder | Sequence[_Folder],
        *,
        backend: str = "auto",
        threads: int = 1,
        max_batch_size: int = 64,
        device_index: int = 0,
        cache_dir: str | os.PathLike[str] | None = None,
        allow_build: bool = True,
        shortlist: bool = True,
        glossary: _Terms | None = None,
        encoding: str | None = None,
    ) -> None:
        require_whole("threads", threads, 1, 1024)
        require_whole("max_batch_size", max_batch_size, 1)
        require_whole("device_index", device_index, 0)
        opened = _open_chain([bundle] if isinstance(bundle, str | os.PathLike) else list(bundle))
        self._languages = opened[0].info.source_language, opened[-1].info.target_language
        self._encoding = encoding
        cache = None if cache_dir is None else Path(cache_dir).absolute()
        settings = BackendSettings(threads, device_index, cache, allow_build, shortlist)
        bundles = [(each.folder.absolute(), each.fingerprint) for each in opened]
        self._arguments = _Arguments(bundles, backend, settings, max_batch_size, self._read_terms(glossary))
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
        return self._languages[0]

    @property
    def target_language(self) -> str:
        """The code of the language that the model translates into."""
        return self._languages[1]

    def translate(
        self, text: str, *, target_prefix: str | None = None, glossary: _Terms | None = None, **options: Unpack[Options]
    ) -> str:
        """Translate a text or a document, and return a string. Any warnings go to the `edgenmt` logger."""
        prefixes = () if target_prefix is None else [target_prefix]
        return _logged(self._translate(self._with_glossary(glossary), [text], prefixes, parse_options(options))[0])

    def translate_batch(
        self,
        texts: Iterable[str],
        *,
        target_prefix: Iterable[str | None] | None = None,
        glossary: _Terms | None = None,
        **options: Unpack[Options],
    ) -> list[Translation]:
        """Translate many texts together, and return a `Translation` for each, in order."""
        decoding = parse_options(options)
        listed = _listed(texts, "use translate_iterable")
        prefixes = () if target_prefix is None else _one_for_each(listed, target_prefix, "target_prefix")
        return self._translate(self._with_glossary(glossary), listed, prefixes, decoding)

    def translate_iterable(
        self, texts: Iterable[str], *, glossary: _Terms | None = None, **options: Unpack[Options]
    ) -> Iterator[Translation]:
        """Translate a stream of texts in constant memory, yielding a `Translation` for each, in order.

        Texts are read ahead in chunks, and `timeout` applies to each chunk.
        """
        decoding = parse_options(options)
        terms = self._read_terms(glossary)
        remaining = _iterate(texts)
        size = min(_BATCHES_AHEAD * self._arguments.max_batch_size, MAX_TEXTS)
        chunks = zip(count(1, size), iter(lambda: list(islice(remaining, size)), []))
        return (
            result
            for first, chunk in chunks
            for result in self._translate(self._with_glossary(terms), chunk, (), decoding, first)
        )

    async def translate_async(
        self, text: str, *, target_prefix: str | None = None, glossary: _Terms | None = None, **options: Unpack[Options]
    ) -> str:
        """Like `translate`, but on a thread of the event loop's executor. Cancelling the call stops the work."""
        [result] = await self.translate_batch_async([text], target_prefix=[target_prefix], glossary=glossary, **options)
        return _logged(result)

    async def translate_batch_async(
        self,
        texts: Iterable[str],
        *,
        target_prefix: Iterable[str | None] | None = None,
        glossary: _Terms | None = None,
        **options: Unpack[Options],
    ) -> list[Translation]:
        """Like `translate_batch`, but on a thread of the event loop's executor. Cancelling the call stops the work."""
        return await _on_thread(
            partial(self.translate_batch, texts, target_prefix=target_prefix, glossary=glossary, **options)
        )

    def score_batch(
        self,
        sources: Iterable[str],
        targets: Iterable[str],
        *,
        glossary: _Terms | None = None,
        timeout: float | None = None,
    ) -> list[ScoringResult]:
        """Score each target as the translation of its source. Each is read as one sentence."""
        deadline = Deadline(DecodingOptions(timeout=timeout).timeout)
        listed = _listed(sources, "score them in parts")
        pairs = list(zip(listed, _one_for_each(listed, targets, "targets"), strict=True))
        for number, (source, target) in enumerate(deadline.watch(pairs), 1):
            _require_text("source", number, source)
            _require_text("target", number, target)
        return self._with_glossary(glossary).score(pairs, deadline)

    def warmup(self) -> None:
        """Do the one-time work that would slow the first translation, such as capturing CUDA graphs."""
        self._running()
        for model in self._models:
            model.warmup()

    def close(self) -> None:
        """Free the model and any GPU memory. Closing twice is harmless."""
        with self._lock:
            self._is_closed = True
            if self._pipeline:
                self._pipeline, self._models = None, ()
                self._close_backends()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __getstate__(self) -> dict[str, object]:
        return {name: getattr(self, name) for name in ("_languages", "_encoding", "_arguments", "_is_closed")}

    def __setstate__(self, state: dict[str, object]) -> None:
        """Unpickle without opening the bundle, since an error raised here would hang a process pool."""
        self.__dict__.update(state, _lock=threading.Lock())

    def _chained(self, second: Translator, glossary: _Terms | None) -> Translator:
        """Return a chain of this translator's model and another's, which shares them and does not close them."""
        chain = copy.copy(self)
        chain._languages = self.source_language, second.target_language
        bundles = self._arguments.bundles + second._arguments.bundles
        chain._arguments = self._arguments._replace(bundles=bundles, glossary=chain._read_terms(glossary))
        chain._close_backends = lambda: None
        chain._use([*self._models, *second._models], [self._chosen(), second._chosen()])
        return chain

    def _load(self, bundles: Sequence[Bundle]) -> TextPipeline:
        arguments = self._arguments
        models, choices = [], []
        with ExitStack() as backends:
            for bundle in bundles:
                backend, reason = choose_backend(arguments.backend, bundle, arguments.settings)
                backends.callback(backend.close)
                models.append(Pipeline(bundle, backend, arguments.max_batch_size))
                choices.append((backend.name, reason))
            pipeline = self._use(models, choices)
            # GPU memory is not garbage-collected.
            self._close_backends: Callable[[], object] = weakref.finalize(self, backends.pop_all().close)
        return pipeline

    def _use(self, models: Sequence[Pipeline], choices: Sequence[tuple[str, str]]) -> TextPipeline:
        """Make the pipeline of loaded models. `choices` has the name of each one's backend, and the reason for it."""
        pipeline: TextPipeline = PivotPipeline(*models) if len(models) > 1 else models[0]
        if self._arguments.glossary:
            pipeline = pipeline.with_glossary(self._arguments.glossary)
        names, reasons = map(dict.fromkeys, zip(*choices, strict=True))
        self._choice = "+".join(names), "; then ".join(reasons)
        self._models, self._pipeline = models, pipeline
        return pipeline

    def _running(self) -> TextPipeline:
        """Return the loaded pipeline, first opening the bundles if this is an unpickled copy."""
        with self._lock:
            if self._is_closed:
                raise BackendError("this Translator is closed; make a new one")
            return self._pipeline or self._load([reopen(*bundle) for bundle in self._arguments.bundles])

    def _chosen(self) -> tuple[str, str]:
        if not self._choice:
            self._running()
        assert self._choice
        return self._choice

    def _read_terms(self, glossary: _Terms | None) -> Mapping[str, str]:
        if isinstance(glossary, str | os.PathLike):
            return read_glossary(Path(glossary), self._languages, self._encoding)
        if not isinstance(glossary, Mapping | None):
            raise InputError(f"glossary is {type(glossary).__name__}; give a mapping or the path of a file")
        return dict(glossary or {})

    def _with_glossary(self, glossary: _Terms | None) -> TextPipeline:
        """Return the pipeline for one call, which has this glossary on top of the translator's own."""
        pipeline = self._pipeline or self._running()
        terms = glossary is not None and self._read_terms(glossary)
        return pipeline.with_glossary(terms) if terms else pipeline

    def _translate(
        self,
        pipeline: TextPipeline,
        texts: Sequence[str],
        prefixes: Sequence[str | None],
        options: DecodingOptions,
        first_number: int = 1,
    ) -> list[Translation]:
        deadline = Deadline(options.timeout)
        for number, text in enumerate(texts, first_number):
            _require_text("text", number, text)
            deadline.check()
        starts = ["" if prefix is None else prefix for prefix in prefixes]
        for number, start in enumerate(starts, first_number):
            _require_text("target_prefix", number, start)
        if options.format in ("text", "html"):
            return pipeline.translate(texts, options, deadline, starts if any(starts) else ())
        if any(starts):
            raise InputError(f"a document in the format {options.format!r} takes no target_prefix; leave it out")
        from edgenmt.runtime.documents.passage import Languages
        from edgenmt.runtime.documents.translate import translate_documents

        languages = Languages(self.source_language, self.target_language)
        return translate_documents(pipeline.translate, texts, languages, options, deadline, first_number)


def _open_chain(folders: Sequence[_Folder]) -> list[Bundle]:
    """Open one bundle, or two of which the second reads the language that the first writes."""
    if len(folders) not in (1, 2):
        raise InputError(f"{len(folders)} bundles were given; give one, or two to translate through a pivot language")
    first, *others = bundles = [Bundle(Path(folder)) for folder in folders]
    for second in others:
        written, read = first.info.target_language, second.info.source_language
        if not can_chain(written, read):
            raise InputError(
                f"{first.folder} translates into {written}, but {second.folder} from {read}; "
                "give a second bundle whose source is the first one's target"
            )
    return bundles


async def _on_thread(translate: Callable[[], list[Translation]]) -> list[Translation]:
    """Run a translation on a thread. If the caller is cancelled, it ends when it next checks its deadline."""
    import asyncio  # a host that awaits has imported it already, and the others need not

    is_cancelled = threading.Event()

    def run() -> list[Translation]:
        IS_CANCELLED.set(is_cancelled.is_set)  # in the thread's own copy of the context
        return translate()

    try:
        return await asyncio.to_thread(run)
    finally:
        is_cancelled.set()


def _logged(result: Translation) -> str:
    for warning in result.warnings:
        logger.warning("%s: %s", warning.code, warning.message)
    return result.text


def _require_text(role: str, number: int, text: str) -> None:
    """Raise `InputError` unless a text is a valid string within the size limit. Its role and number name it."""
    if not isinstance(text, str):
        raise InputError(f"{role} {number} is {type(text).__name__}, not str; decode or convert it first")
    if len(text) > MAX_TEXT_CHARACTERS:
        raise InputError(f"{role} {number} has over {MAX_TEXT_CHARACTERS:,} characters; send it in parts")
    try:
        text.encode()
    except UnicodeEncodeError as error:
        raise InputError(
            f"{role} {number} has a broken character at offset {error.start}; decode it with its true encoding"
        ) from None


def _listed(texts: Iterable[str], remedy: str) -> list[str]:
    listed = list(islice(_iterate(texts), MAX_TEXTS + 1))
    if len(listed) > MAX_TEXTS:
        raise InputError(f"one call takes at most {MAX_TEXTS:,} texts; {remedy}")
    return listed


def _one_for_each(texts: Sequence[str], items: Iterable[_Item], name: str) -> list[_Item]:
    """Return an argument as a list, unless it does not have one item for each text."""
    if isinstance(items, str):
        raise InputError(f"{name} is one string; give a list with one for each text")
    if len(listed := list(islice(items, len(texts) + 1))) != len(texts):
        raise InputError(
            f"{name} has {'more' if len(listed) > len(texts) else 'fewer'} items than the {len(texts):,} texts; "
            "give one for each"
        )
    return listed


def _iterate(texts: Iterable[str]) -> Iterator[str]:
    if isinstance(texts, str):
        raise InputError("one string would be translated letter by letter; pass a list, or call translate")
    return iter(texts)
