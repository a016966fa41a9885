import pytest

from edgenmt.runtime import InputError, Translator
from edgenmt.runtime.io.glossary_file import read_glossary

TERMS = {"válvula": "valve", "válvula de alivio": "relief valve", "Banco Rojo": "", "Rosa": "Rosa", "tipo 2": "type II"}


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("La válvula está rota.", "The valve is broken."),
        ("La va\u0301lvula\u00a0de  alivio está rota.", "The relief valve is broken."),
        ("LA VÁLVULA ESTÁ ROTA.", "THE VALVE IS BROKEN."),
        ("Válvula de alivio: 3", "Relief valve: 3"),
        ("Rosa trabaja en Banco Rojo.", "Rosa works in Banco Rojo."),
        ("Tengo una rosa.", "I have a rose."),
        ("tipo 2, 25", "type II, 25"),
        ("http://a.es/válvula\t<a title='válvula'>", "http://a.es/válvula\t<a title='válvula'>"),
    ],
)
def test_terms_are_forced_and_names_kept(int8_starter_bundle, source, expected):
    assert Translator(int8_starter_bundle, glossary=TERMS).translate(source) == expected


def test_a_term_matches_only_whole_words_and_whole_spans(int8_starter_bundle):
    translator = Translator(int8_starter_bundle, glossary={"sal": "NaCl", "XK": "no", "tipo 2": "no", "a b": "no"})
    texts = ["Tom salió.", "Tengo XK-44.", "Es del tipo 2,5.", "a\nb"]
    assert translator.translate_batch(texts) == Translator(int8_starter_bundle).translate_batch(texts)


@pytest.mark.parametrize("glossary", [{"": "a"}, {"a": None}, {"a": "b\nc"}, {"a " * 99: "b"}, ["a"]])
def test_a_mapping_that_cannot_be_used_is_refused(int8_starter_bundle, glossary):
    with pytest.raises(InputError, match="glossary"):
        Translator(int8_starter_bundle, glossary=glossary)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize(
    "content",
    [
        "válvula\tvalve\nsí, señor\tyes, sir\nAna\t\n",
        '# terms\r\n\r\nválvula , valve\r\n"sí, señor","yes, sir"\r\nAna,\r\n,\r\n',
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
