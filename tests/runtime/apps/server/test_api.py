"""The routes, as clients use them."""

import json
from concurrent.futures import ThreadPoolExecutor
from urllib.error import HTTPError
from urllib.parse import urlencode

import pytest
import requests
from deep_translator import LibreTranslator
from deep_translator.exceptions import AuthorizationException
from libretranslatepy import LibreTranslateAPI

from tests.runtime.apps.server.process import PAIR, Server
from tests.tiny_models import PAIRS, relabelled

TEXT = "¿Dónde está el baño? Tengo 3 + 4 perros & 100%.\n\nHola 東京"
ENGLISH, FRENCH = "Where is the  nearest station?\n", "Je voudrais réserver une chambre pour deux personnes."
PORTUGUESE = "Não sei onde fica a estação, você pode me ajudar?"


@pytest.fixture(scope="module")
def guarded(starter_bundle, tmp_path_factory):
    folder = tmp_path_factory.mktemp("guarded")
    others = relabelled(folder, "pt_BR", "en"), relabelled(folder, "es", "zh-Hans")
    arguments = starter_bundle, *others, "--allow-origin", "https://kiosk.example"
    with Server(*arguments, folder=folder, environment={"EDGENMT_API_KEY": "contraseña"}) as running:
        yield running


def test_libretranslatepy_works_unchanged(server, starter):
    client = LibreTranslateAPI(server.url)
    assert client.translate(TEXT, "es", "en") == starter.translate(TEXT)
    assert client.languages() == [
        {"code": "en", "name": "English", "targets": []},
        {"code": "es", "name": "Spanish", "targets": ["en"]},
    ]
    assert client.translate(TEXT, "auto", "en") == starter.translate(TEXT)
    assert [client.detect(text)[0]["language"] for text in (TEXT, ENGLISH, FRENCH)] == ["es", "en", "fr"]


def test_deep_translator_works_unchanged(server, starter):
    client = LibreTranslator("auto", "en", api_key="it insists on one", custom_url=f"{server.url}/")
    assert client.translate_batch([TEXT, "Gracias."]) == [starter.translate(TEXT), starter.translate("Gracias.")]


def test_both_clients_need_the_key(guarded, starter):
    expected = starter.translate(TEXT)
    assert LibreTranslateAPI(guarded.url, "contraseña").translate(TEXT, "es", "en") == expected
    assert LibreTranslator("es", "en", "contraseña", custom_url=f"{guarded.url}/").translate(TEXT) == expected
    with pytest.raises(HTTPError, match="403"):
        LibreTranslateAPI(guarded.url).translate(TEXT, "es", "en")
    with pytest.raises(AuthorizationException):
        LibreTranslator("es", "en", "wrong", custom_url=f"{guarded.url}/").translate(TEXT)
    assert [guarded.translate("Hola", api_key=key).status for key in (["contraseña"], 5, "\ud800")] == [403] * 3
    assert guarded.request("POST", "/page/translate", urlencode({"q": "Hola", **PAIR})).status == 403
    assert LibreTranslateAPI(guarded.url, "contraseña").detect(PORTUGUESE)[0]["language"] == "pt_BR"
    with pytest.raises(HTTPError, match="403"):
        LibreTranslateAPI(guarded.url).detect(TEXT)
    assert guarded.request("GET", "/health").json == {"status": "ok"}


@pytest.mark.parametrize("q", [TEXT, [TEXT, "", "Gracias."], ""])
@pytest.mark.parametrize("way", ["json", "data", "params", "files", "unlabelled json"])
def test_every_way_of_sending_gives_a_reply_shaped_like_q(server, starter, way, q):
    fields = {"q": q, **PAIR}
    if way == "files":
        fields = [(name, (None, value)) for name, value in PAIR.items()]
        fields += [("q", (None, text)) for text in (q if isinstance(q, list) else [q])]
    arguments = {"data": json.dumps(fields)} if way == "unlabelled json" else {way: fields}
    reply = requests.post(f"{server.url}/translate", **arguments, timeout=60).json()
    assert reply["translatedText"] == (list(map(starter.translate, q)) if isinstance(q, list) else starter.translate(q))


def test_a_list_stays_one_whatever_its_length(server, starter):
    assert server.translate([]).json["translatedText"] == []
    reply = server.request("POST", "/translate?source=es&target=en", urlencode({"q[]": "Gracias."}))
    assert reply.json["translatedText"] == [starter.translate("Gracias.")]


def test_alternatives_cover_the_whole_text(server):
    reply = server.translate(["Tengo hambre.\n<b>Gracias</b>, amigo.", "42"], alternatives=7).json
    [found, none] = reply["alternatives"]
    assert none == []
    assert 5 < len(found) == len({*found, reply["translatedText"][0]}) - 1 <= 7
    assert all(text.count("\n") == text.count("<b>") == 1 for text in found)
    assert "alternatives" not in server.translate("Hola", alternatives=0).json


