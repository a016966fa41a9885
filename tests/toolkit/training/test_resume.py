"""Runs that are stopped, run out of disk or diverge. Real signals from outside are in the end-to-end tests."""

import errno
import json
import logging
import math
import os
import shutil
import signal
from contextlib import contextmanager
from pathlib import Path
from unittest import mock

import pytest

from edgenmt.runtime import InputError
from edgenmt.toolkit import checkpoint
from edgenmt.toolkit.checkpoint import load_checkpoint
from edgenmt.toolkit.errors import TrainingError, TrainingInterrupted
from edgenmt.toolkit.model.loss import summed_loss
from edgenmt.toolkit.training import trainer
from edgenmt.toolkit.training.config import gather_settings
from edgenmt.toolkit.training.run_store import RUN_VERSION
from edgenmt.toolkit.training.step import Updater
from edgenmt.toolkit.training.train import train
from tests.tiny_models import PAIRS, ROOT
from tests.toolkit.training import runs
from tests.toolkit.training.runs import read_metrics, read_record, read_weights

FIXTURES = Path(__file__).parent.parent / "fixtures"
RELEASED_WORD_MODEL = ROOT / "tests" / "fixtures" / "v1" / "word" / "checkpoint"


def run(folder, *arguments, **options):
    defaults = {"hidden_size": 16, "dropout": 0.3, "max_steps": 16, "validation_steps": 4}
    return runs.run(folder, *arguments, **defaults | options)


@contextmanager
def before_steps(actions):
    update = Updater.update

    def watched(self, examples, rate, step):
        actions.get(step, lambda: None)()
        return update(self, examples, rate, step)

    with mock.patch.object(Updater, "update", watched):
        yield


def stop_at(step, folder, *arguments, **options):
    with before_steps({step: lambda: signal.raise_signal(signal.SIGINT)}), pytest.raises(TrainingInterrupted) as stop:
        run(folder, *arguments, **options)
    return str(stop.value)


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


@pytest.mark.parametrize(
    "options",
    [
        {"arch": "subword", "save_fp16": True},
        {"arch": "char", "precision": "fp16"},
        {"preset": "course", "validation_steps": 1, "max_steps": None, "dev": [("sal sal", "zz zz zz zz")]},
        {"arch": "word", "validation_steps": 3, "max_steps": None, "dev": [("sal sal", "zz zz zz zz")]},
        {"init": RELEASED_WORD_MODEL, "hidden_size": None, "pairs": [*PAIRS, ("té té", "tea tea")]},
    ],
    ids=["subword", "char-in-fp16", "course", "no-budget", "fine-tuning"],
)
def test_a_run_that_is_stopped_again_and_again_ends_as_an_unbroken_one(tmp_path, options):
    whole, broken = tmp_path / "whole", tmp_path / "checkpoint"
    best = run(tmp_path, out=whole, **options)
    for step in (2, 4, 9):  # before any validation, at one, and in a later epoch
        assert f"stopped at step {step}; to go on, run" in stop_at(step, tmp_path, resume=step > 2, **options)
        assert load_checkpoint(broken).info == load_checkpoint(whole).info
    assert train(gather_settings({"out": broken, "resume": True})) == best
    assert read_weights(broken) == read_weights(whole)
    assert read_metrics(broken) == read_metrics(whole)
    assert not list(broken.glob("resume.*"))


@pytest.fixture(scope="module")
def stopped(tmp_path_factory):
    stop_at(6, folder := tmp_path_factory.mktemp("stopped"))
    return folder


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"seed": 2, "max_steps": 99}, "--max-steps was 16 and is now 99, --seed was 1 and is now 2"),
        ({"learning_rate": 0.5}, "--learning-rate was 0.01 and is now 0.5"),
        ({"arch": "word"}, "--arch was subword and is now word"),
        ({"preset": "course"}, "--preset was base and is now course"),
        ({"src_lang": "fr"}, "--src-lang was es and is now fr"),
        ({"max_word_length": 21}, "--max-word-length was 32 and is now 21"),
        ({"init": RELEASED_WORD_MODEL}, "--init was not given"),
        ({"pairs": [*PAIRS[:-1], ("otro", "other")]}, r"the training pairs of .*train\.es, .*train\.en are not"),
        ({"pairs": PAIRS[::-1]}, "the training pairs"),
        ({"resume": False}, "unfinished run at step 6; add --resume"),
    ],
)
def test_resuming_with_a_changed_setting_is_refused_and_leaves_the_checkpoint_alone(stopped, tmp_path, change, message):
    shutil.copytree(stopped, tmp_path, dirs_exist_ok=True)
    with pytest.raises(InputError, match=message):
        run(tmp_path, **{"resume": True} | change)
    assert contents(tmp_path / "checkpoint") == contents(stopped / "checkpoint")


