"""Hugging Face teachers, as tiny random models of their real classes, and resuming."""

import io
import json
import logging
from pathlib import Path

import pytest
import sentencepiece
import torch

from edgenmt.runtime import InputError
from edgenmt.toolkit.distillation import distill as distillation
from edgenmt.toolkit.distillation.teacher import Lesson, open_teacher
from edgenmt.toolkit.training.settings import TrainingSettings
from tests.tiny_models import PAIRS

SOURCES = [pair.source for pair in PAIRS[:5]]
SIZES = {"d_model": 8, "encoder_layers": 1, "decoder_layers": 1, "encoder_ffn_dim": 8, "decoder_ffn_dim": 8}
SIZES |= {"encoder_attention_heads": 1, "decoder_attention_heads": 1}


def tiny_model(family, folder):
    """Return a tokeniser of the family's real class with a vocabulary of single letters, and a model for it."""
    import transformers as hf

    content = io.BytesIO()
    text = [" ".join(pair) for pair in PAIRS] + ["translate English to German: go"]
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(text), model_writer=content, model_type="char", character_coverage=1, minloglevel=2
    )
    (pieces := folder / "pieces.model").write_bytes(content.getvalue())
    processor = sentencepiece.SentencePieceProcessor(model_proto=content.getvalue())
    letters = [processor.id_to_piece(index) for index in range(3, len(processor))]
    tokens = ["<s>", "<pad>", "</s>", "<unk>", *letters, *[">>deu<<", ">>eng<<"] * (family == "marian-multi")]
    (vocabulary := folder / "tokens.json").write_text(json.dumps(ids := {token: i for i, token in enumerate(tokens)}))
    if family == "t5":
        tokenizer = hf.T5Tokenizer([(token, -1.0) for token in ("<pad>", "</s>", "<unk>", *letters)], extra_ids=0)
        config = hf.T5Config(vocab_size=len(tokenizer), d_model=8, d_kv=8, d_ff=8, num_layers=1, num_heads=1)
        config.decoder_start_token_id = 0
        config.task_specific_params = {"translation_en_to_de": {"prefix": "translate English to German: "}}
        return tokenizer, hf.T5ForConditionalGeneration(config)
    if family.startswith("marian"):
        target = "en" if family == "marian" else "mul"
        tokenizer = hf.MarianTokenizer(str(pieces), str(pieces), str(vocabulary), source_lang="es", target_lang=target)
        special = {"pad_token_id": 1, "decoder_start_token_id": 1, "eos_token_id": 2, "forced_eos_token_id": 2}
        return tokenizer, hf.MarianMTModel(hf.MarianConfig(vocab_size=len(tokenizer), **special, **SIZES))
    tokenizer = hf.NllbTokenizer(ids, []) if family == "nllb" else hf.M2M100Tokenizer(str(vocabulary), str(pieces))
    return tokenizer, hf.M2M100ForConditionalGeneration(hf.M2M100Config(vocab_size=len(tokens) + 210, **SIZES))


@pytest.fixture(scope="module")
def folders(tmp_path_factory):
    found = {}
    for family in ("t5", "marian", "marian-multi", "nllb", "m2m"):
        torch.manual_seed(0)
        found[family] = tmp_path_factory.mktemp(family)
        for part in tiny_model(family, tmp_path_factory.mktemp("parts")):
            part.save_pretrained(found[family])
    return found


def load(folder, source=None, target=None, prefix=None, beam_size=2):
    from edgenmt.toolkit.distillation.hugging_face import HuggingFaceTeacher

    return HuggingFaceTeacher(str(folder), (source, target), prefix, beam_size, "cpu")


@pytest.mark.parametrize(
    ("family", "asked", "languages", "source_start", "target_start"),
    [
        ("t5", ("en", "de"), ("en", "de"), "▁translate▁English▁to▁German:▁", ""),
        ("t5", ("es", "en", "go:"), ("es", "en"), "▁go:▁", ""),
        ("marian", (), ("es", "en"), "▁", ""),
        ("marian-multi", (None, "de"), ("es", "de"), ">>deu<<▁", ""),
        ("nllb", ("es", "deu_Latn"), ("es", "de"), "spa_Latn▁", "deu_Latn"),
        ("nllb", ("spa", "zh-Hant"), ("spa", "zh-Hant"), "spa_Latn▁", "zho_Hant"),
        ("m2m", ("es-MX", "deu"), ("es-MX", "deu"), "__es__▁", "__de__"),
    ],
)
def test_each_family_gets_its_codes_or_prefix(
    folders, monkeypatch, family, asked, languages, source_start, target_start
):
    teacher = load(folders[family], *asked)
    generate, calls = teacher._generate, []
    monkeypatch.setattr(
        teacher, "_generate", lambda sources: calls.append((sources, generate(sources))) or calls[-1][1]
    )
    lessons = teacher.teach([*SOURCES, "pan " * 100, "pan ☃"])
    assert teacher.languages == languages
    assert [lesson.fault for lesson in lessons[-2:]] == ["too long", "unknown characters"]
    assert all(bool(lesson.fault) != bool(lesson.translations) for lesson in lessons)
    spell = teacher._tokenizer.convert_ids_to_tokens
    read = {"".join(spell(ids)) for sources, _ in calls for ids in sources}
    assert read == {f"{source_start}{source.replace(' ', '▁')}</s>" for source in SOURCES}
    assert all("".join(spell(row[:1])).startswith(target_start) for _, found in calls for rows in found for row in rows)


