"""What an application that embeds the runtime relies on."""

import asyncio
import hashlib
import itertools
import json
import multiprocessing
import pickle
import shutil
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from edgenmt.runtime import BackendError, BundleError, InputError, TranslationTimeoutError, Translator
from edgenmt.runtime.options import MAX_TEXT_CHARACTERS
from edgenmt.runtime.search.state import SearchState
from tests.tiny_models import ROOT, SOURCES, TINY_BUNDLE

TEXTS = [*SOURCES, "Tengo 3 <b>perros</b>. NO ABRAS.", "agua", "Mira a.es/b y la válvula 📦."]


def test_eight_threads_give_the_serial_results(random_model):
    translator = Translator(random_model.int8.with_name("int8-shortlist"), glossary={"válvula": "valve"})

    def translate(job):
        return translator.translate_batch([job[0]], beam_size=job[1], max_decoding_length=8)

    jobs = list(itertools.product(TEXTS, [1, 2, 5])) * 4
    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(translate, jobs)) == list(map(translate, jobs))


def test_a_translator_goes_to_worker_processes_with_its_settings(int8_starter_bundle, monkeypatch):
    monkeypatch.chdir(int8_starter_bundle.parent)
    translator = Translator(int8_starter_bundle.name, glossary={"válvula": "valve"}, shortlist=False)
    monkeypatch.chdir(ROOT)
    with multiprocessing.get_context("spawn").Pool(2) as pool:
        assert pool.map(translator.translate_batch, [TEXTS] * 2) == [translator.translate_batch(TEXTS)] * 2


def test_a_copy_notices_another_bundle_or_a_closed_original(tmp_path, int8_starter_bundle):
    translator = Translator(shutil.copytree(TINY_BUNDLE, tmp_path / "bundle"), backend="cpu")
    pickled = pickle.dumps(translator)
    assert pickle.loads(pickled).backend == "cpu"
    shutil.copytree(int8_starter_bundle, tmp_path / "bundle", dirs_exist_ok=True)
    copy = pickle.loads(pickled)
    with pytest.raises(BundleError, match="has changed"):
        copy.translate("sal")
    translator.close()
    with pytest.raises(BackendError, match="closed"):
        pickle.loads(pickle.dumps(translator)).translate("sal")


def test_it_prints_nothing_and_leaves_the_process_as_it_was(int8_starter_bundle):
    program = """
import gc, locale, logging, os, random, signal, sys, threading, warnings
import numpy, onnxruntime, sentencepiece
def state():
    return (dict(os.environ), logging.root.handlers[:], logging.root.level, warnings.filters[:], random.getstate(),
            numpy.geterr(), gc.get_threshold(), sys.getswitchinterval(), sys.getrecursionlimit(), os.getcwd(),
            signal.getsignal(signal.SIGINT), signal.getsignal(signal.SIGTERM), threading.active_count(),
            locale.setlocale(locale.LC_ALL))
before = state()
from edgenmt.runtime import Translator
translator = Translator(sys.argv[1], threads=2, max_batch_size=1)
assert translator.translate_batch(["Tengo 1.500 libros."] * 3)[0].warnings
translator.translate("Tengo 1.500 libros.")
assert state() == before
"""
    done = subprocess.run([sys.executable, "-c", program, int8_starter_bundle], capture_output=True, text=True)
    assert (done.returncode, done.stdout, done.stderr) == (0, "", "")


@pytest.mark.parametrize("texts", [["Tengo un perro."], ["Tengo un perro."] * 2])
def test_a_timeout_between_steps_leaves_it_usable(int8_starter_bundle, monkeypatch, texts):
    translator = Translator(int8_starter_bundle)
    steps = itertools.count()
    extend = SearchState.extend

    def expire_at_the_third_step(state, *arguments):
        if next(steps) == 2:
            state._deadline._end = 0
        return extend(state, *arguments)

    monkeypatch.setattr(SearchState, "extend", expire_at_the_third_step)
    with pytest.raises(TranslationTimeoutError):
        translator.translate_batch(texts, timeout=1000)
    assert next(steps) == 3
    assert translator.translate_batch(texts) == Translator(int8_starter_bundle).translate_batch(texts)


