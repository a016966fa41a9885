"""The page, in headless Chromium."""

import os
import shutil
import signal

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.conftest import skip_outside_ci
from tests.runtime.apps.server.process import WARNING_BUNDLE, Server

OFFLINE = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]
MARKUP = 'Tengo <img src=x onerror="document.title=1"> sal. </text><script>document.title=2</script> Hola &amp; ]]>'
SENTENCE, TRANSLATION = "El niño ve el libro.", "The boy sees the book."
expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def browser():
    if not (path := os.environ.get("EDGENMT_TEST_CHROMIUM") or shutil.which("chromium")):
        skip_outside_ci("chromium is not on the PATH; install it, or set EDGENMT_TEST_CHROMIUM")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=OFFLINE)


@pytest.fixture
def page(browser):
    with browser.new_context(viewport={"width": 360, "height": 700}) as context:
        yield context.new_page()


def open_page(page, server, text=SENTENCE):
    page.goto(server.url)
    page.get_by_label("Text").fill(text)


def expect_translation(page, text=TRANSLATION):
    expect(page.get_by_role("region", name="Translation")).to_have_text(text)
    expect(page.get_by_role("button", name="Copy")).to_be_enabled()


def expect_after_waiting(page, locator, text):
    """Move the page's clock on until an element has a text, so that the page's own delays cost no time."""
    for _ in range(300):
        if text in locator.text_content():
            return
        page.clock.run_for(1000)
        page.wait_for_timeout(30)
    expect(locator).to_contain_text(text)


def test_typing_shows_the_translation_its_confidence_and_its_map_with_nothing_from_elsewhere(page, two_way):
    asked, errors = [], []
    page.on("request", lambda request: asked.append(request.url))
    page.on("console", lambda message: message.type == "error" and errors.append(message.text))
    page.on("pageerror", errors.append)
    page.goto(two_way.url)
    expect(page.get_by_label("Model", exact=True).locator(":checked")).to_have_text("Spanish to English")
    expect(page.get_by_label("Text")).to_be_focused()
    page.keyboard.type(SENTENCE)
    expect(page.locator("#maps svg")).to_contain_text(SENTENCE)
    expect_translation(page)
    expect(page.locator("#percent")).to_have_text(f"{two_way.translate(SENTENCE).json['confidence']:.0%}")
    expect(page.locator("#percent")).to_be_visible()
    assert page.locator("mark").count() == 0
    for role, name in (("button", "Copy"), ("region", "Translation"), ("region", "Attention")):
        page.keyboard.press("Tab")
        expect(page.get_by_role(role, name=name)).to_be_focused()
    assert errors == []
    assert {url.startswith(two_way.url) for url in asked} == {True}


def test_typed_markup_stays_text_and_a_long_sentence_fits_a_phone(page, server, starter):
    text = f"{MARKUP}\n{'Tengo un perro y un gato y ' * 6}{'x' * 200}"
    page.goto(server.url)
    page.get_by_label("Text").fill(text)
    expect(page.locator("#maps svg")).to_contain_text("<img src=x")
    assert page.locator("#translation").text_content() == starter.translate(text)
    assert page.locator("main img, main script").count() == 0
    assert page.title() == "edgenmt"
    expect(page.get_by_role("button", name="Swap")).to_be_hidden()
    # The marks lie behind the right words only if the textarea shows all its text, and never scrolls by itself.
    assert page.get_by_label("Text").evaluate("field => field.scrollHeight - field.clientHeight") <= 1
    assert page.evaluate("document.documentElement.scrollWidth") <= 360


@pytest.mark.parametrize("is_secure", [True, False], ids=["clipboard API", "plain HTTP"])
def test_the_result_is_copied_by_keyboard(page, two_way, is_secure):
    if not is_secure:
        page.add_init_script("delete Navigator.prototype.clipboard")
    text = f"Un perro quiere chorizo.\n\n{SENTENCE}"
    translation = two_way.translate(text).json["translatedText"]
    open_page(page, two_way, text)
    expect_translation(page, translation)
    for key in ("Tab", "Enter"):
        page.keyboard.press(key)
    expect(page.get_by_role("status")).to_have_text("Copied")
    for key in ("Tab", "Control+a"):
        page.keyboard.press(key)
    assert page.evaluate("getSelection().toString()") == translation
    page.get_by_label("Text").fill("")
    page.keyboard.press("Control+v")
    expect(page.get_by_label("Text")).to_have_value(translation)


def test_a_doubtful_sentence_and_its_word_are_marked_with_the_reason(page, two_way):
    doubtful, foreign = "Un perro quiere chorizo.", "The woman has bread."
    open_page(page, two_way, f"😀 {SENTENCE} {doubtful} {SENTENCE}\n{foreign}")
    translated = two_way.translate(doubtful).json
    assert translated["confidence"] > 0.8  # so only the warning can tell it from a right translation
    expect(page.locator("#translation mark")).to_have_text([translated["translatedText"], foreign])
    assert page.locator("#source-marks > mark").all_text_contents() == [doubtful, foreign]
    assert page.locator("#source-marks mark.word").all_text_contents() == ["chorizo"]
    assert page.locator("#doubts q").all_text_contents() == [doubtful, foreign]
    assert page.locator("#doubts p").all_text_contents() == [
        "The model does not know “chorizo”.",
        "This does not seem to be Spanish. Check the direction.",
    ]
    expect(page.locator("#confidence")).to_be_hidden()