def test_html_is_the_python_interfaces(server, starter):
    page = '<p title="Hola">Tengo\nun <b>perro</b>.</p><p translate="no">Tengo hambre.</p> <¿Qué quieres?'
    assert server.translate(page, format="html").json["translatedText"] == starter.translate(page, format="html")
    others = server.translate(page, format="html", alternatives=2).json["alternatives"]
    assert {text.count("&lt;") for text in others} == {1}


def test_confidence_and_warnings_come_along(server, starter):
    [expected] = starter.translate_batch(["Cuesta 1.250 euros."])
    reply = server.translate("Cuesta 1.250 euros.", source="auto").json
    assert reply["confidence"] == pytest.approx(expected.confidence, abs=1e-3)
    assert [warning["code"] for warning in reply["warnings"]] == ["ambiguous_number"]
    assert reply["detectedLanguage"]["language"] == "es"


def test_an_unknown_word_comes_with_its_offsets(two_way):
    text = "😀 Un perro quiere chorizo."
    [warning] = two_way.translate(text).json["warnings"]
    assert (warning["code"], text[warning["start"] : warning["end"]]) == ("unknown_word", "chorizo")


def test_discourses_calls_detect_list_and_translate(server, starter):
    def post(path, **fields):
        return server.request("POST", path, urlencode({**fields, "api_key": ""})).json

    source = post("/detect", q=TEXT)[0]["language"]
    assert {source, "en"} <= {language["code"] for language in server.request("GET", "/languages").json}
    cooked = f"<p>{TEXT}</p>"
    assert post("/translate", q=cooked, source=source, target="en")["translatedText"] == starter.translate(cooked)


def test_mastodons_list_of_html_is_detected_by_its_prose(server, starter):
    link = '<a href="https://social.example/tags/weather" class="mention hashtag" rel="nofollow noopener">'
    script = f"<script>/* {ENGLISH * 9} */</script>"
    texts = [f"<p>Hoy hace mucho frío en la ciudad. {link}#tiempo</a></p>{script}", "", "No"]
    reply = server.translate(texts, source="auto", format="html", api_key=None).json
    assert reply["translatedText"] == [starter.translate(text, format="html") for text in texts]
    assert [each["language"] for each in reply["detectedLanguage"]] == ["es"] * 3


def test_settings_tell_a_client_of_the_key_and_a_length_that_always_fits(server, guarded):
    settings = server.request("GET", "/frontend/settings").json
    assert settings["language"] == {
        "source": {"code": "es", "name": "Spanish"},
        "target": {"code": "en", "name": "English"},
    }
    assert (settings["keyRequired"], settings["apiKeys"], settings["suggestions"]) == (False, False, False)
    assert server.translate("😀" * settings["charLimit"]).status == 200
    locked = guarded.request("GET", "/frontend/settings").json
    assert (locked["keyRequired"], locked["apiKeys"]) == (True, True)


def test_errors_have_the_words_that_clients_look_for(server, guarded):
    assert guarded.translate("Hola", api_key="wrong").json == {"error": "Invalid API key"}
    assert "is not supported" in server.translate("Hola", target="fr").json["error"]
    assert "exceeds text limit" in server.translate("Hola " * 50_000).json["error"]


@pytest.mark.parametrize("source", ["auto", "en", "en-GB"])
def test_text_that_is_already_in_the_target_comes_back_as_it_is(server, source):
    reply = server.translate(ENGLISH, source=source, alternatives=2).json
    assert (reply["translatedText"], reply["alternatives"], reply["warnings"]) == (ENGLISH, [], [])
    assert server.translate(f"{ENGLISH}\ud83d", source=source).status == 400


def test_auto_chooses_among_models_for_each_text_of_a_list(guarded):
    texts = [TEXT, PORTUGUESE, ENGLISH, FRENCH, PAIRS[0].source]
    reply = guarded.translate(texts, source="auto", api_key="contraseña").json
    assert [each["language"] for each in reply["detectedLanguage"]] == ["es", "pt_BR", "en", "fr", "es"]
    named = [(TEXT, "es"), (PORTUGUESE, "pt"), (PAIRS[0].source, "es")]
    first, second, last = (
        guarded.translate(text, source=source, api_key="contraseña").json["translatedText"] for text, source in named
    )
    assert reply["translatedText"] == [first, second, ENGLISH, FRENCH, last]
    assert [warning["code"] for warning in reply["warnings"][3]] == ["wrong_language"]
    assert reply["confidence"][3] == 0


