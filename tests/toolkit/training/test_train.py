import json
import logging
import random
import re
import shutil
from pathlib import Path
from xml.etree import ElementTree

import pytest
import torch

from edgenmt.runtime import InputError
from edgenmt.runtime.text.reserved import PLACEHOLDERS
from edgenmt.toolkit.checkpoint import load_checkpoint
from edgenmt.toolkit.data.batching import encode_pair, make_batch
from edgenmt.toolkit.data.corpus import Pair
from edgenmt.toolkit.errors import TrainingError
from edgenmt.toolkit.training.config import parse_values
from edgenmt.toolkit.training.metrics import ValidationScore, is_undertrained, validate
from edgenmt.toolkit.training.settings import TrainingSettings, flag
from edgenmt.toolkit.training.step import Updater
from edgenmt.toolkit.training.train import dry_run, train
from tests.tiny_models import ARCHITECTURES, PAIRS, STARTER, write_corpus
from tests.toolkit.training.runs import DEVICES, open_bundle, read_metrics, read_record, run


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_a_model_learns_to_translate_sentences_it_never_saw(tmp_path, architecture, device):
    run(tmp_path, PAIRS[5:], arch=architecture, max_steps=300, device=device, vocab_size=400)
    results = open_bundle(tmp_path).translate_batch([pair.source for pair in PAIRS[:5]])
    assert [result.text for result in results] == [pair.target for pair in PAIRS[:5]]
    shipped = b"".join(path.read_bytes() for path in tmp_path.glob("*/*")).replace("▁".encode(), b" ")
    assert not any(text.encode() in shipped for pair in PAIRS for text in pair)


def test_char_spells_a_word_outside_its_vocabulary(tmp_path):
    pairs = [("veo un perro", "I see a dog"), ("veo un gato", "I see a cat")] * 20
    pairs += [("veo un ñu aquí", "I see a gnú here"), ("veo un yak aquí", "I see a yak here")] * 4
    run(tmp_path, pairs, dev=pairs, arch="char", vocab_size=18, keep_duplicates=True, max_steps=300)
    assert not {"gnú", "yak"} & set(load_checkpoint(tmp_path / "checkpoint").tokenizer.target.tokens)
    translator = open_bundle(tmp_path)
    for beam_size in (1, 3):
        results = translator.translate_batch(["veo un ñu aquí", "veo un gato", "veo un yak aquí"], beam_size=beam_size)
        assert [result.text for result in results] == ["I see a gnú here", "I see a cat", "I see a yak here"]


def test_training_teaches_the_placeholders(tmp_path):
    rng = random.Random(0)
    numbers = [rng.sample(range(10, 30), 2) for _ in range(400)]
    run(tmp_path, [(f"de {a} a {b}", f"to {b} from {a}") for a, b in numbers], arch="word", max_steps=400)
    first, second = PLACEHOLDERS[5], PLACEHOLDERS[2]
    assert open_bundle(tmp_path).translate(f"de {first} a {second}") == f"to {second} from {first}"


@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_twenty_lines_train_without_a_budget_and_the_best_weights_are_kept(tmp_path, caplog, architecture):
    dev = [("La sal ve un amigo.", "A friend is seen by salt.")]
    with caplog.at_level(logging.INFO):
        best = run(tmp_path, PAIRS[:20], dev=dev, arch=architecture)
    perplexities = [float(number) for number in re.findall(r"tokens/s: dev perplexity ([\d.]+),", caplog.text)]
    assert perplexities[-1] > min(perplexities) == pytest.approx(best.perplexity, abs=0.01)
    model = load_checkpoint(tmp_path / "checkpoint")
    batch = make_batch(model.tokenizer, [encode_pair(model.tokenizer, Pair(*dev[0]))], torch.device("cpu"))
    assert validate(model.network, [batch], 0).perplexity == pytest.approx(best.perplexity, rel=1e-4)


def test_a_time_budget_that_is_already_spent_still_leaves_a_checkpoint(tmp_path):
    assert run(tmp_path, max_minutes=1e-9).step == 1
    assert load_checkpoint(tmp_path / "checkpoint").info.source_language == "es"


@pytest.mark.parametrize("budget", [{"max_minutes": 1e-9}, {"max_steps": 3}], ids=str)
def test_a_budget_that_ends_far_too_early_is_warned_of(tmp_path, caplog, budget):
    best = run(tmp_path, **budget)
    assert f"{flag(*budget)} ended the run at step {best.step}, far too early to learn" in caplog.text


def test_a_short_run_that_has_learnt_its_corpus_is_not_warned_of(tmp_path, caplog):
    assert run(tmp_path, arch="word", max_steps=80).accuracy > 0.5
    assert "too early" not in caplog.text


@pytest.mark.parametrize(("step", "accuracy", "expected"), [(900, 0.2, True), (900, 0.4, False), (300, 0.2, False)])
def test_a_longer_run_is_undertrained_only_if_it_was_poor_and_still_improving(step, accuracy, expected):
    assert is_undertrained(ValidationScore(step, 100, accuracy), steps=900) == expected


