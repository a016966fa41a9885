from dataclasses import replace
from pathlib import Path

import pytest

from edgenmt.runtime import InputError
from edgenmt.toolkit.training.config import gather_settings
from edgenmt.toolkit.training.settings import TrainingSettings
from edgenmt.toolkit.training.train import train
from tests.tiny_models import PAIRS, write_corpus
from tests.toolkit.training.runs import read_weights

CONFIG = """\
corpus = ["data/año.tmx", "b.csv"]  # from this file's folder
out = "model"
max-minutes = 30
columns = [2, 1]
seed = 5
save_fp16 = true
batch_tokens = 100
"""


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_a_file_gives_settings_and_flags_win(tmp_path, encoding):
    (config := tmp_path / "run.toml").write_bytes(CONFIG.replace("\n", "\r\n").encode(encoding))
    corpus = (tmp_path / "data" / "año.tmx", tmp_path / "b.csv")
    expected = TrainingSettings(
        corpus=corpus, out=tmp_path / "model", max_minutes=30, columns="2,1", seed=5, save_fp16=True, batch_tokens=100
    )
    assert gather_settings({"seed": None, "corpus": []}, config) == expected
    flags = {"seed": 0, "save_fp16": False, "corpus": [Path("c.tsv")], "batch_sentences": 8}
    assert gather_settings(flags, config) == replace(
        expected, **flags | {"corpus": (Path("c.tsv"),)}, batch_tokens=None
    )


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("learning_rat = 0.1", "unknown key 'learning_rat'; did you mean learning_rate?"),
        ("zzz = 1", "unknown key 'zzz'; the keys are the flags"),
        ("[train]\nseed = 1", "a table [train]"),
        ('seed = "1"', "seed = '1'; give a whole number"),
        ("seed = true", "give a whole number"),
        ("max_steps = 1.5", "give a whole number"),
        ("resume = 1", "give true or false"),
        ('arch = "gru"', "give one of subword, word, char"),
        ("init = 3", "give a path"),
        ('init = "C:\\temp\\new"', "give a path"),
        ("max_steps = 1\nmax-steps = 2", "sets max_steps twice"),
        ("seed = 1\nseed = 2", "not valid TOML"),
        ("seed = 1\narch = word", "line 2"),
        ("# nothing", "no settings"),
        ("dropout = nan", "--dropout is nan"),
        ("max_length_ratio = 0.5", "above 1, or 0"),
        ('columns = "es"', "two names or numbers"),
        ('encoding = "utf-9"', "no encoding"),
        ("batch_tokens = 1\nbatch_sentences = 1", "one measure"),
    ],
)
def test_a_wrong_setting_is_refused_by_name(tmp_path, text, message):
    (config := tmp_path / "run.toml").write_text(text)
    with pytest.raises(InputError) as refusal:
        gather_settings({"corpus": [Path("a.csv")], "out": tmp_path / "out"}, config)
    assert message in str(refusal.value)


def test_the_saved_settings_repeat_the_run_after_the_project_has_moved(tmp_path):
    (project := tmp_path / "project").mkdir()
    src, tgt = write_corpus(project, PAIRS)
    train(TrainingSettings(src=src, tgt=tgt, out=project / "a", hidden_size=16, max_steps=3, seed=9, device="cpu"))
    assert not any(str(tmp_path).encode() in path.read_bytes() for path in (project / "a").iterdir())
    moved = project.rename(tmp_path / "moved")
    train(gather_settings({"out": moved / "b"}, moved / "a" / "settings.toml"))
    assert read_weights(moved / "a") == read_weights(moved / "b")


def test_a_run_needs_an_output_folder_and_text(tmp_path):
    for flags, message in (
        ({"corpus": [Path("a")]}, "give --out"),
        ({"out": tmp_path}, "give --corpus"),
        ({"out": tmp_path, "src": Path("a")}, "--src and --tgt"),
        ({"out": tmp_path, "resume": True}, "no run to resume"),
    ):
        with pytest.raises(InputError, match=message):
            gather_settings(flags)