@pytest.mark.parametrize(
    "same",
    [{"preset": "base"}, {"max_word_length": 32}, {"arch": "subword"}, {"src_lang": "spa"}, {"batch_tokens": 200}],
    ids=str,
)
def test_resuming_accepts_a_value_that_the_run_took_by_default(stopped, tmp_path, same):
    shutil.copytree(stopped, tmp_path, dirs_exist_ok=True)
    run(tmp_path, resume=True, **same)
    assert read_record(tmp_path / "checkpoint")["status"] == "finished"


@pytest.mark.parametrize("earlier", ["finished run", "model without a run"])
def test_replacing_a_finished_model_is_announced_before_the_text_is_read(tmp_path, caplog, earlier):
    if earlier == "finished run":
        run(tmp_path, max_steps=1)
    else:
        shutil.copytree(RELEASED_WORD_MODEL, tmp_path / "checkpoint")
    assert "will replace" not in caplog.text
    before = read_weights(tmp_path / "checkpoint")
    caplog.clear()
    with caplog.at_level(logging.INFO):
        run(tmp_path, max_steps=2)
    assert f"{tmp_path / 'checkpoint'} already holds a trained model, which this run will replace" in caplog.messages[0]
    assert read_weights(tmp_path / "checkpoint") != before


def test_a_changed_dev_set_is_refused(tmp_path):
    stop_at(2, tmp_path, dev=PAIRS[:3])
    with pytest.raises(InputError, match=r"the dev pairs of .*dev\.es"):
        run(tmp_path, dev=PAIRS[:4], resume=True)


def test_the_machine_and_the_form_of_the_files_may_change(stopped, tmp_path):
    out = shutil.copytree(stopped / "checkpoint", tmp_path / "elsewhere")
    (out / "notes.txt").write_text("mine")
    (corpus := tmp_path / "pairs.tsv").write_text("".join(f"{es}\t{en}\n" for es, en in PAIRS), "utf-16")
    train(gather_settings({"out": out, "resume": True, "corpus": [corpus], "arch": "subword", "save_minutes": 9}))
    assert (read_record(out)["status"], (out / "notes.txt").read_text()) == ("finished", "mine")


def test_resume_starts_a_run_that_is_not_there_and_leaves_a_finished_one(tmp_path, caplog):
    best = run(tmp_path, resume=True)
    assert "no run to resume, so this one starts at the beginning" in caplog.text
    before = contents(tmp_path / "checkpoint")
    assert run(tmp_path, resume=True) == best
    assert contents(tmp_path / "checkpoint") == before
    with pytest.raises(InputError, match="a model but no run"):
        run(tmp_path, resume=True, out=shutil.copytree(RELEASED_WORD_MODEL, tmp_path / "old"))


@pytest.mark.parametrize("name", ["resume.json", "resume.safetensors"])
def test_damaged_state_is_named(stopped, tmp_path, name):
    shutil.copytree(stopped, tmp_path, dirs_exist_ok=True)
    os.truncate(tmp_path / "checkpoint" / name, 100)
    with pytest.raises(InputError, match=f"{name} does not match"):
        run(tmp_path, resume=True)


def test_a_forwarded_ctrl_c_is_ignored_but_a_later_one_stops_at_once(monkeypatch):
    with trainer.DeferredStop() as request:
        for _ in range(2):
            signal.raise_signal(signal.SIGINT)
        assert request.signal_number == signal.SIGINT
        monkeypatch.setattr(trainer, "_ECHO_SECONDS", -1)
        with pytest.raises(KeyboardInterrupt):
            signal.raise_signal(signal.SIGINT)


def test_a_checkpoint_opens_while_a_run_saves_over_it(stopped, tmp_path, monkeypatch):
    folder, read_model = shutil.copytree(RELEASED_WORD_MODEL, tmp_path / "checkpoint"), checkpoint.read_model

    def save_meanwhile(*arguments):
        shutil.copytree(stopped / "checkpoint", folder, dirs_exist_ok=True)
        return read_model(*arguments)

    monkeypatch.setattr(checkpoint, "read_model", save_meanwhile)
    assert load_checkpoint(folder).info.architecture == "subword"