@pytest.fixture
def bilingual_files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    es, en = write_corpus(tmp_path, PAIRS, "x")
    for name, path in {"x.spa": es, "x.eng": en, "x.fr": es, "es.txt": es, "en.txt": en}.items():
        shutil.copy(path, name)
    Path("x.tsv").write_text("".join(f"{es}\t{en}\n" for es, en in [("Spanish", "English"), *PAIRS]), "utf-8")
    Path("x.jsonl").write_text("".join(f"{json.dumps({'es': es, 'en': en})}\n" for es, en in PAIRS))


def starter_settings(flags):
    """Fine-tune the Spanish to English starter, with the settings given as `name=value ...`."""
    values = dict(word.split("=") for word in flags.split())
    return TrainingSettings(init=STARTER, out=Path("out"), max_steps=1, **parse_values(values, Path("run.toml")))


@pytest.mark.parametrize(
    ("flags", "direction"),
    [
        ("src=x.en tgt=x.es", "en to es"),
        ("src=x.eng tgt=x.spa", "en to es"),
        ("src=x.en tgt=x.es src_lang=en", "en to es"),
        ("src=en.txt tgt=es.txt", "en to es"),
        ("src=x.es tgt=x.en dev_src=x.en dev_tgt=x.es", "en to es"),
        ("corpus=x.tsv columns=English,Spanish", "en to es"),
        ("corpus=x.tsv columns=2,1", "en to es"),
        ("corpus=x.jsonl columns=en,es", "en to es"),
    ],
)
@pytest.mark.parametrize("command", [train, dry_run])
def test_fine_tuning_refuses_text_in_another_direction(bilingual_files, command, flags, direction):
    with pytest.raises(InputError, match=f"the text is {direction}, but the model translates es to en"):
        command(starter_settings(flags))
    assert not Path("out").exists()


@pytest.mark.parametrize("flags", ["src=x.spa tgt=x.eng", "src=es.txt tgt=en.txt", "corpus=x.tsv columns=1,2"])
def test_fine_tuning_accepts_text_in_the_models_direction(bilingual_files, flags):
    assert dry_run(starter_settings(flags)).startswith("training: 72 pairs")


@pytest.mark.parametrize("ending", ["fr", "in"])
def test_fine_tuning_only_warns_of_an_ending_that_is_neither_of_the_models_languages(bilingual_files, caplog, ending):
    Path("x.es").replace(f"x.{ending}")
    assert dry_run(starter_settings(f"src=x.{ending} tgt=x.en")).startswith("training: 72 pairs")
    assert f"x.{ending} is named as {ending}, but is read as es" in caplog.text


def test_both_language_flags_retrain_a_model_for_another_direction(bilingual_files, caplog):
    train(starter_settings("src=x.en tgt=x.es src_lang=en tgt_lang=es"))
    assert "translates es to en, and this run retrains it for en to es" in caplog.text
    assert load_checkpoint(Path("out")).info.source_language == "en"


def test_the_same_seed_gives_the_same_weights(tmp_path):
    for name, seed in (("a", 7), ("b", 7), ("c", 8)):
        run(tmp_path, out=tmp_path / name, seed=seed, max_steps=5, dropout=0.3)
    a, b, c = ((tmp_path / name / "weights.safetensors").read_bytes() for name in "abc")
    assert a == b != c


def test_fine_tuning_starts_from_the_checkpoint(random_model, tmp_path):
    run(tmp_path, PAIRS[:20], init=random_model.checkpoint, hidden_size=None, learning_rate=1e-4, max_steps=2)
    before, after = load_checkpoint(random_model.checkpoint), load_checkpoint(tmp_path / "checkpoint")
    assert (after.info, after.tokenizer.content) == (before.info, before.tokenizer.content)
    for old, new in zip(before.network.parameters(), after.network.parameters(), strict=True):
        assert 0 < (old - new).abs().max() < 1e-3


@pytest.mark.parametrize("random_model", ["word"], indirect=True)
@pytest.mark.parametrize("options", [{"arch": "char"}, {"hidden_size": 64}, {"vocab_size": 500}, {"preset": "tiny"}])
def test_fine_tuning_refuses_to_change_the_network(random_model, tmp_path, options):
    with pytest.raises(InputError, match="leave out --" + next(iter(options)).replace("_", "-")):
        run(tmp_path, init=random_model.checkpoint, **{"hidden_size": None} | options)


def test_a_run_that_diverges_says_so(tmp_path):
    with pytest.raises(TrainingError, match="--learning-rate"):
        run(tmp_path, learning_rate=1e30, max_steps=20)
    assert not (tmp_path / "checkpoint").exists()


def test_weights_can_be_stored_in_fp16(tmp_path):
    run(tmp_path, max_steps=1, save_fp16=True)
    content = (tmp_path / "checkpoint" / "weights.safetensors").read_bytes()
    header = json.loads(content[8 : 8 + int.from_bytes(content[:8], "little")])
    assert {tensor["dtype"] for tensor in header.values()} == {"F16"}


