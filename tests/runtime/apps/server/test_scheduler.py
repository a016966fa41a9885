"""Batching and turns, with a stand-in translator whose calls the test lets through."""

import asyncio
import queue
import threading
import time
from contextlib import closing, nullcontext

import pytest
from starlette.exceptions import HTTPException

from edgenmt.runtime import TranslationTimeoutError
from edgenmt.runtime.apps.server import scheduler as scheduling
from edgenmt.runtime.apps.server.scheduler import Scheduler, Work
from edgenmt.runtime.options import Deadline

PARAGRAPH, DOCUMENT = "x" * 1000, "x" * 5000


class StandInTranslator:
    """With `checks_deadline` it can be paused while it waits. With a `device`, it holds that lock for each search."""

    def __init__(self, checks_deadline=False, device=None):
        self.calls, self.go = queue.Queue(), threading.Event()
        self.work = Work(self.translate_batch, can_pause=device is None)
        self._checks_deadline = checks_deadline
        self._device = device or nullcontext()

    def translate_batch(self, texts, **options):
        self.calls.put(texts)
        deadline, end = Deadline(None), time.monotonic() + 60
        while True:
            with self._device:
                if self._checks_deadline:
                    deadline.check()
            if self.go.wait(0.001):
                break
            assert time.monotonic() < end
        if "bad" in texts:
            raise ValueError("bad")
        return [text.upper() for text in texts]

    async def next_call(self):
        return await asyncio.to_thread(self.calls.get, timeout=30)


def quick(device=None):
    model = StandInTranslator(device=device)
    model.go.set()
    return model.work


def run(scenario, slots=1, max_queue=64, **model_arguments):
    async def main():
        with closing(Scheduler(slots, max_queue)) as scheduler:
            await asyncio.wait_for(scenario(scheduler, StandInTranslator(**model_arguments)), 60)

    asyncio.run(main())


def test_a_single_request_starts_at_once_and_those_behind_it_are_merged():
    async def scenario(scheduler, model):
        other = StandInTranslator()
        jobs = [scheduler.submit(model.work, ["a"])]
        assert await model.next_call() == ["a"]
        same, greedy = Work(model.translate_batch), Work(model.translate_batch, {"beam_size": 1})
        waiting = (model.work, ["b", "c"]), (greedy, ["d"]), (other.work, ["e"]), (same, ["f"])
        jobs += [scheduler.submit(*request) for request in waiting]
        model.go.set()
        other.go.set()
        assert await asyncio.gather(*jobs) == [["A"], ["B", "C"], ["D"], ["E"], ["F"]]
        assert [await each.next_call() for each in (model, model, other)] == [["b", "c", "f"], ["d"], ["e"]]

    run(scenario)


def test_requests_that_arrive_together_are_shared_evenly_among_the_slots():
    async def scenario(scheduler, model):
        jobs = [scheduler.submit(model.work, [text]) for text in "abcdefgh"]
        assert sorted([await model.next_call() for _ in range(3)]) == [list("abc"), list("def"), list("gh")]
        model.go.set()
        assert await asyncio.gather(*jobs) == [[text] for text in "ABCDEFGH"]

    run(scenario, slots=3)


def test_a_request_that_a_free_slot_can_take_does_not_count_as_waiting():
    async def scenario(scheduler, model):
        jobs = [scheduler.submit(model.work, [text]) for text in "abc"]
        with pytest.raises(HTTPException, match="too many"):
            scheduler.submit(model.work, ["d"])
        model.go.set()
        assert await asyncio.gather(*jobs) == [["A"], ["B"], ["C"]]

    run(scenario, slots=2, max_queue=1)


def test_a_bad_text_fails_only_its_own_request():
    async def scenario(scheduler, model):
        scheduler.submit(model.work, ["a"])
        await model.next_call()
        bad, good = (scheduler.submit(model.work, [text]) for text in ("bad", "good"))
        model.go.set()
        assert await good == ["GOOD"]
        with pytest.raises(ValueError, match="bad"):
            await bad

    run(scenario)


def test_batches_of_sentences_alternate_with_long_jobs():
    async def scenario(scheduler, model):
        model.go.set()
        sentences = [scheduler.submit(Work(model.translate_batch, {"beam_size": n}), ["a"]) for n in (1, 2, 3)]
        await asyncio.gather(*sentences, *(scheduler.submit(model.work, [PARAGRAPH]) for _ in range(3)))
        assert [await model.next_call() for _ in range(6)] == [["a"], [PARAGRAPH]] * 3

    run(scenario)


