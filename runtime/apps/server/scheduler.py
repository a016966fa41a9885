"""Runs requests on threads. Those that wait together become one batch, and nothing ever waits for company."""

import asyncio
import threading
from collections import deque
from contextlib import suppress
from dataclasses import dataclass

from edgenmt.runtime.apps.server.refusal import Refusal
from edgenmt.runtime.options import IS_CANCELLED, Options
from edgenmt.runtime.results import Translation
from edgenmt.runtime.translator import Translator

# Some 60 sentences, or a tenth of a second. It bounds a batch, and so the wait behind one.
_SHORT_CHARACTERS = 2000
_TEXT_CHARACTERS = 10  # what a text costs besides its characters
_LONG_QUEUE_SHARE = 16

Outcome = list[Translation] | Exception


@dataclass(slots=True, eq=False)
class Job:
    translator: Translator
    texts: list[str]
    options: Options
    size: int
    future: asyncio.Future[list[Translation]]

    @property
    def is_long(self) -> bool:
        return self.size > _SHORT_CHARACTERS


class Scheduler:
    """Long requests have a queue and a thread of their own, so a document never holds up a sentence."""

    def __init__(self, workers: int, max_queue: int) -> None:
        self._short, self._long = _Lane(workers, max_queue), _Lane(1, max(1, max_queue // _LONG_QUEUE_SHARE))

    def submit(self, translator: Translator, texts: list[str], options: Options) -> Job:
        size = sum(map(len, texts)) + _TEXT_CHARACTERS * len(texts)
        job = Job(translator, texts, options, size, asyncio.get_running_loop().create_future())
        self._lane(job).put(job)
        return job

    def withdraw(self, job: Job) -> None:
        job.future.cancel()
        self._lane(job).remove(job)

    def give_up(self) -> None:
        """From now on, every job fails at once with `TranslationTimeoutError`."""
        self._short.has_given_up = self._long.has_given_up = True

    def close(self) -> None:
        self.give_up()
        for lane in (self._short, self._long):
            lane.close()

    def _lane(self, job: Job) -> "_Lane":
        return self._long if job.is_long else self._short


class _Lane:
    def __init__(self, workers: int, max_queue: int) -> None:
        self._waiting, self._max_queue = deque[Job](), max_queue
        self._changed, self._is_closed = threading.Condition(), False
        self.has_given_up = False
        self._threads = [threading.Thread(target=self._work, daemon=True) for _ in range(workers)]
        for thread in self._threads:
            thread.start()

    def put(self, job: Job) -> None:
        with self._changed:
            if len(self._waiting) >= self._max_queue:
                raise Refusal("too many requests are waiting; try again shortly", 429)
            self._waiting.append(job)
            self._changed.notify()

    def remove(self, job: Job) -> None:
        with self._changed:
            if job in self._waiting:
                self._waiting.remove(job)

    def close(self) -> None:
        with self._changed:
            self._is_closed = True
            self._changed.notify_all()
        for thread in self._threads:
            thread.join()

    def _work(self) -> None:
        while batch := self._take():
            self._serve(batch)
            del batch  # else an idle thread would hold on to a document

    def _serve(self, batch: list[Job]) -> None:
        future = batch[0].future  # only a long job is withdrawn, and it is alone in its batch
        token = IS_CANCELLED.set(lambda: self.has_given_up or future.cancelled())
        outcomes = _run(batch)
        IS_CANCELLED.reset(token)
        with suppress(RuntimeError):  # the loop has closed
            future.get_loop().call_soon_threadsafe(_deliver, batch, outcomes)

    def _take(self) -> list[Job]:
        """The oldest job, and those that can share its batch."""
        with self._changed:
            self._changed.wait_for(lambda: self._waiting or self._is_closed)
            if self._is_closed:
                return []
            first = self._waiting.popleft()
            batch, room, others = [first], _SHORT_CHARACTERS - first.size, deque[Job]()
            for job in self._waiting:
                if job.size <= room and job.translator is first.translator and job.options == first.options:
                    batch.append(job)
                    room -= job.size
                else:
                    others.append(job)
            self._waiting = others
            return batch


def _run(batch: list[Job]) -> list[Outcome]:
    try:
        texts = [text for job in batch for text in job.texts]
        results = iter(batch[0].translator.translate_batch(texts, **batch[0].options))
    except Exception as error:
        # One caller's text must not fail the others.
        return [error] if len(batch) == 1 else [outcome for job in batch for outcome in _run([job])]
    return [[next(results) for _ in job.texts] for job in batch]


def _deliver(batch: list[Job], outcomes: list[Outcome]) -> None:
    for job, outcome in zip(batch, outcomes, strict=True):
        if job.future.cancelled():
            continue
        if isinstance(outcome, Exception):
            job.future.set_exception(outcome)
        else:
            job.future.set_result(outcome)
