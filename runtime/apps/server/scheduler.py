"""Schedules translation requests on threads. Requests that are waiting are batched; none waits for a batch to fill."""

import asyncio
import math
from collections import deque
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass

from starlette.exceptions import HTTPException

from edgenmt.runtime.options import IS_CANCELLED, Options
from edgenmt.runtime.results import Translation
from edgenmt.runtime.translator import Translator

# Some 60 sentences, or a tenth of a second. It bounds a batch, and so the wait behind one.
_SHORT_CHARACTERS = 2000
_TEXT_CHARACTERS = 10  # the fixed overhead of a text, counted in characters
_LONG_QUEUE_SHARE = 16

Outcome = list[Translation] | Exception


@dataclass(slots=True, eq=False)
class Job:
    """One request's texts and options, and the future that receives their translations."""

    translator: Translator
    texts: list[str]
    options: Options
    size: int
    future: asyncio.Future[list[Translation]]

    @property
    def is_long(self) -> bool:
        return self.size > _SHORT_CHARACTERS


class Scheduler:
    """Runs translation jobs. Long ones have a queue and a thread of their own, so no document delays a sentence."""

    def __init__(self, workers: int, max_queue: int) -> None:
        self._short = _WorkerPool(workers, max_queue)
        self._long = _WorkerPool(1, max(1, max_queue // _LONG_QUEUE_SHARE))

    def submit(self, translator: Translator, texts: list[str], options: Options) -> Job:
        size = sum(map(len, texts)) + _TEXT_CHARACTERS * len(texts)
        job = Job(translator, texts, options, size, asyncio.get_running_loop().create_future())
        self._pool(job).put(job)
        return job

    def withdraw(self, job: Job) -> None:
        """Cancel a job, whether it is queued or running."""
        job.future.cancel()
        self._pool(job).remove(job)

    def give_up(self) -> None:
        """Make every running and future job fail at once with `TranslationTimeoutError`, for shutting down."""
        self._short.has_given_up = self._long.has_given_up = True

    def close(self) -> None:
        self.give_up()
        for pool in (self._short, self._long):
            pool.close()

    def _pool(self, job: Job) -> "_WorkerPool":
        return self._long if job.is_long else self._short


class _WorkerPool:
    """A queue of jobs and the threads that run them. Only the event loop touches the queue, so there is no lock."""

    def __init__(self, workers: int, max_queue: int) -> None:
        self._waiting: deque[Job] = deque()
        self._max_queue = max_queue
        # Idle threads are reused last in, first out, for a warm CPU cache. A shared pool would rotate through them.
        self._workers = [ThreadPoolExecutor(1) for _ in range(workers)]
        self._idle = self._workers.copy()
        self._jobs_running = 0
        self.has_given_up = False

    def put(self, job: Job) -> None:
        if len(self._waiting) >= self._max_queue + len(self._idle):
            raise HTTPException(429, "too many requests are waiting; try again shortly")
        self._waiting.append(job)
        # Dispatch after this iteration of the event loop, so that requests which arrived together share a batch.
        job.future.get_loop().call_soon(self._dispatch)

    def remove(self, job: Job) -> None:
        with suppress(ValueError):  # the job is already running
            self._waiting.remove(job)

    def close(self) -> None:
        self._waiting.clear()
        for worker in self._workers:
            worker.shutdown()

    def _dispatch(self) -> None:
        while self._waiting and self._idle:
            worker = self._idle.pop()
            batch = self._take()
            self._jobs_running += len(batch)
            worker.submit(self._serve, worker, batch)

    def _take(self) -> list[Job]:
        """Remove the next batch from the queue: the oldest job, and others with its model and options.

        A thread that took more than an even share would leave the others with small batches, which are the slow ones.
        """
        share = math.ceil((len(self._waiting) + self._jobs_running) / len(self._workers))
        first = self._waiting.popleft()
        batch = [first]
        room = _SHORT_CHARACTERS - first.size
        others: deque[Job] = deque()
        for job in self._waiting:
            fits = len(batch) < share and job.size <= room
            if fits and job.translator is first.translator and job.options == first.options:
                batch.append(job)
                room -= job.size
            else:
                others.append(job)
        self._waiting = others
        return batch

    def _serve(self, worker: ThreadPoolExecutor, batch: list[Job]) -> None:
        """Translate a batch of jobs on a worker's thread, and hand the outcomes to the event loop."""
        future = batch[0].future  # only a long job is withdrawn, and it is alone in its batch
        token = IS_CANCELLED.set(lambda: self.has_given_up or future.cancelled())
        outcomes = _run(batch)
        IS_CANCELLED.reset(token)
        with suppress(RuntimeError):  # the loop has closed
            future.get_loop().call_soon_threadsafe(self._finish, worker, batch, outcomes)

    def _finish(self, worker: ThreadPoolExecutor, batch: list[Job], outcomes: list[Outcome]) -> None:
        self._jobs_running -= len(batch)
        self._idle.append(worker)
        self._dispatch()
        _deliver(batch, outcomes)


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