def test_documents_neither_hold_up_nor_crowd_out_sentences_and_can_be_withdrawn():
    async def scenario(scheduler, model):
        first, dropped = (scheduler.submit(model.work, [DOCUMENT]) for _ in range(2))
        assert [await model.next_call(), await model.next_call()] == [[DOCUMENT]] * 2
        with pytest.raises(HTTPException, match="too many"):
            scheduler.submit(Work(model.translate_batch, weight=4), [PARAGRAPH])
        assert await scheduler.submit(quick(), ["a"]) == ["A"]
        dropped.cancel()
        await asyncio.sleep(0)
        assert await scheduler.submit(quick(), [DOCUMENT]) == [DOCUMENT.upper()]
        model.go.set()
        assert await first == [DOCUMENT.upper()]

    run(scenario, max_queue=1, checks_deadline=True)


def test_a_batch_goes_on_while_any_of_its_callers_waits():
    async def scenario(scheduler, model):
        dropped, kept = (scheduler.submit(model.work, [text]) for text in "ab")
        assert await model.next_call() == ["a", "b"]
        dropped.cancel()
        await scheduler.submit(quick(), ["c"])
        model.go.set()
        assert await kept == ["B"]

    run(scenario, checks_deadline=True)


def test_a_small_job_leaves_a_batch_that_proves_slow():
    async def scenario(scheduler, model):
        def translate_batch(texts):
            return model.translate_batch(texts) if max(map(len, texts)) > 100 else texts

        work = Work(translate_batch)
        jobs = [scheduler.submit(work, [text]) for text in ["x" * 480, "a", *["x" * 480] * 6]]
        assert "a" in await model.next_call()
        assert await jobs[1] == ["a"]
        model.go.set()
        assert await asyncio.gather(jobs[0], *jobs[2:]) == [["X" * 480]] * 7

    run(scenario, checks_deadline=True)


def test_only_so_many_long_jobs_hold_a_search_at_once(monkeypatch):
    monkeypatch.setattr(scheduling, "_MOST_BEGUN", 2)

    async def scenario(scheduler, model):
        jobs = [scheduler.submit(model.work, [PARAGRAPH, name]) for name in "abc"]
        assert [(await model.next_call())[1] for _ in range(2)] == ["a", "b"]
        for _ in range(4):  # a long job has a turn between each two of these
            await scheduler.submit(quick(), ["d"])
        assert model.calls.empty()
        jobs[0].cancel()
        assert (await model.next_call())[1] == "c"
        model.go.set()
        await asyncio.gather(*jobs[1:])

    run(scenario, checks_deadline=True)


def test_a_job_that_holds_a_gpu_is_never_paused_but_still_gives_way():
    device = threading.Lock()

    async def scenario(scheduler, model):
        jobs = [scheduler.submit(model.work, [PARAGRAPH]) for _ in range(6)]
        for _ in range(4):
            await model.next_call()
        assert await scheduler.submit(quick(device), ["a"]) == ["A"]
        model.go.set()
        assert await asyncio.gather(*jobs) == [[PARAGRAPH.upper()]] * 6

    run(scenario, checks_deadline=True, device=device)


def test_work_that_has_begun_stops_when_it_is_withdrawn_or_the_server_gives_up(starter):
    async def until_idle(scheduler):
        while scheduler.is_busy:
            await asyncio.sleep(0.01)

    async def scenario(scheduler, model):
        work, endless = Work(starter.translate_batch), ["Tengo un perro. " * 1_000_000]  # minutes of work
        dropped = scheduler.submit(work, endless)
        await scheduler.submit(work, ["Hola."])
        await scheduler.submit(work, ["Hola."])
        dropped.cancel()
        await until_idle(scheduler)
        last = scheduler.submit(work, endless)
        await asyncio.sleep(0)
        scheduler.give_up()
        with pytest.raises(TranslationTimeoutError, match="cancelled"):
            await last
        await until_idle(scheduler)
        with pytest.raises(TranslationTimeoutError, match="cancelled"):
            scheduler.submit(work, ["Hola."])

    run(scenario)
