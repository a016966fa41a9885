import pytest

from edgenmt.runtime import InputError, Translator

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
