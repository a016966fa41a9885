"""Translating with `format="html"`."""

import html
from collections import Counter
from html.parser import HTMLParser

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from edgenmt.runtime import InputError, Translator

HUNGRY = "Tengo hambre."


def translate(translator, text):
    return translator.translate(text, format="html")


@pytest.mark.parametrize(
    "page",
    [
        "<!DOCTYPE html><html><head><title>@</title><meta name=a content='Hola'></head><body>@</body></html>",
        '<p title="a > Tengo hambre." data-x=\'<b>"\'>@</p>',
        '<script>if (a<b) say("<p>Tengo hambre.</p>")</script>@<STYLE>p:after{content:"Hola <b>"}</STYLE >',
        "<p>@</p><!-- <p>Tengo hambre.</p> <!-- --><![CDATA[ a > Tengo hambre. ]]><?php echo 'Hola' ?>@",
        "<pre>Tengo hambre.\n<b>Hola</b></pre>@<textarea>Tengo <b> hambre.</textarea>",
        "<p><code>Tengo <code>un</code> perro.</code></p>@",
        '<div translate="no"><div>Tengo hambre.</div>Tengo hambre.</div>@',
        "<div TRANSLATE = NO>Tengo hambre.<b translate=yes>@</b>Tengo hambre.</div>@",
        "<p class='big notranslate'>Tengo hambre.<p>@",
        "<ul><li translate=no>Tengo hambre.<li>@<li translate=no><b>Tengo hambre.</ul>@",
        "<table><tr translate=no><td>Tengo hambre.<td>Hola<tr><td>@</table>",
        '<p><img translate="no" src=a.png></p>@<p title="translate=no">@</p>',
        "<p>@</p><span translate=no>Tengo hambre.",
        "<p>@</p><script>Tengo hambre.",
        '<p>@</p><a href="Tengo hambre.',
        "<ul><li class=notranslate><span>Tengo hambre.<li>@</ul><p translate=no><b>Hola<p>@",
        '<head><script src="a.js"/></head><p>@</p><code>a < b &c</code>',
        "<p>@<?php if ($u->casa): ?>@<% if casa > 1 %>@</p>",
        "---\ntitle: La casa\n---\n<p>@</p>",
        "<svg><text>Tengo hambre.</text><path d='M0'/></svg><br/>@",
    ],
)
def test_only_the_text_is_translated(starter, page):
    assert translate(starter, page.replace("@", HUNGRY)) == page.replace("@", starter.translate(HUNGRY))


def test_line_ends_are_spaces_and_entities_are_read(starter):
    page = "<p>\n  &iquest;D&oacute;nde\r\n  est&#225;&nbsp;el\tba&#xF1;o&#63;\n</p>"
    assert translate(starter, page) == f"<p>\n  {starter.translate('¿Dónde está el baño?')}\n</p>"


@pytest.mark.parametrize(
    "kept",
    [
        "<%= casa %>",
        "<?php echo $u->casa; ?>",
        "<code>la <b>casa</b></code>",
        '<span translate="no">Casa Roja</span>',
        "&lt;b&gt;",
        "https://a.org/?a=1&amp;b=2",
    ],
)
def test_what_is_left_alone_inside_a_sentence_reads_as_one_word(starter, kept):
    expected = starter.translate("Mi amigo vive en XK-1 ahora.").replace("XK-1", kept)
    assert translate(starter, f"Mi amigo vive en {kept} ahora.") == expected


def test_a_comma_after_a_break_stays(starter):
    assert "<br>, " in translate(starter, "Gracias<br>, tengo hambre.")


def test_inline_elements_follow_their_words(starter):
    assert '<a href="x>y">red</a>' in translate(starter, 'Tengo un coche <a href="x>y">rojo</a>.')
    assert "<a><img src=x></a>" in translate(starter, "Mi amigo tiene <a><img src=x></a> en casa.")


def test_neither_a_glossary_nor_a_stray_sign_can_make_markup(starter_bundle):
    with Translator(starter_bundle, backend="cpu", glossary={"perro": "<i>R&D"}) as translator:
        assert "&lt;i&gt;R&amp;D" in translate(translator, "Tengo un perro.")
        assert translate(translator, "<p>perro</p>") == "<p>&lt;i&gt;R&amp;D</p>"
        page = "<p>3 < 4</p> <¿Qué quieres? <p>Hola.</p>"
        [result] = translator.translate_batch([page], format="html")
    assert result.text.startswith("<p>3 &lt; 4</p> &lt;")
    assert [page[segment.start : segment.end] for segment in result.segments] == ["¿Qué quieres?", "Hola."]


