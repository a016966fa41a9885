"""Detecting languages, on short texts and with the languages that servers have."""

import pytest

from edgenmt.runtime.apps.server.detection import LanguageDetector
from tests.tiny_models import ROOT

SPANISH, ENGLISH = "¿Dónde está la estación de trenes más cercana? ", "Where is the nearest train station, please? "
TIGRINYA = "ሰላም፣ ሎሚ ከመይ ኣለኻ?"


def detect(text, sources=("es",), others=("en",), markers=None):
    return LanguageDetector(sources, others, markers or {}).rank([text])[0].language


def test_signs_of_one_to_three_words_are_taken_for_the_source():
    rows = (ROOT / "benchmarks" / "cases" / "labels.tsv").read_text(encoding="utf-8").splitlines()[1:]
    for column, (source, target) in enumerate([("es", "en"), ("en", "es")]):
        found = [detect(row.split("\t")[column].split("|")[0], [source], [target]) for row in rows]
        assert found.count(source) >= 0.95 * len(rows) > 90


@pytest.mark.parametrize(
    ("text", "language"),
    [
        ("Je ne sais pas où se trouve la gare la plus proche.", "fr"),
        ("Não sei onde fica a estação, você pode me ajudar?", "pt"),
        ("Ich weiß nicht, wo der Bahnhof ist.", "de"),
        ("我不知道火车站在哪里。", "zh"),
    ],
)
def test_a_sentence_in_another_language_is_not_passed_off_as_a_served_one(text, language):
    assert detect(text) == language


def test_a_models_typical_words_settle_a_word_that_has_no_telling_letters():
    assert [detect("No"), detect("No", markers={"en": {"no"}})] == ["es", "en"]


def test_tags_addresses_and_a_foreign_preamble_do_not_decide():
    assert (
        detect('<span class="the weather of the day">Hace frío</span> https://example.org/what-is-the-weather') == "es"
    )
    assert detect(ENGLISH * 60 + SPANISH * 600) == "es"


def test_a_language_is_named_as_the_server_names_it():
    assert detect(SPANISH, ["spa_MX"]) == "spa_MX"
    assert detect(SPANISH, ["es-MX", "es-ES"]) == "es"
    assert detect("Jeg vet ikke hvor den nærmeste togstasjonen er.", ["nb"]) == "nb"


def test_a_source_that_the_library_lacks_takes_the_texts_that_fit_no_other_language():
    assert [detect(text, ["und"]) for text in (SPANISH, ENGLISH)] == ["und", "en"]
    assert [detect(text, ["es", "ti"]) for text in (SPANISH, TIGRINYA)] == ["es", "ti"]
