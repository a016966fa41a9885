"""Two models in a chain: the starters, from Spanish through English and back."""

import pickle

import pytest

from edgenmt.runtime import InputError, Translator
from tests.tiny_models import TINY_BUNDLE, relabelled

TEXTS = ["Tengo 3 perros. Escribe a ana@example.com, por favor.\n\nGracias.", "", "12", "¿Dónde está la estación?"]


@pytest.fixture(scope="module")
def bundles(models):
    return [models / "int8-starter", models / "int8-reverse-starter"]


@pytest.fixture(scope="module")
def chain(bundles):
    with Translator(bundles, backend="cpu") as translator:
        yield translator


def test_a_chain_gives_what_its_models_give_in_turn(chain, bundles):
    with Translator(bundles[0]) as first, Translator(bundles[1]) as second:
        expected = [second.translate(first.translate(text)) for text in TEXTS]
    assert [result.text for result in chain.translate_batch(TEXTS)] == expected
    assert pickle.loads(pickle.dumps(chain)).translate(TEXTS[0]) == expected[0]
    assert (chain.source_language, chain.target_language, chain.backend) == ("es", "es", "cpu")


def test_segments_describe_the_source_and_the_final_translation(chain):
    [result] = chain.translate_batch(TEXTS[:1], num_hypotheses=2)
    sources = [TEXTS[0][segment.start : segment.end] for segment in result.segments]
    assert sources == ["Tengo 3 perros.", "Escribe a ana@example.com, por favor.", "Gracias."]
    assert [segment.hypotheses[0].text in result.text for segment in result.segments] == [True] * 3
    assert [len(segment.hypotheses) for segment in result.segments] == [2] * 3
    assert result.confidence == min(segment.confidence for segment in result.segments)


def test_spans_terms_and_tags_survive_both_models(chain):
    page = '<p>Zoraida Quintanilla pagó 4.711 por <a href="/x?a=1&amp;b=2">la mesa</a> en https://a.example.</p>'
    result = chain.translate(page, format="html", glossary={"mesa": "red table"})
    for kept in ("Zoraida Quintanilla", "4.711", '<a href="/x?a=1&amp;b=2">', "</a>", "red table", "https://a.example"):
        assert result.count(kept) == 1, result


@pytest.mark.parametrize("term", ["3D printer", "«red door»"])
def test_a_term_need_not_start_with_a_letter(chain, term):
    assert term in chain.translate("La mesa está aquí.", glossary={"mesa": term})


def test_the_warnings_of_both_models_are_kept(chain):
    text = "Gracias.\nQuiero comprar un zurriburri para mi hermano mayor."
    [result] = chain.translate_batch([text], max_decoding_length=1)
    [unknown] = [each for each in result.warnings if each.code == "unknown_word" and each.start is not None]
    assert (text[unknown.start : unknown.end], unknown.segment) == ("zurriburri", 1)
    truncated = [each.message.startswith("in the pivot") for each in result.warnings if each.code == "truncated"]
    assert set(truncated) == {False, True}


def test_prefixes_and_scores_are_in_the_final_language(chain):
    assert chain.translate("Tengo hambre.", target_prefix="Yo ").startswith("Yo ")
    right, wrong = chain.score_batch(["Tengo hambre."] * 2, ["Tengo hambre.", "I am hungry."])
    assert right.score > wrong.score


def test_bundles_that_do_not_chain_are_refused(chain, tmp_path):
    with pytest.raises(InputError, match=r"translates into en, but .* from es"):
        Translator([TINY_BUNDLE, TINY_BUNDLE])
    with pytest.raises(InputError, match="3 bundles were given"):
        Translator([TINY_BUNDLE] * 3)
    with pytest.raises(InputError, match="no attention"):
        chain.translate("Hola", return_attention=True)
    with Translator([TINY_BUNDLE, relabelled(tmp_path, "en_US", "de")]) as translator:
        assert translator.target_language == "de"
