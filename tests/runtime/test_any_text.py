"""Properties of translating arbitrary Unicode. Most run on untrained models, so that none depends on the model."""

import re
from xml.etree import ElementTree

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from edgenmt.runtime import Translator
from edgenmt.runtime.text.protect.detect import SpanDetector
from edgenmt.runtime.text.protect.mask import Masker

AWKWARD = [
    *" \t\n\r\f\x85\u2028\0.,;:!?¿'\"()[]{}<>/\\%$#@&*_-=+`▁￭…«»\u0301\u200d\u200b\u00ad\u00a0\ufe0f\ufdd0\ufdd7İß1",
    *(
        " pan",
        " El niño",
        " SAL",
        " agua ",
        ". ",
        "</s>",
        "<unk>",
        "<0x0A>",
        "<b>",
        "</b>",
        "<p>",
        "http://",
        "**",
        "。",
    ),
]
WORDS = ["El niño", "ve", "pan,", "agua.", "una casa", "SAL", "y", "¿quiere?"]
FORMS = ["-{}9,5", "https://a.es/{}x?y=1", "u{}x@a.es", "XK-{}B", "{{v{}x}}", "%(v{}x)s", "東{}京", "<t{}x/>", "`a {}`"]
SYMBOLS = ["📦", "👩‍🚀", "Привет", "🇵🇪"]
NOISE = st.lists(st.sampled_from(AWKWARD) | st.characters(codec="utf-8"), min_size=1, max_size=30).map("".join)


@st.composite
def texts_with_spans(draw):
    """Return a text of noise, words and protected spans in any order, and those spans."""
    count = draw(st.sampled_from([0, 1, 3, 12]))
    spans = [draw(st.sampled_from(FORMS)).format(7100 + index) for index in range(count)]
    spans += draw(st.lists(st.sampled_from(SYMBOLS), max_size=2, unique=True))
    parts = [*spans, *(draw(NOISE) for _ in range(3)), *(draw(st.sampled_from(WORDS)) for _ in spans)]
    text = " ".join(draw(st.permutations(parts)))
    if draw(st.booleans()):
        text = text.replace("`", "")
    return text, [span for span in spans if "`" not in span or text.count("`") == 2]


@st.composite
def nested_tags(draw, path="1"):
    """Return well-formed markup in which each element has an id of its own."""
    text = ""
    for index in range(draw(st.integers(0, 4))):
        if draw(st.booleans()):
            text += draw(st.sampled_from([*WORDS, "(", ")", "7", "📦"]))
        elif len(path) <= 3:
            name = draw(st.sampled_from(["b", "i", "span", "x", "p"]))
            text += f'<{name} id="{path}{index}">{draw(nested_tags(f"{path}{index}"))}</{name}>'
        else:
            text += "<br/>"
        text += draw(st.sampled_from([" ", " ", ""]))
    return text


def line_ends(text):
    return re.findall("[\t\n\r\v\f\x1c-\x1e\x85\u2028\u2029]", text)


def parents(markup):
    elements = ElementTree.fromstring(f"<all>{markup}</all>").iter()
    return sorted((child.tag, child.get("id", ""), parent.get("id", "")) for parent in elements for child in parent)


def check_arbitrary_texts(translator, examples, **options):
    @settings(max_examples=examples)
    @given(texts_with_spans(), NOISE)
    def check(planted, noise):
        results = translator.translate_batch([planted[0], noise], **options)
        for (text, spans), result in zip([planted, (noise, [])], results, strict=True):
            assert line_ends(result.text) == line_ends(text)
            assert [result.text.count(span) for span in spans] == [text.count(span) for span in spans]
            assert sorted(re.findall("[\ufdd0-\ufdd7]", result.text)) == sorted(re.findall("[\ufdd0-\ufdd7]", text))
            edges = [edge for segment in result.segments for edge in (segment.start, segment.end)]
            assert edges == sorted(edges)
            assert 0 <= result.confidence <= 1

    check()


def check_nested_tags(translator, examples, **options):
    @settings(max_examples=examples)
    @given(nested_tags())
    def check(text):
        translation = translator.translate(text, **options)
        as_xml = re.sub(r'(</?[a-z]+(?: id="\d+")?/?>)|[^a-z ]', lambda match: match[1] or "?", translation)
        assert parents(as_xml) == parents(text)

    check()


@pytest.mark.parametrize(("name", "beam_size"), [("fp32", 2), ("int8-shortlist", 1)])
def test_lines_spans_and_nesting_survive_an_untrained_model(random_model, name, beam_size):
    translator = Translator(random_model.fp32.with_name(name), backend="cpu", glossary={"una casa": "a home"})
    check_arbitrary_texts(translator, 60, beam_size=beam_size, max_decoding_length=12)
    check_nested_tags(translator, 60, beam_size=beam_size, max_decoding_length=12)


def test_lines_spans_and_nesting_survive_the_starter(int8_starter_bundle):
    check_arbitrary_texts(Translator(int8_starter_bundle), 60)
    check_nested_tags(Translator(int8_starter_bundle), 300, beam_size=1)


@pytest.mark.parametrize("options", [{}, {"format": "html"}, {"glossary": {"una casa": "a HOME", "tren": "train"}}])
def test_plain_sentences_skip_masking_and_translate_as_if_they_had_not(int8_starter_bundle, options, monkeypatch):
    plain = ["¿Quiere agua el niño?", "la puerta", "El niño  ve pan. No sé\nqué quiere."]
    texts = [*plain, "Vi 2 perros. El niño ve pan. Es una casa.", "<p>El niño ve pan.</p><p>Es <b>mi</b> pan.</p>"]
    translator = Translator(int8_starter_bundle)
    quick = translator.translate_batch(texts, **options)
    with monkeypatch.context() as patch:
        patch.setattr(SpanDetector, "is_plain", lambda *_: False)
        assert translator.translate_batch(texts, **options) == quick
    monkeypatch.delattr(Masker, "mask")
    translator.translate_batch([*plain, "<p>El niño ve pan.</p>"], **options)
