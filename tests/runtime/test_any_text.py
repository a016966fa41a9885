"""Seeded properties over arbitrary Unicode. The models are untrained, so no guarantee can rest on them."""

import random
import re
import sys
from xml.etree import ElementTree

import pytest

from edgenmt.runtime import Translator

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


def arbitrary_text(rng):
    def part():
        code = rng.randrange(rng.choice([0x250, 0x3400, 0x20000, sys.maxunicode]))
        return rng.choice(AWKWARD) if rng.random() < 0.7 or 0xD800 <= code < 0xE000 else chr(code)

    return "".join(part() for _ in range(rng.choice([1, 3, 10, 30])))


def line_ends(text):
    return re.findall("[\t\n\r\v\f\x1c-\x1e\x85\u2028\u2029]", text)


def check_arbitrary_texts(translator, seed, count, **options):
    rng, texts, planted = random.Random(seed), [], []
    for _ in range(count):
        spans = [rng.choice(FORMS).format(7100 + index) for index in range(rng.choice([0, 1, 3, 12]))]
        spans += rng.sample(["📦", "👩‍🚀", "Привет", "🇵🇪"], rng.randint(0, 2))
        parts = [*spans, *(arbitrary_text(rng) for _ in range(3)), *rng.choices(WORDS, k=len(spans))]
        rng.shuffle(parts)
        texts.append(" ".join(parts).replace("`", "") if rng.random() < 0.5 else " ".join(parts))
        planted.append([span for span in spans if "`" not in span or texts[-1].count("`") == 2])
    texts += [arbitrary_text(rng) for _ in range(count)]
    results = translator.translate_batch(texts, **options)
    for text, result, spans in zip(texts, results, planted + [[]] * count, strict=True):
        assert line_ends(result.text) == line_ends(text), text
        assert [result.text.count(span) for span in spans] == [text.count(span) for span in spans], text
        assert sorted(re.findall("[\ufdd0-\ufdd7]", result.text)) == sorted(re.findall("[\ufdd0-\ufdd7]", text)), text
        edges = [edge for segment in result.segments for edge in (segment.start, segment.end)]
        assert edges == sorted(edges), text
        assert 0 <= result.confidence <= 1


def check_nested_tags(translator, seed, count, **options):
    rng = random.Random(seed)

    def markup(depth):
        parts = []
        for _ in range(rng.randint(0, 4)):
            name = rng.choice(["b", "i", "span", "x", "p"])
            inner = f'<{name} id="{rng.getrandbits(40)}">{markup(depth + 1)}</{name}>' if depth < 3 else "<br/>"
            parts += [rng.choice([inner, rng.choice([*WORDS, "(", ")", "7", "📦"])]), rng.choice(["", " ", " "])]
        return "".join(parts)

    def parents(text):
        elements = ElementTree.fromstring(f"<all>{text}</all>").iter()
        return sorted((child.tag, child.get("id", ""), parent.get("id", "")) for parent in elements for child in parent)

    texts = [markup(0) for _ in range(count)]
    for text, result in zip(texts, translator.translate_batch(texts, **options), strict=True):
        as_xml = re.sub(r'(</?[a-z]+(?: id="\d+")?/?>)|[^a-z ]', lambda match: match[1] or "?", result.text)
        assert parents(as_xml) == parents(text), text


@pytest.mark.parametrize(("name", "beam_size"), [("fp32", 2), ("int8-shortlist", 1)])
def test_lines_spans_and_nesting_survive_an_untrained_model(random_model, name, beam_size):
    translator = Translator(random_model.fp32.with_name(name), backend="cpu", glossary={"una casa": "a home"})
    check_arbitrary_texts(translator, 0, 60, beam_size=beam_size, max_decoding_length=12)
    check_nested_tags(translator, 0, 60, beam_size=beam_size, max_decoding_length=12)


def test_they_survive_the_starter(int8_starter_bundle):
    check_arbitrary_texts(Translator(int8_starter_bundle), 1, 60)
    check_nested_tags(Translator(int8_starter_bundle), 2, 300, beam_size=1)