def test_fine_tuning_that_only_harms_keeps_the_starting_weights(tmp_path, caplog):
    start = run(tmp_path, dev=PAIRS, arch="word", max_steps=100)
    weights = (tmp_path / "checkpoint" / "weights.safetensors").read_bytes()
    best = run(tmp_path, dev=PAIRS, init=tmp_path / "checkpoint", learning_rate=1.0, max_steps=10)
    assert (best.step, best.perplexity) == (0, pytest.approx(start.perplexity))
    assert (tmp_path / "checkpoint" / "weights.safetensors").read_bytes() == weights
    assert "no step beat" in caplog.text


def test_training_learns_a_shortlist_and_fine_tuning_refreshes_it(tmp_path):
    run(tmp_path, max_steps=1, dev=PAIRS)
    before = load_checkpoint(tmp_path / "checkpoint")
    new_piece = before.tokenizer.target.encode("Z").ids[-1]
    assert new_piece not in before.shortlist.common
    run(tmp_path, [("sal", "Z")], dev=PAIRS, init=tmp_path / "checkpoint", max_steps=1)
    assert {new_piece, *before.shortlist.common} <= set(load_checkpoint(tmp_path / "checkpoint").shortlist.common)


def test_a_run_leaves_its_metrics_and_curves(tmp_path):
    best = run(tmp_path, max_steps=50, validation_steps=20, src_lang="$es$ <日本>")
    rows = read_metrics(tmp_path / "checkpoint")
    assert [row["step"] for row in rows] == [20, 40, 50]
    assert rows[0]["training_loss"] > rows[-1]["training_loss"] > 0
    assert [row["learning_rate"] for row in rows] == pytest.approx([0.01 * 0.62 * 1.5, 0.01 * 0.22 * 1.5, 0.0003])
    assert min(row["dev_perplexity"] for row in rows) == best.perplexity
    words = set(ElementTree.parse(tmp_path / "checkpoint" / "curves.svg").getroot().itertext())
    assert {"$es$ <日本> to en, subword", f"kept: step {best.step}, dev perplexity {best.perplexity:.2f}"} <= words


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("precision", ["bf16", "fp16"])
@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_mixed_precision_follows_fp32(tmp_path, architecture, precision, device):
    options = {"arch": architecture, "max_steps": 16, "hidden_size": 16, "device": device}
    start = run(tmp_path, **options | {"learning_rate": 1e-9, "max_steps": 1})
    full, mixed = run(tmp_path, **options), run(tmp_path, precision=precision, **options)
    assert mixed.perplexity != full.perplexity
    assert mixed.perplexity == pytest.approx(full.perplexity, rel=0.15)
    assert mixed.perplexity < 0.8 * start.perplexity


def test_the_course_preset_is_the_cs224n_recipe(tmp_path):
    unset = {"hidden_size": None, "learning_rate": None, "dropout": None}
    run(tmp_path, preset="course", arch="char", max_steps=1, **unset)
    record, model = read_record(tmp_path / "checkpoint"), load_checkpoint(tmp_path / "checkpoint")
    assert (record["learning_rate"], record["batch_sentences"], record["dropout"]) == (0.001, 32, 0.3)
    assert list(record["method"].values()) == [[0.9, 0.999], 0, 0, 5, True, False, 0]
    assert (model.info.hidden_size, model.tokenizer.speller.max_word_length) == (256, 21)
    # Adam's first step moves a weight by the whole rate, which neither a warm-up nor an average would let it.
    assert max(parameter.abs().max().item() for parameter in model.network.parameters()) == pytest.approx(
        0.101, abs=1e-5
    )


def test_the_course_preset_goes_back_to_its_best_weights_and_stops_the_fifth_time(tmp_path, monkeypatch):
    returns, load_weights = [], Updater.load_weights

    def watched(self, network):
        load_weights(self, network)
        returns.append(self.tensors()["current/vocabulary.weight"].clone())

    monkeypatch.setattr(Updater, "load_weights", watched)
    dev = [("sal sal", "zz zz zz zz")]  # training only makes it less likely
    best = run(tmp_path, dev=dev, preset="course", hidden_size=16, validation_steps=1)
    rates = [row["learning_rate"] for row in read_metrics(tmp_path / "checkpoint")]
    assert rates[-20:] == [0.01 / 2**halvings for halvings in range(1, 5) for _ in range(5)]
    assert len(rates) == best.step + 25
    kept = load_checkpoint(tmp_path / "checkpoint").network.vocabulary.weight
    assert [weights.equal(kept) for weights in returns] == [True] * 5


@pytest.mark.parametrize(("preset", "size", "width"), [("tiny", None, 64), ("small", None, 128), ("large", 24, 24)])
def test_a_preset_gives_a_size_unless_a_flag_does(tmp_path, preset, size, width):
    run(tmp_path, preset=preset, hidden_size=size, max_steps=1)
    assert load_checkpoint(tmp_path / "checkpoint").info.hidden_size == width
