"""Glossary files, as people and spreadsheets write them."""

import gzip

import pytest

from edgenmt.runtime import InputError, Translator
from edgenmt.runtime.io.glossary_file import read_glossary


def read(folder, content, languages=("es", "en"), encoding=None):
    (folder / "terms").write_bytes(content if isinstance(content, bytes) else content.encode())
    return read_glossary(folder / "terms", languages, encoding)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize(
    "content",
    [
        "válvula\tvalve\nsí, señor\tyes, sir\nAna\t\n",
        '# terms\r\n\r\nválvula , valve\r\n"sí, señor","yes, sir"\r\nAna,\r\n,\r\n',
        "```tsv\nválvula\tvalve\nsí, señor\tyes, sir\nAna\t\n```\n",
        "sep=;\nválvula;valve;\nsí, señor;yes, sir;\nAna;;\nválvula;valve",
        "Our terms\n\nSource;Target\nválvula;valve\nsí, señor;yes, sir\nAna;",
        'English,Spanish\n"valve" ,"válvula" \n"yes, sir","sí, señor"\n,Ana',
        "note\ten-US\tes\nmetal\tvalve\tválvula\n\tyes, sir\tsí, señor\n\t\tAna",
    ],
)
def test_every_way_of_writing_the_file_gives_the_same_terms(tmp_path, content, encoding):
    (tmp_path / "terms").write_bytes(content.encode(encoding))
    assert read_glossary(tmp_path / "terms", ("es", "en")) == {"válvula": "valve", "sí, señor": "yes, sir", "Ana": ""}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("a b\nc d", "no line with two columns"),
        ("source,target\n", "no terms"),
        ("a\tb\nc\nd\te", "line 2, lacks a column"),
        ("a,b\nc,d,e", "line 2, has more than two columns"),
        ("a\tb\nc\td\na\te", "on lines 1 and 3"),
    ],
)
def test_a_file_that_cannot_be_used_is_refused_with_its_line(tmp_path, content, message):
    (tmp_path / "terms").write_text(content)
    with pytest.raises(InputError, match=message):
        read_glossary(tmp_path / "terms", ("es", "en"))


@pytest.mark.parametrize("separator", "\t,;")
@pytest.mark.parametrize(
    "header",
    [
        ("Catalan", "English"),
        ("Català", "Anglès"),
        ("Catalan (Spain)", "English (US)"),
        ("Catalan - Spain", "English - US"),
        ("Catalan [ca]", "English [en]"),
        ("cat", "eng"),
        ("ca_ES", "EN-gb"),
        ("Translation", "Term"),
        ("Target term", "English"),
    ],
)
def test_the_header_says_which_column_holds_the_terms(tmp_path, header, separator):
    rows = [header, ("vàlvula", "valve"), ("bomba", "pump")]
    for order in (1, -1):
        content = "\n".join(separator.join(row[::order]) for row in rows)
        assert read(tmp_path, content, ("en", "ca")) == {"valve": "vàlvula", "pump": "bomba"}


@pytest.mark.parametrize("header", ["English (US)\tSpanish (Spain)", "eng\tspa"])
@pytest.mark.parametrize("languages", [("es", "en"), ("spa", "eng"), ("es-MX", "en"), ("es", "und")])
def test_any_code_of_the_model_matches_any_name_in_the_header(tmp_path, header, languages):
    assert read(tmp_path, f"{header}\nvalve\tválvula", languages) == {"válvula": "valve"}


@pytest.mark.parametrize(
    "content",
    [
        "id,source,en\n1,válvula,valve",
        "No,Spanish,translation\n1,válvula,valve",
        "term,French,English\nválvula,vanne,valve",
        "source,target,fr,de\nválvula,valve,vanne,Ventil",
        "en-GB,es-ES\nvalve,válvula",
    ],
)
def test_a_header_may_mix_sides_with_languages_and_their_variants(tmp_path, content):
    assert read(tmp_path, content, ("es-MX", "en-US")) == {"válvula": "valve"}


@pytest.mark.parametrize(
    "first", ["Inglés,Castellano", "Término en inglés,Término en español", "inglés llano,plain English"]
)
def test_a_first_row_that_seems_to_reverse_the_languages_gets_a_warning(tmp_path, first, caplog):
    read(tmp_path, f"{first}\nvalve,válvula")
    assert ("the other way round" in caplog.text) == (first != "inglés llano,plain English")


def test_names_of_languages_far_down_are_terms(tmp_path):
    terms = {"uno": "one", "dos": "two", "tres": "three", "cuatro": "four", "español": "English"}
    assert read(tmp_path, "\n".join(map("\t".join, terms.items()))) == terms


def test_a_glossary_for_other_languages_is_refused(tmp_path):
    with pytest.raises(InputError, match="line 1, has 'German', 'English', but the model translates es to en"):
        read(tmp_path, "German,English\nVentil,valve")


@pytest.mark.parametrize(
    "first",
    [
        ("mi", "my"),
        ("es", "is"),
        ("español", "Spanish"),
        ("origen", "source"),
        ("no", "no"),
        ("sí", "yes"),
        ("mi texto", "my text"),
    ],
)
def test_terms_that_look_like_a_header_stay_terms(tmp_path, first):
    assert read(tmp_path, "\t".join(first) + "\nbomba\tpump") == dict([first, ("bomba", "pump")])


@pytest.mark.parametrize("separator", "\t,;|")
@pytest.mark.parametrize(
    "terms",
    [
        {'"Modo seguro': "Safe mode", "válvula": "valve", 'tubo de 12"': "12-inch pipe"},
        {"Modo seguro": '"Safe mode', "válvula": "valve", "tubo": 'pipe of 12"'},
        {'"Modo seguro': "Safe mode", "válvula": "valve"},
        {'"Modo" seguro': '"Safe" mode', 'tubo de 12"': '12" pipe'},
    ],
)
def test_a_stray_quote_loses_no_term(tmp_path, terms, separator):
    assert read(tmp_path, "\n".join(map(separator.join, terms.items()))) == terms


def test_a_quote_that_closes_on_the_same_line_does_not_hide_its_tab(tmp_path):
    assert read(tmp_path, '"Tubo\tPipe of 12"\nbomba\tpump') == {'"Tubo': 'Pipe of 12"', "bomba": "pump"}


def test_a_quoted_cell_may_hold_a_line_break(tmp_path):
    assert read(tmp_path, '"sí, mi\nseñor","yes, sir"') == {"sí, mi señor": "yes, sir"}
    assert read(tmp_path, '"válvula\nde alivio","relief\nvalve"\nbomba,pump') == {
        "válvula de alivio": "relief valve",
        "bomba": "pump",
    }


@pytest.mark.parametrize(("encoding", "given"), [("cp1251", None), ("koi8-r", None), ("cp866", "cp866")])
def test_a_glossary_may_be_in_another_script_and_compressed(tmp_path, encoding, given):
    content = "клапан\tvalve\nнасос\tpump\n".encode(encoding)
    for saved in (content, gzip.compress(content)):
        assert read(tmp_path, saved, ("ru", "en"), given) == {"клапан": "valve", "насос": "pump"}


def test_the_translator_takes_the_encoding_of_its_glossary(int8_starter_bundle, tmp_path):
    (tmp_path / "terms").write_text("válvula\tstopcock\n", "cp850")
    translator = Translator(int8_starter_bundle, glossary=tmp_path / "terms", encoding="cp850")
    assert translator.translate("La válvula está rota.") == "The stopcock is broken."
