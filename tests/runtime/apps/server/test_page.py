"""The page, in headless Chromium."""

import os
import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.conftest import skip_outside_ci
from tests.runtime.apps.server.process import Server

OFFLINE = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]
MARKUP = 'Tengo <img src=x onerror="document.title=1"> sal. </text><script>document.title=2</script> Hola &amp; ]]>'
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


def test_typing_shows_the_translation_its_confidence_and_its_map_with_nothing_from_elsewhere(page, server, starter):
    asked, errors = [], []
    page.on("request", lambda request: asked.append(request.url))
    page.on("console", lambda message: message.type == "error" and errors.append(message.text))
    page.on("pageerror", errors.append)
    page.goto(server.url)
    expect(page.get_by_label("Model")).to_have_text("Spanish to English")
    expect(page.get_by_label("Text")).to_be_focused()
    page.keyboard.type("Tengo un perro.")
    [result] = starter.translate_batch(["Tengo un perro."])
    expect(page.locator("#maps svg")).to_contain_text("Tengo un perro.")
    expect(page.get_by_role("region", name="Translation")).to_have_text(result.text)
    expect(page.locator("#percent")).to_have_text(f"{result.confidence:.0%}")
    assert any(title.startswith("dog ← perro") for title in page.locator("#maps title").all_text_contents())
    for region in ("Translation", "Attention"):
        page.keyboard.press("Tab")
        expect(page.get_by_role("region", name=region)).to_be_focused()
    assert errors == []
    assert {url.startswith(server.url) for url in asked} == {True}


def test_typed_markup_stays_text_and_a_long_sentence_fits_a_phone(page, server, starter):
    text = f"{MARKUP}\n{'Tengo un perro y un gato y ' * 6}{'x' * 200}"
    page.goto(server.url)
    page.get_by_label("Text").fill(text)
    expect(page.locator("#maps svg")).to_contain_text("<img src=x")
    assert page.locator("#translation").text_content() == starter.translate(text)
    assert page.locator("main img, main script").count() == 0
    assert page.title() == "edgenmt"
    assert page.evaluate("document.documentElement.scrollWidth") <= 360


def test_it_asks_for_the_key_and_says_when_the_server_is_gone(page, starter_bundle, starter, tmp_path):
    with Server(starter_bundle, "--api-key", "sesame", folder=tmp_path) as server:
        page.goto(server.url)
        page.get_by_label("Text").fill("Gracias.")
        expect(page.get_by_role("alert")).to_contain_text("needs a key")
        page.get_by_label("API key").fill("sesame")
        expect(page.locator("#translation")).to_have_text(starter.translate("Gracias."))
    page.get_by_label("Text").fill("Hola.")
    expect(page.get_by_role("alert")).to_contain_text("does not answer")
    expect(page.locator("#translation")).to_be_empty()
