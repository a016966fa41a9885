"""Approved translations, as the starter gives them when it is exported with `MEMORY` of tiny_models.py."""

import pytest

from edgenmt.runtime import Translator


@pytest.fixture(scope="module")
def approved(models):
    with Translator(models / "memory") as translator:
        yield translator


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("No", "Nope"),
        ("  Retire   su tarjeta. ", "  Take your card! "),
        ("Quedan 12 de 40 billetes.", "Of 40 tickets, 12 remain."),
        ("Quedan {n} de 7 billetes.", "Of 7 tickets, {n} remain."),
        ("Error. Vuelva a intentarlo.", "Oops, once more"),
        ("No\nRetire su tarjeta.", "Nope\nTake your card!"),
        ("Espere 5 minutos.", "Wait five minutes."),
        ("Salir", "Quit"),
        ("Borrar «{0}» ya", "Erase “{0}” now"),
    ],
)
def test_an_entry_is_given_with_the_texts_own_spans(approved, text, expected):
    [result] = approved.translate_batch([text])
    assert (result.text, result.warnings, result.confidence) == (expected, [], 1)
    assert {segment.from_memory for segment in result.segments} == {True}


@pytest.mark.parametrize(
    "text", ["No tengo dinero.", "Espere 6 minutos.", "Quedan %d de %s billetes.", "retire su tarjeta"]
)
def test_other_text_goes_to_the_model(approved, models, text):
    with Translator(models / "int8-starter") as plain:
        [result] = approved.translate_batch([text])
        assert result.text == plain.translate(text)
    assert not result.segments[0].from_memory


def test_one_sentence_of_a_text_may_match(approved):
    [result] = approved.translate_batch(["Gracias. Retire su tarjeta. Tengo hambre."])
    assert [segment.from_memory for segment in result.segments] == [False, True, False]
    assert " Take your card! " in result.text


def test_an_entry_is_escaped_for_html(approved):
    assert approved.translate("<li>Preguntas y respuestas</li>", format="html") == "<li>Q &amp; A</li>"


def test_a_prefix_overrules_an_entry_that_does_not_start_with_it(approved):
    assert approved.translate("Retire su tarjeta.", target_prefix="Take y") == "Take your card!"
    assert approved.translate("Retire su tarjeta.", target_prefix="Remove your").startswith("Remove your card")
