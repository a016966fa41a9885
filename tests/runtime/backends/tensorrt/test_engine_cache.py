"""Which engines are reused and which are built again, on the stand-ins."""

import shlex
import shutil

import pytest
from typer.testing import CliRunner

from edgenmt.cli import app
from edgenmt.runtime import BackendError, Translator
from edgenmt.runtime.apps.build import build_engines
from edgenmt.runtime.backends.tensorrt.cache import default_cache_dir
from edgenmt.runtime.backends.tensorrt.shapes import Limits
from tests.tiny_models import ROOT, TINY_BUNDLE


def builds_needed(board, bundle=TINY_BUNDLE, **arguments):
    before = len(board.trt.state.built)
    with Translator(bundle, backend="tensorrt", **arguments) as translator:
        assert translator.translate("Un perro tiene pan.") == "A dog has bread."
    return len(board.trt.state.built) - before


def test_the_first_translation_builds_and_later_ones_do_not(board):
    assert [builds_needed(board), builds_needed(board), builds_needed(board, allow_build=False)] == [2, 0, 0]


def test_without_allow_build_a_missing_engine_names_a_command_that_helps(board, tmp_path):
    cache = tmp_path / "my engines"
    with pytest.raises(BackendError, match="run `edgenmt build") as error:
        builds_needed(board, allow_build=False, cache_dir=cache)
    assert not cache.exists()
    assert CliRunner().invoke(app, shlex.split(str(error.value).split("`")[1])[1:]).exit_code == 0
    assert builds_needed(board, allow_build=False, cache_dir=cache) == 0


def test_warmup_needs_no_engine_beyond_the_limits(board):
    build_engines(TINY_BUNDLE, Limits(1, 1, 32))
    with Translator(TINY_BUNDLE, backend="tensorrt", allow_build=False) as translator:
        translator.warmup()
    assert board.cuda.calls["cuGraphInstantiate"] == 2


def test_another_graph_tensorrt_gpu_or_profile_gets_its_own_engines(board):
    assert builds_needed(board) == 2
    assert builds_needed(board, TINY_BUNDLE.parent.parent / "word" / "bundle") == 2
    board.cuda.name = "Thor"
    assert builds_needed(board) == 2
    board.cuda.multiprocessors = 16
    assert builds_needed(board) == 2
    board.install(version="11.4.0")
    assert builds_needed(board) == 2
    build_engines(TINY_BUNDLE, Limits(max_batch_size=4))
    build_engines(TINY_BUNDLE, Limits(max_batch_size=4, workspace_mb=16))
    assert len(board.trt.state.built) == 6
    assert builds_needed(board, allow_build=False) == 0


def test_an_intact_engine_that_tensorrt_rejects_is_built_again(board, caplog):
    builds_needed(board)
    board.trt.state.stale = {1}
    with pytest.raises(BackendError, match="no usable engine of decoder_step"):
        builds_needed(board, allow_build=False)
    assert [builds_needed(board), builds_needed(board)] == [1, 0]
    assert "not compatible" in caplog.text
    board.trt.state.stale = {0}
    build_engines(TINY_BUNDLE, Limits())
    assert builds_needed(board, allow_build=False) == 0


def test_a_copied_cache_serves_a_copied_bundle_and_neither_is_written_to(board, engine_cache, tmp_path):
    build_engines(TINY_BUNDLE, Limits(max_batch_size=4))
    copies = tmp_path / "other board"
    bundle, cache = shutil.copytree(TINY_BUNDLE, copies / "bundle"), shutil.copytree(engine_cache, copies / "cache")
    before = {path: path.stat().st_mtime_ns for path in copies.rglob("*")}
    assert builds_needed(board, bundle, cache_dir=cache) == 0
    assert {path: path.stat().st_mtime_ns for path in copies.rglob("*")} == before


@pytest.mark.parametrize(
    ("architecture", "names"),
    [
        ("subword", ["e28fa98377e7622c3bc4", "dcabe855c041a7fa2426"]),
        ("char", ["c8a4dbdd4183c7b450c6", "f5d99a3c2093b8bc7d36", "7b5b0e442998cb7574c8"]),
    ],
)
def test_engines_that_a_release_cached_are_still_found(board, monkeypatch, architecture, names):
    """A board that may not build would otherwise stop translating at an upgrade. These are the names that it gave."""
    monkeypatch.setattr("platform.system", lambda: "Linux")
    monkeypatch.setattr("platform.machine", lambda: "aarch64")
    engines = build_engines(ROOT / "tests" / "fixtures" / "v2" / architecture / "bundle", Limits())
    assert [engine.stem for engine in engines] == names


def test_damaged_limits_are_reported(board, engine_cache, caplog):
    build_engines(TINY_BUNDLE, Limits(max_batch_size=4))
    next(engine_cache.glob("*.limits")).write_text("{")
    assert builds_needed(board) == 2
    assert "default limits apply" in caplog.text


@pytest.mark.parametrize("name", ["file/cache", "x" * 300], ids=["inside a file", "too long"])
def test_an_unusable_cache_is_refused_before_building(board, tmp_path, name):
    (tmp_path / "file").touch()
    with pytest.raises(BackendError, match="give a writable folder"):
        builds_needed(board, cache_dir=tmp_path / name)
    assert board.trt.state.built == []


def test_a_failed_build_gives_tensorrts_reason_in_one_line(board):
    board.trt.state.fails_to_build = True
    with pytest.raises(BackendError, match=r"build encoder.onnx \(Could not find any implementation\).*--workspace-mb"):
        builds_needed(board)


def test_the_default_folder(monkeypatch, tmp_path):
    monkeypatch.setenv("EDGENMT_CACHE", "")
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    assert default_cache_dir() == tmp_path / "edgenmt"
