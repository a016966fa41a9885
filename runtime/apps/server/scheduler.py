"""Schedules requests on a few slots: short ones are batched as they wait, and long ones take turns.

A text's length only hints at its cost, so whatever outlasts its turn is paused, at the points where a translation
checks its deadline. A paused batch keeps its thread, but gives up its slot.
"""

import asyncio
import math
import threading
import time
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Generic, TypeVar

from starlette.exceptions import HTTPException

from edgenmt.runtime.errors import TranslationTimeoutError
from edgenmt.runtime.options import IS_CANCELLED

# Sizes, in characters.
_TEXT_OVERHEAD = 10
_SHORT_SIZE = 500  # a larger job shares no batch, since its cost could make the others wait
_BATCH_SIZE = 2000  # some 60 sentences; a larger job is a document
_SMALL_JOB_RATIO = 4

_BATCH_TURN_SECONDS = 0.2  # enough for an ordinary batch to finish
_TURN_SECONDS = 0.025
# These bound memory: documents hold their text while they wait, and a batch that has begun holds a search.
_DOCUMENT_QUEUE_SHARE = 16
_MOST_BEGUN = 32
_MOST_BEGUN_UNPAUSABLE = 4  # a sentence may wait for one search of each

_Result = TypeVar("_Result")


@dataclass(frozen=True, slots=True)
class Work(Generic[_Result]):
    """What to do with a job's texts. Short jobs with equal work are merged into one call."""

    function: Callable[..., list[_Result]]  # takes the texts and the options, and returns a result for each text
    options: Mapping[str, object] = field(default_factory=dict)
    weight: float = 1.0  # the cost of a character, relative to an ordinary translation's
    # False if the function holds a lock that other jobs need. After its turn it then goes on without a slot.
    can_pause: bool = True

    def size(self, texts: Sequence[str]) -> float:
        """Estimate the cost of this work on some texts, in characters of an ordinary translation."""
        return self.weight * (sum(map(len, texts)) + _TEXT_OVERHEAD * len(texts))

    def is_short(self, texts: Sequence[str]) -> bool:
        return self.size(texts) <= _SHORT_SIZE


@dataclass(slots=True, eq=False)
class _Job:
    """One request's texts, and the future that receives their results."""

    work: Work[Any]
    texts: list[str]
    size: float
    future: asyncio.Future[list[Any]]
    batch: "_Batch | None" = None
    largest_companion: float = math.inf  # the size of the largest job that may join a batch that this one starts


class _Batch:
    """Jobs that share one call, on one thread."""

    def __init__(self, jobs: list[_Job]) -> None:
        self.jobs = jobs
        self.work = jobs[0].work
        self.loop = jobs[0].future.get_loop()
        self.is_document = jobs[0].size > _BATCH_SIZE
        self.is_short = jobs[0].size <= _SHORT_SIZE  # until it outlasts its first turn
        self.thread: ThreadPoolExecutor | None = None
        self.turn_end = math.inf
        self.next_turn = threading.Semaphore(0)
        self.is_abandoned = False
        for job in jobs:
            job.batch = self

    def abandon(self) -> None:
        """Make the call end at its next check, even if it is paused."""
        self.is_abandoned = True
        self.next_turn.release()

    def notify_loop(self, callback: Callable[..., None], *arguments: object) -> None:
        with suppress(RuntimeError):  # the loop has closed
            self.loop.call_soon_threadsafe(callback, self, *arguments)