@pytest.mark.parametrize(
    ("family", "asked", "message"),
    [
        ("t5", ("en",), "give --src-lang and --tgt-lang"),
        ("t5", ("de", "en"), "lists only en to de; if it translates de to en, give the --prefix"),
        ("marian", ("en", "es"), "translates es to en, not en to es"),
        ("marian-multi", ("es", "fr"), "has no code for fr"),
        ("nllb", ("es", "zh"), "give one of zho_Hans, zho_Hant"),
    ],
)
def test_a_direction_that_the_model_lacks_is_refused(folders, family, asked, message):
    with pytest.raises(InputError, match=message):
        load(folders[family], *asked)


@pytest.mark.parametrize(
    ("config", "message"),
    [
        ({"model_type": "own", "auto_map": {"AutoConfig": "own.Config"}}, "needs its own code"),
        ({"model_type": "gpt2"}, "is a gpt2 model"),
        ({}, "cannot load"),
    ],
)
def test_other_models_are_refused_and_their_code_is_not_run(tmp_path, config, message):
    (tmp_path / "config.json").write_text(json.dumps(config))
    (tmp_path / "own.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    with pytest.raises(InputError, match=message):
        load(tmp_path, "es", "en")
    assert not (tmp_path / "ran").exists()


def test_a_folder_is_told_from_a_bundle_and_a_mistyped_one_is_not_sought_on_the_hub(folders, tmp_path, monkeypatch):
    arguments = (None, None), None, None, "cpu", None
    with open_teacher(folders["marian"], *arguments) as teacher:
        assert (teacher.languages, teacher.takes_paragraphs) == (("es", "en"), False)
    monkeypatch.chdir(tmp_path)
    Path("models").mkdir()
    with pytest.raises(InputError, match="does not exist"), open_teacher(Path("models/techer"), *arguments):
        pass


@pytest.mark.parametrize(
    ("source", "translation", "fault"),
    [
        ("A dog runs.", "Ein Hund rennt.", ""),
        ("A dog runs.", "", "empty"),
        ("A dog runs.", "...", "empty"),
        ("A dog runs.", "Ein Hund, Hund, Hund, Hund rennt.", "looping"),
        ("No, no, no, no.", "Nein, nein, nein, nein.", ""),
        ("A dog runs fast.", "A dog runs fast", "copied"),
        ("New York Times", "New York Times", ""),
        ("hotel", "hotel", ""),
    ],
)
def test_empty_looping_and_copied_outputs_are_told(source, translation, fault):
    from edgenmt.toolkit.distillation.hugging_face import output_fault

    assert output_fault(source, translation) == fault


class StandInTeacher:
    """Writes its source in capitals, fails on "sal", and is interrupted at its call number `stops_at`."""

    languages, takes_paragraphs = ("es", "en"), False

    def __init__(self, identity="one", stops_at=None):
        self.identity, self.stops_at, self.calls = identity, stops_at, 0

    def teach(self, sources):
        self.calls += 1
        if self.calls == self.stops_at:
            raise KeyboardInterrupt
        return [Lesson(fault="looping") if " sal" in source else Lesson([source.upper()]) for source in sources]


@pytest.mark.parametrize(("identity", "torn", "calls"), [("one", 0, 5), ("one", 9, 6), ("another", 0, 8)])
def test_an_interrupted_run_goes_on_where_it_was(tmp_path, monkeypatch, caplog, identity, torn, calls):
    monkeypatch.setattr(distillation, "_CHUNK_PAIRS", 10)
    sources = [pair.source for pair in PAIRS]
    (text := tmp_path / "text.es").write_text(f"{' '.join(sources[:3])}\n\n" + "\n".join(sources[3:]), encoding="utf-8")
    settings = TrainingSettings(out=tmp_path / "out.jsonl")
    with pytest.raises(KeyboardInterrupt):
        distillation.distill(StandInTeacher(stops_at=4), settings, [text])
    [journal] = set(tmp_path.iterdir()) - {text}
    journal.write_bytes(journal.read_bytes()[: -torn or None])
    with caplog.at_level(logging.INFO):
        distillation.distill(teacher := StandInTeacher(identity), settings, [text])
    assert teacher.calls == calls
    assert set(tmp_path.iterdir()) == {text, settings.out}
    rows = list(map(json.loads, settings.out.read_text(encoding="utf-8").splitlines()))
    assert rows == [{"es": source, "en": source.upper()} for source in sources if " sal" not in source]
    assert "(looping: 16): pairs kept as they were: 0; lines left out: 16" in caplog.text