def test_a_run_stopped_before_its_first_validation_does_not_replace_a_model(tmp_path):
    shutil.copytree(RELEASED_WORD_MODEL, tmp_path / "checkpoint")
    assert "keeps the model that it had" in stop_at(2, tmp_path, save_minutes=1e-9)
    assert contents(tmp_path / "checkpoint") == contents(RELEASED_WORD_MODEL)


def test_a_full_disk_keeps_the_last_checkpoint_and_the_run_goes_on(tmp_path, monkeypatch, caplog):
    def fill_disk():
        monkeypatch.setattr(os, "fsync", mock.Mock(side_effect=OSError(errno.ENOSPC, "No space left on device")))

    run(tmp_path, out=tmp_path / "whole")
    with before_steps({7: fill_disk}), pytest.raises(TrainingError, match=r"No space left .* keeps step 6"):
        run(tmp_path, save_minutes=1e-9)
    assert caplog.text.count("training goes on") == 9
    assert not list(tmp_path.glob(".*"))
    monkeypatch.undo()
    run(tmp_path, resume=True)
    assert read_weights(tmp_path / "checkpoint") == read_weights(tmp_path / "whole")


@pytest.mark.parametrize("precision", ["fp32", "fp16"])
def test_a_loss_that_turns_nan_leaves_the_best_weights(tmp_path, monkeypatch, precision):
    options = {"max_steps": 100, "precision": precision, "validation_steps": 8}
    stop_at(8, tmp_path, out=tmp_path / "good", **options)
    loss = "edgenmt.toolkit.training.step.summed_loss"
    spoil = {9: lambda: monkeypatch.setattr(loss, lambda *arguments: summed_loss(*arguments) * math.nan)}
    with before_steps(spoil), pytest.raises(TrainingError, match="diverged"):
        run(tmp_path, **options)
    kept, good = (load_checkpoint(tmp_path / name).network.vocabulary.weight for name in ("checkpoint", "good"))
    # In fp16 the spoilt steps are skipped, and meanwhile the average catches up with the last good weights.
    assert kept.equal(good) if precision == "fp32" else kept.allclose(good, atol=0.02)
    with pytest.raises(InputError, match="a run that diverged"):
        run(tmp_path, resume=True, **options)


@pytest.mark.parametrize("version", range(1, RUN_VERSION + 1))
def test_a_run_saved_by_an_earlier_release_resumes(tmp_path, version):
    """Never regenerate these fixtures: add a folder for a new version."""
    folder = shutil.copytree(FIXTURES / f"run-v{version}", tmp_path / "run")
    assert read_record(folder / "checkpoint")["run_version"] == version
    train(gather_settings({"out": folder / "checkpoint", "resume": True}))
    expected = json.loads((folder / "expected.json").read_text())
    assert read_metrics(folder / "checkpoint") == [pytest.approx(row, rel=1e-3) for row in expected]


@pytest.mark.parametrize("is_older", [True, False])
def test_only_a_run_of_an_older_reader_resumes_on_a_corpus_that_gives_other_pairs(tmp_path, caplog, is_older):
    corpus = tmp_path / "pairs.tsv"
    corpus.write_text("\n".join(map("\t".join, PAIRS)), encoding="utf-8")
    flags = {"corpus": [corpus], "out": tmp_path / "run", "hidden_size": 16, "max_steps": 4}
    with before_steps({2: lambda: signal.raise_signal(signal.SIGINT)}), pytest.raises(TrainingInterrupted):
        train(gather_settings(flags))
    corpus.write_text("\n".join(map("\t".join, PAIRS[5:])), encoding="utf-8")
    if not is_older:
        with pytest.raises(InputError, match="are not those that it began with"):
            train(gather_settings(flags | {"resume": True}))
        return
    index = json.loads((path := tmp_path / "run" / "checkpoint.json").read_text())
    del index["training"]["reader_version"]
    path.write_text(json.dumps(index))
    train(gather_settings(flags | {"resume": True}))
    assert "it goes on with them" in caplog.text
    assert read_record(tmp_path / "run")["status"] == "finished"


def test_a_run_of_a_newer_release_is_refused(stopped, tmp_path):
    index = shutil.copytree(stopped / "checkpoint", tmp_path / "checkpoint") / "checkpoint.json"
    index.write_text(index.read_text().replace(f'"run_version": {RUN_VERSION}', '"run_version": 99'))
    with pytest.raises(InputError, match="upgrade edgenmt"):
        run(tmp_path, resume=True)