def test_one_text_in_another_script_does_not_refuse_its_list(server):
    russian = "Сегодня очень хорошая погода, и мы идём гулять в парк"
    reply = server.translate([TEXT, ENGLISH, russian], source="auto").json
    assert reply["translatedText"] == [server.translate(TEXT).json["translatedText"], ENGLISH, russian]


@pytest.mark.parametrize("q", [FRENCH, [FRENCH, "", "Oui"], FRENCH * 100])
def test_auto_refuses_a_language_that_no_model_has(server, q):
    reply = server.translate(q, source="auto")
    assert reply.status == 400
    assert "'fr' to 'en' is not supported, and the text seems to be in French" in reply.json["error"]


@pytest.mark.parametrize("q", ["", "42", "😀", []])
def test_a_text_without_letters_has_no_language_and_is_no_error(server, q):
    assert server.request("POST", "/detect", json.dumps({"q": q})).json == [{"confidence": 0, "language": "es"}]
    assert [server.translate(q, source="auto", target=to).json["translatedText"] for to in ("en", "es")] == [q, q]


def test_a_word_that_could_be_either_language_is_translated(two_way):
    calls = ("Hola", "en"), ("Hello", "es"), ("No", "en"), ("No", "es")
    replies = [two_way.translate(word, source="auto", target=target).json for word, target in calls]
    assert [reply["detectedLanguage"]["language"] for reply in replies] == ["es", "en", "es", "en"]


@pytest.mark.parametrize(
    ("source", "target", "outcome"),
    [
        ("pt", "en", "translated"),
        ("PT-br", "en-US", "translated"),
        ("auto", "zh", "translated"),
        ("auto", "auto", "no model translates"),
        ("fr", "fr", "no model translates"),
        ("es", "zh-Hant", "no model translates"),
        ("pt-PT", "en", "no model translates"),
        ("es", "auto", "no model translates"),
        ("en", "es", "this server has es to en, pt_BR to en, es to zh-Hans"),
    ],
)
def test_languages_choose_the_model(guarded, source, target, outcome):
    reply = guarded.translate(PAIRS[0].source, source=source, target=target, api_key="contraseña")
    if outcome == "translated":
        assert reply.json["translatedText"] == PAIRS[0].target
    else:
        assert reply.status == 400
        assert outcome in reply.json["error"]


def test_a_pair_that_no_bundle_has_goes_through_a_pivot(pivoting, two_way):
    targets = [
        {row["code"]: row["targets"] for row in each.request("GET", "/languages").json} for each in (pivoting, two_way)
    ]
    assert targets == [{"de": [], "en": ["de"], "es": ["de", "en"]}, {"en": ["es"], "es": ["en"]}]
    text = "Mi amigo quiere una casa roja. El niño ve 12 zanahorias."
    pivot = pivoting.translate(text).json
    expected = pivoting.translate(pivot["translatedText"], source="en", target="de").json
    for source in ("es", "auto"):
        reply = pivoting.translate(text, source=source, target="de", alternatives=0).json
        assert reply["translatedText"] == expected["translatedText"] != pivot["translatedText"]
        assert pivot["warnings"][-1] in reply["warnings"]
    assert len(pivoting.translate(text, target="de", alternatives=2).json["alternatives"]) == 2
    assert pivoting.translate(text, source="de", target="es").status == 400


def test_only_its_own_page_and_allowed_sites_may_call(server, guarded):
    assert server.translate("Hola", {"Origin": server.url}).status == 200
    rebound = {"Origin": f"http://other.example:{server.port}", "Host": f"other.example:{server.port}"}
    for headers in ({"Origin": "https://kiosk.example"}, {"Origin": "null"}, {"Origin": "http://127.0.0.1:1"}, rebound):
        reply = server.translate("Hola", headers)
        assert (reply.status, reply.headers["Access-Control-Allow-Origin"]) == (403, None)
    for origin, status in (("https://kiosk.example", 200), ("https://other.example", 403)):
        reply = guarded.translate("Hola", {"Origin": origin}, api_key="contraseña")
        asked = {"Origin": origin, "Access-Control-Request-Method": "POST"}
        preflight = guarded.request("OPTIONS", "/translate", headers=asked)
        assert reply.status == status
        allowed = origin if status == 200 else None
        assert [each.headers["Access-Control-Allow-Origin"] for each in (reply, preflight)] == [allowed] * 2


def test_concurrent_clients_each_get_their_own_answer(server, starter):
    calls = [(f"{pair.source} Pieza XK-{n}.", "html" if n % 3 else "text") for n, pair in enumerate(PAIRS)]
    with ThreadPoolExecutor(32) as pool:
        replies = list(pool.map(lambda call: server.translate(call[0], format=call[1]).json, calls))
    assert [reply["translatedText"] for reply in replies] == [starter.translate(text) for text, _ in calls]