class Scheduler:
    """Runs jobs, `slots` batches at a time. Only the event loop changes the queues, so there is no lock.

    While both kinds wait, a slot alternates between a batch of short jobs and one turn of a long job. So a sentence
    waits for one turn however many documents there are, and no load of sentences stops a document.
    """

    def __init__(self, slots: int, max_queue: int) -> None:
        self._slots = slots
        self._max_queue = max_queue
        self._short: deque[_Job] = deque()
        self._long: deque[_Batch] = deque()  # those that have not begun, and those that are paused
        self._batches: set[_Batch] = set()  # all that are unfinished
        self._running: set[_Batch] = set()  # those that have a slot
        # Idle threads are reused last in, first out, for a warm CPU cache. A shared pool would rotate through them.
        self._idle_threads: list[ThreadPoolExecutor] = []
        self._is_long_next = False
        self._has_given_up = False

    @property
    def is_busy(self) -> bool:
        return bool(self._short or self._batches)

    def submit(self, work: Work[_Result], texts: list[str]) -> asyncio.Future[list[_Result]]:
        """Queue a job, and return the future of its results. Cancelling that drops the job, even once it has begun."""
        if self._has_given_up:
            raise _cancelled()
        loop = asyncio.get_running_loop()
        job = _Job(work, texts, work.size(texts), loop.create_future())
        if not self._has_room(job):
            raise HTTPException(429, "too many requests are waiting; try again shortly")
        if job.size <= _SHORT_SIZE:
            self._short.append(job)
        else:
            self._batches.add(batch := _Batch([job]))
            self._long.append(batch)
        job.future.add_done_callback(partial(self._withdraw_if_cancelled, job))
        # Dispatch after this iteration of the event loop, so that requests which arrived together share a batch.
        loop.call_soon(self._dispatch)
        return job.future

    def give_up(self) -> None:
        """Make every job, present or future, fail at once with `TranslationTimeoutError`, for shutting down."""
        self._has_given_up = True
        for job in [*self._short, *(job for batch in self._batches for job in batch.jobs)]:
            _deliver(job, _cancelled())
        self._short.clear()
        for batch in list(self._batches):
            self._abandon(batch)

    def close(self) -> None:
        """Stop all work, and wait for the threads to end. The event loop may have closed already."""
        self._short.clear()
        self._long.clear()
        for batch in self._batches:
            batch.abandon()
        for thread in filter(None, [*self._idle_threads, *(batch.thread for batch in self._batches)]):
            thread.shutdown()

    def _has_room(self, job: _Job) -> bool:
        """Tell whether a job may wait. Documents are counted apart, so that they cannot crowd out sentences."""
        if job.size > _BATCH_SIZE:
            documents = sum(batch.is_document and not batch.is_abandoned for batch in self._batches)
            return documents <= max(1, self._max_queue // _DOCUMENT_QUEUE_SHARE)
        waiting = sum(len(batch.jobs) for batch in self._batches - self._running if not batch.is_document)
        usable_slots = self._slots - sum(not batch.is_document for batch in self._running)
        return waiting + len(self._short) < self._max_queue + usable_slots

    def _withdraw_if_cancelled(self, job: _Job, future: asyncio.Future[Any]) -> None:
        if not future.cancelled():
            return
        if job.batch is None:
            with suppress(ValueError):  # the queue was cleared
                self._short.remove(job)
        elif all(each.future.done() for each in job.batch.jobs):
            self._abandon(job.batch)

    def _abandon(self, batch: _Batch) -> None:
        batch.abandon()
        if batch in self._long:
            self._long.remove(batch)
        if batch.thread is None:
            self._batches.discard(batch)

    def _dispatch(self) -> None:
        while len(self._running) < self._slots and (batch := self._take_next()):
            self._running.add(batch)
            self._is_long_next = batch.is_short
            batch.turn_end = time.monotonic() + (_BATCH_TURN_SECONDS if batch.is_short else _TURN_SECONDS)
            if batch.thread:
                batch.next_turn.release()
            else:
                batch.thread = self._idle_threads.pop() if self._idle_threads else ThreadPoolExecutor(1)
                batch.thread.submit(self._run, batch, batch.jobs)

    def _take_next(self) -> _Batch | None:
        if self._is_long_next:
            return self._take_long() or self._take_short()
        return self._take_short() or self._take_long()

    def _take_long(self) -> _Batch | None:
        """Remove the long batch whose turn it is. While many have begun, no other begins."""
        begun = sum(batch.thread is not None and not batch.is_short for batch in self._batches)
        for batch in self._long:
            if batch.thread or begun < (_MOST_BEGUN if batch.work.can_pause else _MOST_BEGUN_UNPAUSABLE):
                self._long.remove(batch)
                return batch
        return None

    def _take_short(self) -> _Batch | None:
        """Remove the oldest short job, and others with the same work, as a batch.

        A slot that took more than an even share would leave the others with small batches, which are the slow ones.
        """
        if not self._short:
            return None
        in_hand = len(self._short) + sum(len(batch.jobs) for batch in self._running)
        share = math.ceil(in_hand / self._slots)
        first = self._short.popleft()
        jobs = [first]
        room = _BATCH_SIZE - first.size
        others: deque[_Job] = deque()
        for job in self._short:
            if len(jobs) < share and job.size <= min(room, first.largest_companion) and job.work == first.work:
                jobs.append(job)
                room -= job.size
            else:
                others.append(job)
        self._short = others
        self._batches.add(batch := _Batch(jobs))
        return batch

    def _run(self, batch: _Batch, jobs: list[_Job]) -> None:
        """On the batch's thread: do its work, and hand the outcomes to the event loop."""
        IS_CANCELLED.set(partial(self._check_turn, batch))
        outcomes = dict(zip(jobs, _outcomes(batch.work, jobs), strict=True))
        IS_CANCELLED.set(None)
        batch.notify_loop(self._finish, outcomes)

    def _check_turn(self, batch: _Batch) -> bool:
        """On the batch's thread: give way if its turn is over and others wait. Returns whether to stop for good."""
        if (self._short or self._long) and time.monotonic() > batch.turn_end and not batch.is_abandoned:
            batch.turn_end = math.inf
            batch.notify_loop(self._end_turn)
            if batch.work.can_pause:
                batch.next_turn.acquire()
        return batch.is_abandoned

    def _end_turn(self, batch: _Batch) -> None:
        self._free_slot(batch)
        if batch.is_short:
            batch.is_short = False
            self._requeue_small_jobs(batch)
        if batch.work.can_pause and not batch.is_abandoned:
            self._long.append(batch)
        self._dispatch()

    def _requeue_small_jobs(self, batch: _Batch) -> None:
        """Start a slow batch's much smaller jobs afresh. That costs little, and they need not wait for the others."""
        least = max(job.size for job in batch.jobs) / _SMALL_JOB_RATIO
        small = [job for job in batch.jobs if job.size < least and not job.future.done()]
        batch.jobs = [job for job in batch.jobs if job.size >= least]
        for job in reversed(small):
            job.batch, job.largest_companion = None, least
            self._short.appendleft(job)
        if all(job.future.done() for job in batch.jobs):
            batch.abandon()

    def _finish(self, batch: _Batch, outcomes: Mapping[_Job, list[Any] | Exception]) -> None:
        assert batch.thread
        self._batches.remove(batch)
        self._free_slot(batch)
        self._idle_threads.append(batch.thread)
        if len(self._idle_threads) > self._slots:
            self._idle_threads.pop(0).shutdown(wait=False)
        self._dispatch()
        for job in batch.jobs:
            _deliver(job, outcomes[job])
        batch.jobs = []  # they refer to the batch, and the cycle would keep a document until the next collection

    def _free_slot(self, batch: _Batch) -> None:
        if batch in self._running:
            self._running.remove(batch)
            self._is_long_next = batch.is_short


def _outcomes(work: Work[Any], jobs: list[_Job]) -> list[list[Any] | Exception]:
    """Do the work of several jobs in one call, and return each one's results or its error."""
    try:
        results = iter(work.function([text for job in jobs for text in job.texts], **work.options))
    except Exception as error:
        # One caller's text must not fail the others.
        return [error] if len(jobs) == 1 else [outcome for job in jobs for outcome in _outcomes(work, [job])]
    return [[next(results) for _ in job.texts] for job in jobs]


def _deliver(job: _Job, outcome: list[Any] | Exception) -> None:
    if job.future.done():
        return
    if isinstance(outcome, Exception):
        job.future.set_exception(outcome)
    else:
        job.future.set_result(outcome)


def _cancelled() -> TranslationTimeoutError:
    return TranslationTimeoutError("the translation was cancelled")
