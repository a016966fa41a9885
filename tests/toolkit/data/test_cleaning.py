import random

import numpy as np
import pytest

from edgenmt.runtime import InputError
from edgenmt.toolkit.data.cleaning import find_shift
from tests.tiny_models import PAIRS, ROOT, write_corpus
from tests.toolkit.data.test_readers import json_lines, load, raw_tsv, save, tmx

SAMPLE = [
    (ROOT / "examples" / "control-panel" / f"train.{side}").read_text("utf-8").splitlines() for side in ("es", "en")
]
LONG = "This is a long sentence that has nothing to do with its source."


def kept(dataset):
    return sorted([*dataset.training, *dataset.dev])


def test_each_reason_has_its_count_and_a_sample_line(tmp_path, caplog):
    bad = [("dos", " "), (" El  niño ", "The boy"), ("a" * 2001, "a"), ("Sí.", LONG), ("a", "b", "c"), ("tres",)]
    path = save(tmp_path, "a.tsv", raw_tsv([("El niño", "The boy"), *bad, ("OK", "De acuerdo"), *PAIRS]))
    assert kept(load(corpus=(path,))) == sorted([("El niño", "The boy"), ("OK", "De acuerdo"), *PAIRS])
    assert [line.removeprefix(f"{path}: pairs left out for ") for line in caplog.messages] == [
        "a blank side: 2, the first at line 2: 'dos' / ''",
        "repeating an earlier pair (--keep-duplicates): 1, the first at line 3: 'El niño' / 'The boy'",
        f"a side of over 2,000 characters (--max-characters): 1, the first at line 4: '{'a' * 60}…' / 'a'",
        "more cells than the table has columns: 1, the first at line 6: 'a' / 'b'",
        "one side over 3 times as long as the other (--max-length-ratio): "
        f"1, the first at line 5: 'Sí.' / '{LONG[:60]}…'",
    ]


def test_each_rule_can_be_relaxed(tmp_path):
    pairs = [("Sí.", LONG), ("a" * 2001, "b" * 2001), *PAIRS, *PAIRS]
    src, tgt = write_corpus(tmp_path, pairs)
    assert kept(load(src=src, tgt=tgt, keep_duplicates=True, max_length_ratio=0, max_characters=2001)) == sorted(pairs)


def test_records_without_usable_text_are_counted(tmp_path, caplog):
    odd = [{"es": None, "en": "a"}, {"es": ["a"], "en": "a"}, {"es": "\ud83d", "en": "a"}, {"es": "a\0", "en": "a"}]
    first = save(tmp_path, "a.jsonl", json_lines([*({"es": es, "en": en} for es, en in PAIRS), *odd]))
    second = save(tmp_path, "b.tmx", tmx([{"es": "uno", "fr": "un"}, {"es": "dos", "en": "two"}]))
    assert kept(load(corpus=(first, second), src_lang="es")) == sorted([*PAIRS, ("dos", "two")])
    for report in ("blank side: 1", "not text: 1", "half a character: 2", "languages: 1, the first at line 4"):
        assert report in caplog.text


def test_lengths_are_judged_by_the_corpus_own_ratio(tmp_path):
    pairs = [(source, "ဟ" * 2 * len(source)) for source, _ in PAIRS]
    src, tgt = write_corpus(tmp_path, pairs)
    assert kept(load(src=src, tgt=tgt)) == sorted(pairs)


def test_a_corpus_with_nothing_left_is_refused(tmp_path):
    src, tgt = write_corpus(tmp_path, [("uno", ""), ("", "two")])
    with pytest.raises(InputError, match=r"every pair of .* is left out for a blank side"):
        load(src=src, tgt=tgt)


@pytest.mark.parametrize(("shared", "warnings"), [(3, 1), (0, 0)])
def test_dev_sentences_in_the_training_set_are_counted(tmp_path, caplog, shared, warnings):
    src, tgt = write_corpus(tmp_path, PAIRS[10 - shared :])
    dev_src, dev_tgt = write_corpus(tmp_path, PAIRS[:10], "dev")
    assert list(load(src=src, tgt=tgt, dev_src=dev_src, dev_tgt=dev_tgt).dev) == PAIRS[:10]
    assert (
        caplog.text.count(f"3 of the 10 dev sentences are in the training set too, such as {PAIRS[7][0]!r}") == warnings
    )
    assert len(caplog.messages) == warnings


@pytest.mark.parametrize(("side", "direction"), [(0, "1 too far down"), (1, "1 too high up")])
def test_a_missing_line_is_found(tmp_path, caplog, side, direction):
    sides = list(SAMPLE)
    sides[side] = [*sides[side][:149], *sides[side][150:], "Fin."]
    src, tgt = write_corpus(tmp_path, list(zip(*sides, strict=True)))
    load(src=src, tgt=tgt)
    [warning] = [message for message in caplog.messages if "shifted" in message]
    assert direction in warning
    assert int(warning.partition("about line ")[2].partition(",")[0]) == pytest.approx(150, abs=3)


def test_aligned_text_does_not_look_shifted_in_any_order_or_amount():
    sizes = np.array([[len(text) for text in pair] for pair in zip(*SAMPLE, strict=True)], np.float32)
    rng = random.Random(0)
    subsets = [sizes[rng.sample(range(len(sizes)), rng.randint(1, len(sizes)))] for _ in range(200)]
    for ordered in (sizes, sizes[sizes[:, 0].argsort()], np.ones((50, 2), np.float32), *subsets):
        assert find_shift(ordered) is None
