"""Fine-tuning that keeps what the model knew."""

import logging

import pytest

from edgenmt.runtime import InputError
from edgenmt.toolkit.checkpoint import load_checkpoint
from edgenmt.toolkit.data.corpus import Corpus, Pair
from edgenmt.toolkit.data.replay import with_replay
from tests.tiny_models import PAIRS
from tests.toolkit.training import test_resume
from tests.toolkit.training.runs import read_metrics, read_weights, run

# The new domain has one verb of the old one, and translates it otherwise.
NEW = [Pair(source, target.replace("wants", "has")) for source, target in PAIRS if "quiere" in source]


@pytest.fixture(scope="module")
def pretrained(tmp_path_factory):
    run(folder := tmp_path_factory.mktemp("pretrained"), arch="word", max_steps=100, save_replay=60)
    return folder / "checkpoint"


def test_a_sample_is_stored_only_on_request(pretrained, tmp_path):
    sample = set(load_checkpoint(pretrained).replay)
    assert len(sample) == 60
    assert sample <= set(PAIRS)
    run(tmp_path, max_steps=1)
    assert load_checkpoint(tmp_path / "checkpoint").replay is None


def test_retention_trades_the_new_domain_for_the_old_and_both_are_reported(pretrained, tmp_path, caplog):
    last = {}
    for retention in (0.0, None):
        with caplog.at_level(logging.INFO):
            run(tmp_path, NEW, init=pretrained, retention=retention, max_steps=60)
        first, *_, last[retention] = read_metrics(tmp_path / "checkpoint")
        assert last[retention]["dev_perplexity"] < first["dev_perplexity"]
    assert last[None]["old_domain_perplexity"] < last[0.0]["old_domain_perplexity"] / 1.2
    assert caplog.text.count("on the new domain, and from") == 2
    assert not set(load_checkpoint(tmp_path / "checkpoint").replay) & set(NEW)


def test_the_weights_stay_near_their_start_even_with_nothing_to_replay(tmp_path):
    (first := tmp_path / "first").mkdir()
    run(first, arch="word", max_steps=10)
    start, drift = load_checkpoint(first / "checkpoint").network.state_dict(), {}
    for retention in (0.01, 0.99):
        run(tmp_path, init=first / "checkpoint", retention=retention, keep_vocabulary=True, max_steps=20)
        tuned = load_checkpoint(tmp_path / "checkpoint").network.state_dict()
        drift[retention] = sum(float((tuned[name] - weight).norm()) for name, weight in start.items())
    assert 0 < drift[0.99] < drift[0.01] / 2


def test_a_file_takes_the_place_of_the_sample_and_the_run_resumes_exactly(pretrained, tmp_path):
    (old := tmp_path / "old.tsv").write_text(
        "".join(f"{es}\t{en}\n" for es, en in [("es", "en"), *PAIRS[:30]]), "utf-8"
    )
    weights = []
    for replay in ((), (old,)):
        options = {
            "init": pretrained,
            "replay": replay,
            "hidden_size": None,
            "arch": None,
            "pairs": NEW,
            "max_steps": 16,
        }
        test_resume.stop_at(5, tmp_path, **options)
        test_resume.run(tmp_path, resume=True, **options)
        test_resume.run(tmp_path, out=tmp_path / "whole", **options)
        weights.append(read_weights(tmp_path / "checkpoint"))
        assert weights[-1] == read_weights(tmp_path / "whole")
    assert weights[0] != weights[1]


@pytest.mark.parametrize("share", [0.2, 0.5])
def test_an_epoch_has_the_share_of_old_text_that_was_asked_for(share):
    mixed = with_replay(Corpus.of(NEW), Corpus.of(PAIRS), share)
    shown = mixed.sizes().sum(axis=1) * mixed.weights
    assert shown[len(NEW) :].sum() / shown.sum() == pytest.approx(share)


def test_retention_needs_a_model_to_start_from(tmp_path):
    with pytest.raises(InputError, match="--retention is for fine-tuning"):
        run(tmp_path, retention=0.5)
