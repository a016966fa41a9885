"""Batching, with a stand-in translator whose calls the test lets through."""

import asyncio
import queue
import threading
from contextlib import closing

import pytest
from starlette.exceptions import HTTPException

from edgenmt.runtime import TranslationTimeoutError
from edgenmt.runtime.apps.server.scheduler import Scheduler

LONG = "x" * 5000


class StandInTranslator:
    def __init__(self):
        self.calls, self.go = queue.Queue(), threading.Event()

    def translate_batch(self, texts, **options):
        self.calls.put(texts)
        assert self.go.wait(30)
        if "bad" in texts:
            raise ValueError("bad")
        return [text.upper() for text in texts]

    async def next_call(self):
        return await asyncio.to_thread(self.calls.get, timeout=30)


def run(scenario, workers=1, max_queue=64):
    async def main():
        with closing(Scheduler(workers, max_queue)) as scheduler:
            await scenario(scheduler, StandInTranslator())

    asyncio.run(main())


def test_a_single_request_starts_at_once_and_those_behind_it_are_merged():
    async def scenario(scheduler, model):
        other = StandInTranslator()
        jobs = [scheduler.submit(model, ["a"], {})]
        assert await model.next_call() == ["a"]
        waiting = (model, ["b", "c"], {}), (model, ["d"], {"beam_size": 1}), (other, ["e"], {}), (model, ["f"], {})
        jobs += [scheduler.submit(*request) for request in waiting]
        model.go.set()
        other.go.set()
        assert [await job.future for job in jobs] == [["A"], ["B", "C"], ["D"], ["E"], ["F"]]
        assert [await model.next_call(), await model.next_call(), await other.next_call()] == [
            ["b", "c", "f"],
            ["d"],
            ["e"],
        ]

    run(scenario)


def test_requests_that_arrive_together_are_shared_evenly_among_the_threads():
    async def scenario(scheduler, model):
        jobs = [scheduler.submit(model, [text], {}) for text in "abcdefgh"]
        assert sorted([await model.next_call() for _ in range(3)]) == [list("abc"), list("def"), list("gh")]
        model.go.set()
        assert [await job.future for job in jobs] == [[text] for text in "ABCDEFGH"]

    run(scenario, workers=3)


def test_a_request_that_a_free_thread_can_take_does_not_count_as_waiting():
    async def scenario(scheduler, model):
        jobs = [scheduler.submit(model, [text], {}) for text in "abc"]
        with pytest.raises(HTTPException, match="too many"):
            scheduler.submit(model, ["d"], {})
        model.go.set()
        assert [await job.future for job in jobs] == [["A"], ["B"], ["C"]]

    run(scenario, workers=2, max_queue=1)


def test_a_bad_text_fails_only_its_own_request():
    async def scenario(scheduler, model):
        scheduler.submit(model, ["a"], {})
        await model.next_call()
        bad, good = (scheduler.submit(model, [text], {}) for text in ("bad", "good"))
        model.go.set()
        assert await good.future == ["GOOD"]
        with pytest.raises(ValueError, match="bad"):
            await bad.future

    run(scenario)


def test_long_requests_neither_hold_up_nor_crowd_out_short_ones_and_can_be_withdrawn():
    async def scenario(scheduler, model):
        quick = StandInTranslator()
        quick.go.set()
        scheduler.submit(model, [LONG], {})
        await model.next_call()
        dropped = scheduler.submit(model, [LONG, "dropped"], {})
        with pytest.raises(HTTPException, match="too many"):
            scheduler.submit(model, [LONG], {})
        assert await scheduler.submit(quick, ["a"], {}).future == ["A"]
        scheduler.withdraw(dropped)
        last = scheduler.submit(model, [LONG, "last"], {})
        model.go.set()
        await last.future
        assert await model.next_call() == [LONG, "last"]

    run(scenario, max_queue=1)


def test_work_that_has_begun_stops_when_it_is_withdrawn_or_the_server_gives_up(starter):
    async def scenario(scheduler, model):
        endless = ["Tengo un perro. " * 200_000]  # minutes of work
        dropped = scheduler.submit(starter, endless, {})
        await scheduler.submit(starter, ["Hola."], {}).future
        scheduler.withdraw(dropped)
        [result] = await asyncio.wait_for(scheduler.submit(starter, [" " * 5000], {}).future, 60)
        assert result.text == " " * 5000
        last = scheduler.submit(starter, endless, {})
        scheduler.give_up()
        with pytest.raises(TranslationTimeoutError, match="cancelled"):
            await asyncio.wait_for(last.future, 60)

    run(scenario)
