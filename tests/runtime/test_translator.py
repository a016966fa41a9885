import itertools
import logging

import pytest
from hypothesis import given
from hypothesis import strategies as st

from edgenmt.runtime import BackendError, InputError, TranslationTimeoutError, Translator
from edgenmt.runtime.text.reserved import PLACEHOLDERS
from edgenmt.runtime.text.segment import MAX_SOURCE_TOKENS

DOG, CAT = "Tengo un perro.", "Ella tiene un gato."


def test_sentences_are_translated_in_place(starter):
    text = f"  {DOG}  {CAT}\r\n\n--- 42 ---\u2028\t{DOG} "
    [result] = starter.translate_batch([text])
    assert result.text == "  I have a dog.  She has a cat.\r\n\n--- 42 ---\u2028\tI have a dog. "
    assert [text[segment.start : segment.end] for segment in result.segments] == [DOG, CAT, DOG]
    assert result.warnings == []
    assert (starter.backend, starter.source_language, starter.target_language) == ("cpu", "es", "en")


def test_results_keep_their_order_across_batches(starter_bundle):
    texts = [CAT, "", DOG, f"{CAT} {DOG}", "   ", "Hola."] * 8
    translator = Translator(starter_bundle, max_batch_size=2, threads=2)
    expected = [translator.translate(text) for text in texts]
    assert [result.text for result in translator.translate_batch(texts)] == expected
    assert [result.text for result in translator.translate_iterable(iter(texts))] == expected
    assert translator.translate_batch([]) == []


def test_an_iterable_is_not_read_to_its_end_first(starter):
    assert next(starter.translate_iterable(itertools.repeat(DOG), beam_size=1)).text == "I have a dog."


@pytest.mark.parametrize("beam_size", [1, 5])
def test_a_cut_sentence_says_so(starter, caplog, beam_size):
    text = f"{DOG} Mi hermana quiere comprar una casa muy grande cerca del río."
    [result] = starter.translate_batch([text], max_decoding_length=6, beam_size=beam_size)
    assert [segment.hypotheses[0].truncated for segment in result.segments] == [False, True]
    assert [(warning.code, warning.segment) for warning in result.warnings] == [("truncated", 1)]
    with caplog.at_level(logging.WARNING):
        assert starter.translate(text, max_decoding_length=6, beam_size=beam_size) == result.text
    assert "truncated" in caplog.text


@pytest.mark.parametrize("text", ["tengo un perro, " * 150, "perro " * 500, "a-b," * 300])
def test_a_long_sentence_is_divided_and_nothing_is_dropped(starter, text):
    [result] = starter.translate_batch([text], beam_size=1, max_decoding_length=2)
    parts = [text[segment.start : segment.end] for segment in result.segments]
    assert "".join(parts).replace(" ", "") == text.replace(" ", "")
    assert max(len(segment.source_tokens) for segment in result.segments) <= MAX_SOURCE_TOKENS


def test_any_text_keeps_its_lines(random_model):
    translator = Translator(random_model.fp32)
    parts = st.sampled_from([*"añ東ß📦 \t\n.?¿,▁￭\u0301\u200b\u00ad\0\ufdd1", "</s>", "<unk>", "pan", "3.5"])

    @given(st.lists(st.lists(parts, max_size=20).map("".join), min_size=2, max_size=4))
    def check(texts):
        results = translator.translate_batch(texts, beam_size=2, max_decoding_length=6)
        assert [len(f"{result.text}.".splitlines()) for result in results] == [text.count("\n") + 1 for text in texts]

    check()


@pytest.mark.parametrize("placeholder", PLACEHOLDERS)
def test_the_starter_carries_placeholders(starter, placeholder):
    other = PLACEHOLDERS[PLACEHOLDERS.index(placeholder) - 3]
    assert starter.translate(f"{placeholder} vive en {other}.") == f"{placeholder} lives in {other}."


def test_the_starter_understands_careless_typing(starter):
    assert starter.translate("donde esta mi habitacion").lower().replace("'s", " is") == "where is my room?"


@pytest.mark.parametrize(
    "options",
    [
        {"beam_size": 0},
        {"beam_size": 2.5},
        {"beam_size": 10**6},
        {"num_hypotheses": 6},
        {"length_penalty": float("nan")},
        {"max_decoding_length": 0},
        {"no_repeat_ngram_size": -1},
        {"timeout": 0},
        {"beam": 2},
    ],
)
def test_a_bad_option_is_named(starter, options):
    with pytest.raises(InputError, match=next(iter(options))):
        starter.translate(DOG, **options)


@pytest.mark.parametrize(
    ("texts", "message"), [(DOG, "pass a list"), ([DOG, b"x"], "text 2 is bytes"), (["a\udcf1"], "offset 1")]
)
def test_bad_texts_are_named(starter, texts, message):
    with pytest.raises(InputError, match=message):
        starter.translate_batch(texts)


def test_a_timeout_leaves_the_translator_usable(starter):
    with pytest.raises(TranslationTimeoutError):
        starter.translate(DOG, timeout=1e-9)
    assert starter.translate(DOG) == "I have a dog."


def test_a_closed_translator_says_so(starter_bundle):
    with Translator(starter_bundle) as translator:
        translator.warmup()
    with pytest.raises(BackendError, match="closed"):
        translator.translate(DOG)


def test_a_backend_asked_for_by_name_never_falls_back(starter_bundle):
    with pytest.raises(InputError, match="no backend 'tpu'"):
        Translator(starter_bundle, backend="tpu")


@pytest.mark.parametrize("space", ["\u00a0", "\u3000", "\u2009"])
def test_any_space_before_a_full_stop_is_split_like_a_plain_one(starter, space, caplog):
    text = "Pulse el botón B . Luego espere."
    assert starter.translate(text.replace(" .", f"{space}.")) == starter.translate(text)
    assert not caplog.records


def test_a_panic_in_the_splitter_loses_nothing(starter, monkeypatch, caplog):
    def panic(*arguments):
        raise type("PanicException", (BaseException,), {})

    monkeypatch.setattr("sentencex.segment", panic)
    [segment] = starter.translate_batch([f"{DOG} {CAT}"])[0].segments
    assert (segment.start, segment.end) == (0, len(f"{DOG} {CAT}"))
    assert "undivided" in caplog.text


def test_columns_and_text_without_letters_stay(starter):
    assert starter.translate(f"{DOG}\t½\t10²\t①\t{CAT}") == "I have a dog.\t½\t10²\t①\tShe has a cat."