def test_an_async_call_gives_the_same_result_while_the_loop_goes_on(starter, monkeypatch):
    extend, loop_went_on = SearchState.extend, threading.Event()
    expected = starter.translate_batch(TEXTS, beam_size=2)
    monkeypatch.setattr(SearchState, "extend", lambda *arguments: loop_went_on.wait(60) and extend(*arguments))

    async def host():
        asyncio.get_running_loop().call_later(0.01, loop_went_on.set)
        forced = starter.translate_async("Tengo un perro.", target_prefix="We have", glossary={"perro": "hound"})
        return await asyncio.gather(starter.translate_batch_async(TEXTS, beam_size=2), forced)

    assert asyncio.run(host()) == [expected, "We have a hound."]


@pytest.mark.parametrize("threads", [1, 2])
def test_cancelling_an_async_call_stops_its_search_at_the_next_step(int8_starter_bundle, monkeypatch, threads):
    translator = Translator(int8_starter_bundle, threads=threads, max_batch_size=1)
    extend, steps, has_begun, is_cancelled = SearchState.extend, [], threading.Event(), threading.Event()

    def held(*arguments):
        steps.append(has_begun.set())
        is_cancelled.wait(60)
        return extend(*arguments)

    async def host():
        task = asyncio.create_task(translator.translate_async("\n".join(SOURCES)))
        await asyncio.to_thread(has_begun.wait, 60)
        task.cancel()
        await asyncio.wait([task])
        is_cancelled.set()
        return task

    monkeypatch.setattr(SearchState, "extend", held)
    assert asyncio.run(host()).cancelled()  # which waits for the executor's threads
    assert 1 <= len(steps) <= threads
    assert translator.translate("Tengo un perro.") == "I have a dog."


def test_a_glossary_for_one_call_goes_on_top_of_the_translators_own(int8_starter_bundle, tmp_path):
    translator = Translator(int8_starter_bundle, glossary={"perro": "hound", "gato": "feline"})
    text = "Mi perro duerme con mi gato."
    own = translator.translate(text)
    expected = own.replace("feline", "tomcat")
    assert {"hound", "tomcat."} <= set(expected.split())
    (terms := tmp_path / "terms.tsv").write_text("gato\ttomcat\n")
    for glossary in ({"gato": "tomcat"}, terms):
        assert translator.translate(text, glossary=glossary) == expected
        assert next(translator.translate_iterable([text], glossary=glossary)).text == expected
        assert translator.translate(text) == own
    with pytest.raises(InputError, match="glossary is list"):
        translator.translate(text, glossary=["gato"])


def test_limits_are_refused_before_any_work(starter, monkeypatch):
    monkeypatch.setattr("edgenmt.runtime.translator.MAX_TEXTS", 1000)
    monkeypatch.delattr("edgenmt.runtime.pipeline.TextPipeline.translate")
    with pytest.raises(InputError, match="text 2 has over 20,000,000 characters"):
        starter.translate_batch(["a", "a" * (MAX_TEXT_CHARACTERS + 1)])
    with pytest.raises(InputError, match="use translate_iterable"):
        starter.translate_batch(itertools.repeat("a"))


@pytest.mark.parametrize("name", ["sentencepiece.model", "shortlist.json"])
def test_a_wrong_file_with_a_right_checksum_is_named(int8_starter_bundle, tmp_path, name):
    folder = shutil.copytree(int8_starter_bundle, tmp_path / "bundle")
    (folder / name).write_bytes(b"[1]")
    manifest = json.loads((folder / "manifest.json").read_text())
    manifest["files"][name] = hashlib.sha256(b"[1]").hexdigest()
    (folder / "manifest.json").write_text(json.dumps(manifest))
    with pytest.raises(BundleError, match=name):
        Translator(folder)


def test_the_host_example_shows_the_original_when_in_doubt(int8_starter_bundle):
    example = [sys.executable, ROOT / "examples" / "panel_host.py", int8_starter_bundle]
    messages = "La válvula está abierta.\nTengo 1.500 libros.\n"
    done = subprocess.run(example, input=messages, capture_output=True, encoding="utf-8", check=True)
    assert done.stdout == "The valve is open.\nI have 1.500 books.  [check: Tengo 1.500 libros.]\n"


@pytest.mark.parametrize("text", ["Tengo 1 perro.", "nin\u0303o"])
def test_a_timeout_stops_the_search_for_spans_too(starter, monkeypatch, text):
    monkeypatch.setattr("edgenmt.runtime.text.protect.detect._include_quotes", None)
    with pytest.raises(TranslationTimeoutError):
        starter.translate(text, timeout=1e-9)