def test_the_links_of_a_menu_are_not_one_sentence(starter):
    labels = ["Mi casa", "Mis amigos", "Tengo hambre"]
    menu = "<nav><a href=a>{}</a> <a href=b>{}</a>&nbsp;| <a href=c>{}</a></nav>"
    assert translate(starter, menu.format(*labels)) == menu.format(*map(starter.translate, labels))


def test_a_bare_ampersand_cannot_start_an_entity(starter):
    assert "&amp;" in translate(starter, "Quiero pan&no tengo dinero.")
    assert translate(starter, "<p>1 &copy 2 &#38; 3 & 4</p>") == "<p>1 &copy 2 &#38; 3 & 4</p>"


@pytest.mark.parametrize("text_format", ["text", "html"])
@pytest.mark.parametrize(
    ("text", "kept"),
    [
        ("La casa<sup>1</sup> es roja.", "house<sup>1</sup> is"),
        ('Tengo hambre.<sup><a href="#1">[1]</a></sup>', 'hungry.<sup><a href="#1">[1]</a></sup>'),
        ("La casa tiene 50 m<sup>2</sup>.", "50 m<sup>2</sup>"),
    ],
)
def test_a_raised_number_stays_with_what_it_follows(starter, text, kept, text_format):
    assert kept in starter.translate(text, format=text_format)


def test_an_unknown_format_is_refused(starter):
    with pytest.raises(InputError, match="give one of text, html, markdown"):
        starter.translate("Hola", format="xml")


class Outline(HTMLParser):
    """A page's tags, each with its ancestors. An element that reads as a word may move, so only its blocks count."""

    def __init__(self, page):
        super().__init__()
        self.found, self._open = Counter(), []
        self.feed(page)
        self.close()
        assert not self._open

    def handle_starttag(self, tag, attributes):
        self._open.append(self.get_starttag_text())
        self._note([""])
        if tag in ("br", "img"):
            self._open.pop()

    def handle_endtag(self, tag):
        assert self._open.pop().startswith(f"<{tag}")

    def handle_comment(self, text):
        self._note([text])

    def handle_data(self, text):
        if any(map(self._is_word, self._open)):
            self._note(text)

    def _note(self, items):
        first = next((depth for depth, tag in enumerate(self._open) if self._is_word(tag)), 0)
        path = [tag for depth, tag in enumerate(self._open) if depth >= first or tag.startswith("<div")]
        self.found.update((*path, item) for item in items)

    @staticmethod
    def _is_word(tag):
        return tag.startswith(("<code", "<img")) or "translate=no" in tag


WORDS = 'Tengo un perro rojo y mi amigo NO vive aquí . . , ? 3 4,5 { } ` ( ) [ ](x) * & < > " www.a.org/ 😀 \u0338 \n'


LEAVES = st.sampled_from([*map(html.escape, WORDS.split(" ")), "< ", "<br>", "<img alt=x>", "<!-- <b> -->"])
TAGS = st.sampled_from(["b", "a", "sub", "div", "code", "my-tag", "span"])
ATTRIBUTES = st.sampled_from(["", "\nclass='a<b'", " translate=no"]) | st.integers(0, 511).map(' id="{}>"'.format)


@st.composite
def pages(draw, depth=0):
    page = ""
    for _ in range(draw(st.integers(1, 7))):
        if depth < 3 and draw(st.integers(0, 3)) == 3:
            tag = draw(TAGS)
            page += f"<{tag}{draw(ATTRIBUTES)}>{draw(pages(depth + 1))}</{tag}>"
        else:
            page += draw(LEAVES)
        page += draw(st.sampled_from([" ", " ", ""]))
    return page


def test_any_page_keeps_its_tree_whatever_the_model_writes(starter, random_model):
    untrained = Translator(random_model.fp32, backend="cpu")

    @settings(max_examples=150)
    @given(pages())
    def check(page):
        for translator in (starter, untrained):
            assert Outline(translator.translate(page, format="html", beam_size=1)).found == Outline(page).found

    check()
