"""Answers a request's query: detects its language, chooses the model for each text, and has the work scheduled."""

import asyncio
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Mapping
from functools import lru_cache, partial
from typing import NamedTuple, TypeVar

from edgenmt.runtime.apps.server.detection import Guess, LanguageDetector, load_detector
from edgenmt.runtime.apps.server.models import Models, is_same_language
from edgenmt.runtime.apps.server.protocol import Query
from edgenmt.runtime.apps.server.scheduler import Scheduler, Work
from edgenmt.runtime.errors import InputError
from edgenmt.runtime.languages import language_name
from edgenmt.runtime.options import DEFAULT_BEAM_SIZE, Options
from edgenmt.runtime.results import Translation, TranslationWarning
from edgenmt.runtime.translator import Translator

_Result = TypeVar("_Result")


class Answer(NamedTuple):
    """The translations of a query's texts and, if its source was `auto`, their languages."""

    results: list[Translation]
    detected: list[Guess] | None = None


class TranslationService:
    """Translates and detects, for the routes. `markers` are as for `LanguageDetector`."""

    def __init__(self, models: Models, scheduler: Scheduler, markers: Mapping[str, Collection[str]]) -> None:
        self._models = models
        self._scheduler = scheduler
        self._markers = markers
        self._detector = lru_cache(maxsize=64)(self._make_detector)
        self._loading: asyncio.Task[None] | None = None

    async def detect(self, texts: list[str]) -> list[Guess]:
        """Return the possible languages of some texts taken as one, the likeliest first."""
        detector = self._detector(None)
        [ranking] = await self._run_detection(lambda whole: [detector.rank(whole)], ["\n".join(texts)])
        return ranking

    async def translate(self, query: Query, options: Options) -> Answer:
        if query.source.lower() == "auto":
            return await self._translate_detected(query, options)
        if translator := self._models.find(query.source, query.target):
            return Answer(await self._submit(translator, query.texts, options))
        if is_same_language(query.source, query.target) and self._models.has_language(query.target):
            return Answer(await self._scheduler.submit(Work(_unchanged), query.texts))
        raise self._unsupported(query)

    async def _translate_detected(self, query: Query, options: Options) -> Answer:
        """Translate each text from its own language. One that is already in the target comes back as it is."""
        if not self._models.has_language(query.target):
            raise self._unsupported(query)
        guesses = await self._run_detection(partial(self._detect_sources, query), query.texts)
        by_language = defaultdict[str, list[int]](list)
        for index, guess in enumerate(guesses):
            by_language[guess.language].append(index)
        results: dict[int, Translation] = {}
        for language, indexes in by_language.items():
            texts = [query.texts[index] for index in indexes]
            if translator := self._models.find(language, query.target):
                translated = await self._submit(translator, texts, options)
            else:
                untranslatable = None if is_same_language(language, query.target) else language
                translated = await self._scheduler.submit(Work(_unchanged, {"language": untranslatable}), texts)
            results.update(zip(indexes, translated, strict=True))
        return Answer([results[index] for index in range(len(guesses))], guesses)

    def _detect_sources(self, query: Query, texts: list[str]) -> list[Guess]:
        """Return each text's language, unless most of them are in ones that no model takes to the target."""
        detector = self._detector(query.target)
        whole = detector.rank(texts, query.format)[0]
        guesses = [whole] if len(texts) == 1 else detector.detect_each(texts, query.format, whole)
        counts = Counter(guess.language for guess in guesses)
        served = {
            code
            for code in {*counts, whole.language}
            if is_same_language(code, query.target) or self._models.find(code, query.target)
        }
        if whole.language not in served and 2 * sum(counts[code] for code in served) < len(texts):
            raise InputError(
                f"{whole.language!r} to {query.target!r} is not supported, and the text seems to be in "
                f"{language_name(whole.language)}; if it is not, give its source: this server has {self._models}"
            )
        return guesses

    async def _run_detection(self, detect: Callable[[list[str]], list[_Result]], texts: list[str]) -> list[_Result]:
        # The detector is loaded on first use, because it takes as much memory as a model.
        if self._loading is None or (self._loading.done() and self._loading.exception()):
            self._loading = asyncio.create_task(asyncio.to_thread(load_detector))
        await asyncio.shield(self._loading)
        work = Work(detect)
        # A sentence takes a fraction of a millisecond, which is not worth a second wait in the queue.
        return detect(texts) if work.is_short(texts) else await self._scheduler.submit(work, texts)

    def _make_detector(self, target: str | None) -> LanguageDetector:
        """Make a detector that favours the sources for this target, or all sources."""
        models = self._models
        if target is None:
            return LanguageDetector([source for source, _ in models.pairs], models.languages, self._markers)
        target_first = sorted(models.languages, key=lambda code: not is_same_language(code, target))
        return LanguageDetector(models.sources_for(target), target_first, self._markers)

    def _submit(self, translator: Translator, texts: list[str], options: Options) -> asyncio.Future[list[Translation]]:
        weight = max(1, options["num_hypotheses"] / DEFAULT_BEAM_SIZE)
        can_pause = translator.backend == "cpu"  # a search on a GPU holds the device
        if self._models.is_chain(translator):
            options = options | Options(return_attention=False)
        return self._scheduler.submit(Work(translator.translate_batch, options, weight, can_pause), texts)

    def _unsupported(self, query: Query) -> InputError:
        return InputError(
            f"no model translates {query.source!r} to {query.target!r}, so the pair is not supported; "
            f"this server has {self._models}"
        )


def _unchanged(texts: list[str], language: str | None = None) -> list[Translation]:
    """Return texts as their own translations, with a warning if that is for lack of a model for their `language`."""
    if language is None:
        return [Translation(text=text, segments=[], warnings=[]) for text in texts]
    message = f"the text seems to be in {language_name(language)}, which no model translates, so it is left as it is"
    warning = TranslationWarning(code="wrong_language", message=message, segment=0)
    return [Translation(text=text, segments=[], warnings=[warning], confidence=0.0) for text in texts]
