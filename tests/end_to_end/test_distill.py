"""`edgenmt distill`, and training on what it writes."""

import json

import pytest

from edgenmt.toolkit.data.corpus import Pair
from tests.end_to_end.test_cli import assert_one_line_error, edgenmt
from tests.tiny_models import PAIRS, ROOT, TINY_BUNDLE, write_corpus

PANEL = ROOT / "examples" / "control-panel"


def read_pairs(path):
    return [Pair(row["es"], row["en"]) for row in map(json.loads, path.read_text(encoding="utf-8").splitlines())]


def test_a_checkpoint_teaches_parallel_and_monolingual_text_to_a_student(tmp_path):
    src, tgt = write_corpus(tmp_path, [Pair(source, f"{target[:-1]}, I guess.") for source, target in PAIRS[:20]])
    alone, _ = write_corpus(tmp_path, [*PAIRS[20:30], Pair("", "")], "alone")
    teacher, out = TINY_BUNDLE.parent / "checkpoint", tmp_path / "taught.jsonl"
    done = edgenmt(
        "distill", teacher, "--src", src, "--tgt", tgt, "--monolingual", alone, "--out", out, "--beam-size", "1"
    )
    assert "30 pairs" in done.stdout
    assert read_pairs(out) == PAIRS[:30]
    assert (
        "es to en: 27 training pairs"
        in edgenmt("train", "--corpus", out, "--src-lang", "es", "--tgt-lang", "en", "--dry-run").stderr
    )


def test_the_reference_chooses_from_the_beam(starter, starter_bundle, tmp_path):
    source = "Mi amigo quiere una casa roja."
    [result] = starter.translate_batch([source], beam_size=8, num_hypotheses=8)
    fourth = result.segments[0].hypotheses[3].text
    assert fourth != result.text
    (corpus := tmp_path / "pairs.tsv").write_text(f"en\tes\n{fourth} Hm.\t{source}\n", encoding="utf-8")
    edgenmt("distill", starter_bundle, "--corpus", corpus, "--out", tmp_path / "taught.jsonl")
    assert read_pairs(tmp_path / "taught.jsonl") == [Pair(source, fourth)]


def test_a_teachers_failures_are_not_taught(models, tmp_path):
    src, tgt = write_corpus(tmp_path, PAIRS[:20])
    babbler, out = models / "subword" / "fp32", tmp_path / "taught.jsonl"
    done = edgenmt("distill", babbler, "--src", src, "--tgt", tgt, "--monolingual", src, "--out", out)
    kept, pairs = set(read_pairs(out)) & set(PAIRS), read_pairs(out)
    assert kept
    assert f"pairs kept as they were: {len(kept)}; lines left out: {40 - len(pairs)}" in done.stderr


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--out", "x.jsonl"], "needs text"),
        (["--src", "a.es", "--out", "x.jsonl"], "--monolingual"),
        (["--monolingual", "a.es", "--out", "x.tsv"], "ends in .jsonl"),
        (["--monolingual", "a.es", "--out", "x.jsonl"], "cannot read a.es"),
        (["--src", PANEL / "test.en", "--tgt", PANEL / "test.es", "--out", "x.jsonl"], "test.en is named as en"),
        (["--corpus", "x.jsonl", "--out", "x.jsonl"], "is an input"),
        (["--monolingual", ROOT / "LICENSE", "--out", "x.jsonl", "--prefix", "go:"], "leave out --prefix"),
    ],
)
def test_a_mistake_writes_nothing(tmp_path, arguments, message):
    assert_one_line_error(edgenmt("distill", TINY_BUNDLE, *arguments, status=2, cwd=tmp_path), message)
    assert list(tmp_path.iterdir()) == []
