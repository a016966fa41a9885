"""Fine-tuning on words and characters that the first corpus lacked."""

import pytest

from edgenmt.toolkit.checkpoint import load_checkpoint
from edgenmt.toolkit.data.corpus import Pair
from edgenmt.toolkit.model.vocabulary import grow_model
from tests.tiny_models import ARCHITECTURES, PAIRS, ROOT
from tests.toolkit.training.runs import open_bundle, run

RELEASED = ROOT / "tests" / "fixtures" / "v1"
NEW = [
    Pair(source.replace("agua", es), target.replace("water", en))
    for source, target in PAIRS
    for es, en in (("жук", "żubr"), ("茶", "çay"))
    if "agua" in source
]


@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_a_released_model_learns_new_words_in_new_scripts_and_keeps_the_old(tmp_path, architecture):
    options = {"init": RELEASED / architecture / "checkpoint", "hidden_size": None, "max_steps": 250}
    run(tmp_path, PAIRS + NEW[4:], dev=NEW[4:], **options)
    unseen = NEW[:4] + PAIRS[:3]
    results = open_bundle(tmp_path).translate_batch([pair.source for pair in unseen], replace_unknowns=False)
    assert [result.text for result in results] == [pair.target for pair in unseen]


@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_old_tokens_keep_their_ids_and_weights(architecture):
    old = load_checkpoint(RELEASED / architecture / "checkpoint")
    new = grow_model(old, [*NEW, *[Pair("~", "bread")] * 2])
    added = new.tokenizer.target.tokens[len(old.tokenizer.target.tokens) :]
    assert set(added) == (set("жукż茶ç") if architecture == "subword" else {"żubr", "çay"})
    for source, target in PAIRS:
        assert new.tokenizer.source.encode(source) == old.tokenizer.source.encode(source)
        assert new.tokenizer.target.encode(target) == old.tokenizer.target.encode(target)
    for before, after in zip(old.network.parameters(), new.network.parameters(), strict=True):
        assert after[: len(before)].equal(before)


def test_the_vocabulary_can_be_kept(tmp_path):
    run(tmp_path, NEW, init=RELEASED / "word" / "checkpoint", hidden_size=None, max_steps=1, keep_vocabulary=True)
    old, new = (load_checkpoint(folder / "checkpoint") for folder in (RELEASED / "word", tmp_path))
    assert new.tokenizer.content == old.tokenizer.content
