"""The TensorRT backend, on stand-ins for the engine and the CUDA driver."""

import logging
from concurrent.futures import ThreadPoolExecutor

import pytest

from edgenmt.runtime import BackendError, InputError, TranslationTimeoutError, Translator
from edgenmt.runtime.apps.build import build_engines
from edgenmt.runtime.backends.tensorrt.driver import Device, primary_context
from edgenmt.runtime.backends.tensorrt.engine import ExecutionContext
from edgenmt.runtime.backends.tensorrt.runner import Runner
from edgenmt.runtime.backends.tensorrt.shapes import Bucket, Limits, with_bans
from tests.runtime.backends.parity import assert_same_as_cpu
from tests.tiny_models import ROOT, SOURCES, TINY_BUNDLE

TEXT = "Un perro tiene pan."


def test_tensorrt_rtx_runs_too(random_model, board):
    board.cuda.compute_capability = 8, 9
    board.install("tensorrt_rtx", "1.7.1")
    with Translator(random_model.fp32) as translator:
        assert (translator.backend, translator.backend_reason) == ("tensorrt", "the first choice")
        assert_same_as_cpu(translator, random_model.fp32)


@pytest.mark.parametrize(
    "bundle", sorted(ROOT.glob("tests/fixtures/v*/*/bundle")), ids=lambda path: str(path.parts[-3:-1])
)
def test_released_bundles_run(board, bundle):
    with Translator(bundle, backend="tensorrt") as translator:
        assert translator.translate("Un perro ve sal.\nUn perro tiene pan.") == "A dog sees salt.\nA dog has bread."


def test_work_beyond_the_profile_is_split(random_model, board):
    build_engines(random_model.fp32, Limits(max_batch_size=3, max_beam_size=2, max_source_length=32))
    with Translator(random_model.fp32, backend="tensorrt", allow_build=False, max_batch_size=100) as translator:
        assert_same_as_cpu(translator, random_model.fp32, SOURCES[1:] * 3, beam_size=2)
        text = " ".join(["sal y pan,"] * 40)
        [result] = translator.translate_batch([text], beam_size=1, max_decoding_length=2)
    assert " ".join(text[segment.start : segment.end] for segment in result.segments) == text
    assert max(len(segment.source_tokens) for segment in result.segments) <= 32


def test_a_full_batch_of_long_sentences_with_distinct_words_fits(random_model, board):
    texts = [" ".join(f"{chr(97 + row)}{chr(97 + n % 26)}{chr(97 + n // 26)}" for n in range(150)) for row in range(20)]
    with Translator(random_model.fp32, backend="tensorrt") as translator:
        assert_same_as_cpu(translator, random_model.fp32, texts, beam_size=1, max_decoding_length=2)


def test_a_wider_beam_gets_engines_of_its_own_unless_building_is_off(random_model, board):
    build_engines(random_model.fp32, Limits())
    with Translator(random_model.fp32, backend="tensorrt", allow_build=False) as translator:
        with pytest.raises(BackendError, match="--max-batch-size 16 --max-beam-size 16"):
            translator.translate(TEXT, beam_size=12)
        assert_same_as_cpu(translator, random_model.fp32, beam_size=8)
    with Translator(random_model.fp32, backend="tensorrt") as translator:
        assert_same_as_cpu(translator, random_model.fp32, beam_size=12, num_hypotheses=12)


def test_many_bans_take_a_larger_shape_up_to_a_limit():
    assert [with_bans(Bucket(1, 1, 16), bans).bans for bans in (1, 16, 17, 1024)] == [16, 16, 64, 1024]
    with pytest.raises(InputError, match="lower max_decoding_length"):
        with_bans(Bucket(1, 1, 16), 1025)


def test_after_warmup_nothing_is_allocated_or_captured(random_model, board):
    with Translator(random_model.fp32, backend="tensorrt") as translator:
        loaded = len(board.cuda.allocations)
        translator.warmup()
        before = board.cuda.calls.copy()
        for beam_size in (1, 3, 8):
            assert_same_as_cpu(translator, random_model.fp32, SOURCES * 2 + ["sal " * 60], beam_size=beam_size)
            assert_same_as_cpu(translator, random_model.fp32, SOURCES[:1], beam_size=beam_size)
        after = board.cuda.calls - before
    assert len(board.cuda.allocations) == loaded
    assert after["cuGraphLaunch"]
    assert not after["cuStreamBeginCapture"]


def test_a_plain_path_serves_where_capture_fails(random_model, board, caplog):
    board.trt.state.capturable = False
    with Translator(random_model.fp32, backend="tensorrt") as translator:
        for beam_size in (1, 3):
            assert_same_as_cpu(translator, random_model.fp32, beam_size=beam_size)
    assert not board.cuda.calls["cuGraphLaunch"]
    assert 1 <= caplog.text.count("cannot be captured") <= 2  # once for each engine