def test_low_confidence_and_any_other_warning_are_explained_too(page, two_way):
    def add_doubts(route):
        reply = route.fetch().json()
        first, _, third, fourth = reply["sentences"]
        first["confidence"] = 0.31
        third["warnings"] = [{"code": "omission", "message": "", "start": None, "end": None}]
        fourth["warnings"] = [{"code": "from_a_later_release", "message": "<i>its words</i>", "start": None}]
        route.fulfill(json=reply)

    page.route("**/page/translate", add_doubts)
    open_page(page, two_way, f"{SENTENCE} " * 4)
    expect(page.locator("#doubts p")).to_contain_text(["confidence is 31%", "seem to be missing", "<i>its words</i>"])
    assert page.locator("#translation mark").all_text_contents() == [TRANSLATION] * 3


def test_swapping_translates_the_translation_and_swapping_back_returns_the_text(page, two_way):
    typed = "El niño  ve el libro."
    open_page(page, two_way, typed)
    expect_translation(page)
    page.get_by_role("button", name="Swap").click()
    expect(page.locator("#model :checked")).to_have_text("English to Spanish")
    expect(page.get_by_label("Text")).to_have_value(TRANSLATION)
    expect_translation(page, two_way.translate(TRANSLATION, source="en", target="es").json["translatedText"])
    page.get_by_role("button", name="Swap").click()
    expect(page.get_by_label("Text")).to_have_value(typed)
    expect_translation(page)


def test_a_reload_keeps_the_text_and_the_model(page, two_way):
    open_page(page, two_way)
    page.locator("#model").select_option(label="English to Spanish")
    page.reload()
    expect(page.locator("#model :checked")).to_have_text("English to Spanish")
    expect(page.get_by_label("Text")).to_have_value(SENTENCE)
    expect(page.get_by_role("button", name="Copy")).to_be_enabled()


def test_it_asks_for_the_key_beside_its_field_and_recovers_from_a_restart(page, tmp_path):
    key = page.get_by_label("API key")
    with Server(WARNING_BUNDLE, "--api-key", "sesame", folder=tmp_path) as server:
        open_page(page, server)
        expect(key).to_have_accessible_description("This server needs a key. Ask the person who runs it.")
        key.fill("barley")
        expect(page.locator("#key-row")).to_contain_text("That key is not right.")
        key.fill("sesame")
        expect_translation(page)
        expect(page.locator("#key-problem")).to_be_empty()
    page.get_by_label("Text").fill("Mi amigo ve agua.")
    expect(page.locator("#problem")).to_contain_text("does not answer")
    expect(page.locator("#translation")).to_be_empty()
    with Server(WARNING_BUNDLE, folder=tmp_path, port=server.port):
        expect_translation(page, "My friend sees water.")
        expect(page.locator("#problem")).to_be_empty()
        expect(key).to_be_hidden()


def test_a_server_that_hangs_gets_a_busy_sign_and_then_a_message(page, two_way):
    page.clock.install()
    open_page(page, two_way)
    expect_translation(page)
    two_way.process.send_signal(signal.SIGSTOP)
    try:
        page.get_by_label("Text").fill("Mi amigo ve agua.")
        expect(page.locator("#confidence")).to_be_hidden()
        expect(page.locator("#translation")).to_have_attribute("aria-busy", "true")
        expect(page.get_by_role("button", name="Copy")).to_be_disabled()
        expect(page.get_by_role("status")).to_have_text("Translating…")
        expect_after_waiting(page, page.locator("#problem"), "does not answer")
        expect(page.locator("#translation")).to_be_empty()
    finally:
        two_way.process.send_signal(signal.SIGCONT)
    expect_after_waiting(page, page.locator("#translation"), "My friend sees water.")


def test_a_slow_translation_is_waited_for_while_the_server_lives(page, two_way):
    held = []
    page.clock.install()
    page.route("**/page/translate", lambda route: held.append(route))
    with page.expect_request("**/page/translate"):
        open_page(page, two_way)
    with page.expect_response("**/health"):
        page.clock.run_for(8100)
    expect(page.locator("#problem")).to_contain_text("Still waiting")
    [request] = held
    request.continue_()
    expect_translation(page)
    expect(page.locator("#problem")).to_be_empty()


@pytest.mark.parametrize(
    ("path", "status", "words"),
    [
        ("languages", 502, "cannot be reached"),
        ("page/translate", 502, "cannot be reached"),
        ("languages", 200, "other"),
    ],
)
def test_a_proxys_error_page_is_put_in_words_and_tried_again(page, two_way, path, status, words):
    page.clock.install()
    page.route(f"**/{path}", lambda route: route.fulfill(status=status, content_type="text/html", body="<h1>Oops"))
    open_page(page, two_way)
    expect(page.locator("#problem")).to_contain_text(words)
    page.unroute(f"**/{path}")
    expect_after_waiting(page, page.locator("#translation"), TRANSLATION)
    expect(page.locator("#problem")).to_be_empty()


def test_a_pivoted_translation_is_shown_without_attention(page, pivoting):
    open_page(page, pivoting)
    expect_translation(page)
    page.get_by_label("Model", exact=True).select_option(label="Spanish to German")
    expect_translation(page, pivoting.translate(SENTENCE, target="de").json["translatedText"])
    expect(page.locator("#attention")).to_be_hidden()
