"""Names, unknown words and the wrong language, from a model's record of its words."""

import pytest

from edgenmt.runtime import Translator
from edgenmt.runtime.bundle.known_words import KnownWords
from edgenmt.runtime.options import Deadline
from edgenmt.runtime.text.lexicon import Lexicon
from tests.tiny_models import ARCHITECTURES, NAMING_BUNDLES

WORDS = frozenset("vivo en con y la rosa de es bonita Londres Sra".split())  # noqa: SIM905


@pytest.fixture(scope="module", params=ARCHITECTURES)
def translator(request):
    return Translator(NAMING_BUNDLES[request.param], backend="cpu")


def names_in(text, copies_names=True):
    lexicon = Lexicon(KnownWords(copies_names, WORDS, frozenset({"Rosa"}), frozenset(), frozenset()))
    names = [text[start:end] for start, end in lexicon.find_names(text, 0, len(text), Deadline(None))]
    assert lexicon.may_have_name(text) or not names
    return names


@pytest.mark.parametrize(
    ("text", "names"),
    [
        ("Vivo en Tromsdal.", ["Tromsdal"]),
        ("Tromsdal", ["Tromsdal"]),
        ("Vivo en Londres con Itziar O'Dwyer-Kemp y Bo.", ["Itziar O'Dwyer-Kemp", "Bo"]),
        ("Vivo con Rosa.", ["Rosa"]),
        ("Rosa Quintero es bonita.", ["Rosa Quintero"]),
        ("Vivo con la Sra. Rosa.", ["Rosa"]),
        ("Rosa de Londres", []),
        ("La Rosa Es Bonita", []),
        ("vivo en tromsdal", []),
    ],
)
def test_a_capitalised_word_that_the_model_does_not_translate_is_a_name(text, names):
    assert names_in(text) == names


def test_a_language_that_translates_its_capitalised_words_has_no_names():
    assert names_in("Vivo en Tromsdal.", copies_names=False) == []


@pytest.mark.parametrize("beam_size", [1, 3])
@pytest.mark.parametrize("name", ["Xiomara", "Kwabena Osei", "Jean-Luc McQuarrie"])
def test_a_name_comes_out_as_typed_and_a_known_place_is_translated(translator, name, beam_size):
    results = translator.translate_batch([f"Mi amigo ve {name}.", name, "La mujer ve Londres."], beam_size=beam_size)
    assert [result.text for result in results] == [f"My friend sees {name}.", name, "The woman sees London."]
    assert not any(result.warnings for result in results)


@pytest.mark.parametrize(
    ("text", "text_format", "word"),
    [
        ("El niño ve pan. La mujer ve tortugas.", "text", "tortugas"),
        ("El nin\u0303o ve un lago\u0301n.", "text", "lago\u0301n"),
        ("<p>1 < 2. El ni&ntilde;o ve <b>le&ntilde;a</b>.</p>", "html", "le&ntilde;a"),
    ],
)
def test_an_unknown_word_is_warned_of_with_its_offsets(translator, text, text_format, word):
    [result] = translator.translate_batch([text], format=text_format)
    [warning] = [warning for warning in result.warnings if warning.code == "unknown_word"]
    assert text[warning.start : warning.end] == word
    assert word in text[result.segments[warning.segment].start : result.segments[warning.segment].end]
    assert word not in warning.message


@pytest.mark.parametrize("text", ["EL NIÑO VE PAN.", "el nino ve pan", "El Niño Ve Pan", "El niño ve 3 a.es/x."])
def test_a_known_word_is_known_however_it_is_typed(translator, text):
    codes = {warning.code for warning in translator.translate_batch([text])[0].warnings}
    assert not codes & {"unknown_word", "wrong_language"}


@pytest.mark.parametrize("text", ["The woman sees the book.", "Le chien cherche du lait.", "Собака ищет хлеб."])
def test_another_language_is_warned_of(translator, text):
    [result] = translator.translate_batch([f"El niño ve pan.\n{text}"])
    assert [warning.segment for warning in result.warnings if warning.code == "wrong_language"] == [1]


def test_text_in_the_target_language_comes_back_as_typed(translator):
    assert translator.translate("The woman sees a red house.") == "The woman sees a red house."


@pytest.mark.parametrize("acronym", ["SUV", "NASA", "OSHA", "IBERDROLA", "ENAIRE", "WKRP"])
def test_an_acronym_of_any_length_keeps_its_capitals_and_a_shouted_word_is_translated(int8_starter_bundle, acronym):
    text = Translator(int8_starter_bundle).translate(f"Mi HERMANA habla de {acronym} con su madre.")
    assert acronym in text
    assert "sister" in text.lower()


@pytest.mark.parametrize(("word", "is_doubtful"), [("OCA", True), ("DESENCHARCAR", True), ("OSHA", False)])
def test_capitals_that_are_kept_but_may_spell_a_word_get_a_warning(int8_starter_bundle, word, is_doubtful):
    [result] = Translator(int8_starter_bundle).translate_batch([text := f"Ella habla de {word} con su madre."])
    assert word in result.text
    assert [text[each.start : each.end] for each in result.warnings if each.start] == [word] * is_doubtful