def test_a_steps_traffic_does_not_grow_with_vocabulary_or_hidden_size(board, monkeypatch, starter_bundle):
    step, costs = Runner.step, {}

    def measured_step(*arguments):
        before = board.cuda.calls + board.cuda.bytes_moved
        candidates = step(*arguments)
        costs[bundle].append(dict(board.cuda.calls + board.cuda.bytes_moved - before))
        return candidates

    monkeypatch.setattr(Runner, "step", measured_step)
    # 350 tokens and width 16, then 8,000 and 256.
    for bundle in (TINY_BUNDLE, starter_bundle):
        costs[bundle] = []
        with Translator(bundle, backend="tensorrt") as translator:
            translator.translate(TEXT, beam_size=5)
        assert len(costs[bundle]) > 3
        for cost in costs[bundle][1:]:
            # Up: tokens, parents and scores in 256 bytes each, and 5 x 16 bans. Down: scores, positions and 10 ids.
            assert cost == {"cuGraphLaunch": 1, "cuStreamSynchronize": 1, "up": 768 + 320, "down": 512 + 40}


def test_threads_take_turns(board):
    with Translator(TINY_BUNDLE, backend="tensorrt") as translator, ThreadPoolExecutor(4) as pool:
        expected = [translator.translate(text) for text in SOURCES]
        assert list(pool.map(translator.translate, SOURCES * 5)) == expected * 5


@pytest.mark.parametrize("interruption", [KeyboardInterrupt, TranslationTimeoutError])
def test_an_interrupted_step_leaves_the_translator_usable(board, monkeypatch, interruption):
    synchronize = Device.synchronize

    def interrupt_once(device):
        if board.cuda.calls["cuGraphLaunch"] == 2:
            monkeypatch.setattr(Device, "synchronize", synchronize)
            raise interruption
        synchronize(device)

    with Translator(TINY_BUNDLE, backend="tensorrt") as translator:
        monkeypatch.setattr(Device, "synchronize", interrupt_once)
        with pytest.raises(interruption):
            translator.translate(TEXT)
        assert translator.translate(TEXT) == "A dog has bread."


def test_closing_or_dropping_a_translator_frees_everything(board):
    translator = Translator(TINY_BUNDLE, backend="tensorrt")
    translator.translate(TEXT, beam_size=9)
    backend = translator._running().backend
    translator.close()
    translator.close()
    board.check_nothing_leaked()
    with pytest.raises(BackendError, match="closed"):
        backend.warmup()
    assert Translator(TINY_BUNDLE, backend="tensorrt").translate(TEXT) == "A dog has bread."
    board.check_nothing_leaked()


def test_the_primary_context_is_retained_once_across_builds_and_translators(board):
    build_engines(TINY_BUNDLE, Limits())
    for _ in range(2):
        with Translator(TINY_BUNDLE, backend="tensorrt") as translator:
            translator.translate(TEXT, beam_size=9)
    assert board.cuda.calls["cuDevicePrimaryCtxRetain"] == board.cuda.retained == 1


def test_a_large_batch_embeds_only_a_few_spelled_words_unless_it_has_more(models, board, monkeypatch):
    run, rows = ExecutionContext.run, set()

    def recording_run(launch, uploads, *arguments):
        if "tokens" in uploads:
            rows.add((len(uploads["spellings"]) > 16, len(launch._inputs["spellings"])))
        return run(launch, uploads, *arguments)

    monkeypatch.setattr(ExecutionContext, "run", recording_run)
    folder = models / "char-of-two-words" / "fp32"  # it spells at most steps
    with Translator(folder, backend="tensorrt") as translator:
        assert_same_as_cpu(translator, folder, SOURCES[:4] * 8, beam_size=3)
    assert rows == {(False, 16), (True, 160)}


def test_every_cuda_status_is_checked(board, caplog):
    def translate():
        with Translator(TINY_BUNDLE, backend="tensorrt") as translator:
            translator.translate(TEXT, return_attention=True)

    def restart_the_board():
        board.cuda.__init__()
        primary_context.cache_clear()
        board.trt.state.live.clear()

    translate()
    restart_the_board()
    translate()
    used = dict(board.cuda.calls)
    assert set(used) == {name for name in dir(board.cuda) if name.startswith("cu")}
    for name, calls in used.items():
        for call in {1, calls}:
            restart_the_board()
            board.cuda.failing = name, call
            caplog.clear()
            try:
                with caplog.at_level(logging.WARNING):
                    translate()
                reported = ""
            except (BackendError, AssertionError) as error:  # the stand-in objects to what follows some failures
                reported = " ".join(str(link) for link in _chain(error))
            assert f"{name} gave CUDA_ERROR_OUT_OF_MEMORY" in reported + caplog.text  # a failed capture is logged
            if "Alloc" in name or "Create" in name:
                board.check_nothing_leaked()
    restart_the_board()


def _chain(error):
    while error:
        yield error
        error = error.__context__
