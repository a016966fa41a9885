"""Which spans are found, and how they come out of the starter. The sentences are model-written."""

import pytest

from edgenmt.runtime import Translator
from edgenmt.runtime.bundle.bundle import Bundle
from edgenmt.runtime.options import Deadline
from edgenmt.runtime.text.characters import CharacterClasses
from edgenmt.runtime.text.protect.detect import SpanDetector
from edgenmt.runtime.text.protect.patterns import AmbiguousNumbers
from edgenmt.runtime.text.truecase import Truecaser
from tests.tiny_models import NAMING_BUNDLES, TINY_BUNDLE


@pytest.fixture(scope="module")
def detector(starter_bundle):
    tokenizer = Bundle(starter_bundle).tokenizer
    return SpanDetector(
        CharacterClasses(tokenizer, ()), Truecaser(tokenizer.source), AmbiguousNumbers("es", "en"), None
    )


@pytest.fixture(scope="module", params=["starter", "int8-starter"])
def translator(request, models):
    return Translator(models / request.param, backend="cpu")


ONE_SPAN = {
    "number": [
        *("\u20115", "—5", "- 5", ",5 mg", "1 - 2", "2 – 8 °C", "3 - 5 = -2", "≥ 5"),
        *("250 mg/5 ml", "3 bar", "2 h", '"3"'),
        *("7", "-3,5", "−0.25", "+34", ".5", "1.234.567,89", "1 000 000", "1'000", "10-20", "14:30", "3/4", "٣٤"),
        *("9,45 €", "€ 5", "$5.00", "-$3", "50%", "%1", "50 %", "500 mg", "20 °C", "120 km/h", "25/12/2026"),
    ],
    "code": [
        *("/home/josé/casa", "10.0.0.1:8080/admin/panel", "localhost:80/casa", "a.es?q=casa&x=perro", "AB-12-plus"),
        *("550e8400-dead-beef-a716", "Ctrl+S", "%02d:%02d", "-%d", "{nombre}.txt", "10<sup>3</sup>", "H<sub>2</sub>O"),
        *("9<span class='c'>,99</span>", "<code>la <b>casa</b></code>"),
        *("https://example.org/a_(b)?x=1&y=2#z", "www.ejemplo.es/casa", "example.org/casa?dia=3", "ftp://host/año"),
        *("ana.ruiz+x@correo.example", "o'neil@example.ie", "añil@ejemplo.es", "@ana", "#verano", "config.yaml"),
        *("XK-4471B", "A4", "v2.1.0", "10²", "½", "5kg", "AB-CD", "USB", "max_speed", "__init__", "os.path.join"),
        *("/etc/app/a.conf", "~/casa", "C:\\Users\\ana", "--dry-run", "`ls -la`", "1, 2, 3", "\ufdd3", "ab" * 40),
        *(
            "*.*",
            "*.png *.tar.gz",
            "dd/MM/yyyy",
            "dd-mm-yy",
            "HH:mm",
            "US$5",
            "R$ 1,50",
            "%<n>d",
            "%.*s",
            "<%= casa %>",
        ),
        *("%s", "%2$d", "%.2f", "%(name)s", "%@", "%PATH%", "$HOME", ":name", "<nombre>", "<x id='1'/>"),
        *("{}", "{0:.2f}", "{ nombre }", "{{user.name}}", "${HOME}", "{n, plural, one {# día} other {# días}}"),
    ],
    "foreign": ["東京", "Привет, мир", "서울", "مرحبا بك", "नमस्ते", "Łódź", "Straße"],
    "mark": [":)", ":-D", "📦", "👩‍👩‍👧", "👍🏽", "🇪🇸", "❤️ 😀", "→", "&amp;", "\x07", "\u202e", "\ue000"],
    "tag": ["<b>", "</s>", '<a href="a>b" title="la casa">', "<!-- la casa -->", "[b]", "\x1b[1;32m", "</0>"],
    "break": ["<script>if (a<b) casa()</script>", "<br/>", "</p>", "\\n"],
}


@pytest.mark.parametrize(("kind", "span"), [(kind, span) for kind in ONE_SPAN for span in ONE_SPAN[kind]])
@pytest.mark.parametrize("frame", ["Mira {} hoy.", "Mira {}.", "¿Es {}, o no?"])
def test_a_span_is_found_whole_and_without_its_sentences_punctuation(detector, kind, span, frame):
    text = frame.format(span)
    assert not detector.is_plain(text)
    assert [(text[found.start : found.end], found.kind) for found in detector.find(text, Deadline(None))] == [
        (span, kind)
    ]


@pytest.mark.parametrize(
    "text", ["Vivo en EE.UU. desde ayer.", "Tengo vergüenza.", "Ángel, NO abras.", "Es teórico-práctico: a veces..."]
)
def test_ordinary_words_are_left_to_the_model(detector, text):
    assert detector.find(text, Deadline(None)) == []


@pytest.mark.parametrize(
    ("text", "spans"),
    [
        ("Ein 20-jähriger Mann", ["20"]),
        ("En 1990, 5 personas", ["1990", "5"]),
        ("Mira (http://a.es/b) hoy", ["http://a.es/b"]),
        ("Mira.https://a.es/b", ["https://a.es/b"]),
        ("Hay 5 %(cosa)s", ["5", "%(cosa)s"]),
        ("Son 5 m.ruiz@a.es", ["5", "m.ruiz@a.es"]),
        ("Tome 5 mg/día", ["5 mg"]),
        ("- 5 perros", ["-", "5"]),
        ("ENTRADA/SALIDA", []),
        ("amigo東京y", ["東京"]),
    ],
)
def test_a_span_does_not_swallow_its_neighbours(detector, text, spans):
    assert [text[span.start : span.end] for span in detector.find(text, Deadline(None))] == spans


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("Tengo 3 perros y 12 gatos.", "I have 3 dogs and 12 cats."),
        ("Mi hermana vive en 서울.", "My sister lives in 서울."),
        ("Tengo {count} libros.", "I have {count} books."),
        ("Tengo un <b>coche</b> <i>rojo</i>.", "I have a <i>red</i> <b>car</b>."),
        ('<a href="/casa">Abre la <b>puerta</b></a> ahora.', '<a href="/casa">Open the <b>door</b></a> now.'),
        ("<b>Tengo hambre. Quiero</b> comer.", "<b>I'm hungry. I want</b> to eat."),
        ("<li>Tengo un perro.</li><li>Tengo hambre.</li>", "<li>I have a dog.</li><li>I'm hungry.</li>"),
        ("Esto es **muy** importante.", "This is **very** important."),
        ("Tengo un perro 🐕 y un gato 🐈.", "I have a dog 🐕 and a cat 🐈."),
        ("  2. Tengo un perro. 😀\r\n- Tengo hambre.", "  2. I have a dog. 😀\r\n- I'm hungry."),
        ("Tengo un perro <unk> y un gato.", "I have a dog <unk> and a cat."),
        ("TENGO 3 PERROS EN http://a.es/Casa", "I HAVE 3 DOGS IN http://a.es/Casa"),
        ("Tengo 1\u00a0000 libros.", "I have 1\u00a0000 books."),
        ("=== 42 😀 <br> ===", "=== 42 😀 <br> ==="),
        ("puerta", "door"),
        ("Esta es [mi casa](https://a.es/b).", "This is [my house](https://a.es/b)."),
        ("El ni&ntilde;o est&#225; aqu&iacute;.", "The boy is here."),
        ("a) Tengo hambre. - Tengo un perro. :)", "a) I'm hungry. - I have a dog. :)"),
        ("Tengo <b>un</b><i>perro</i>.", "I have <b>a</b> <i>dog</i>."),
    ],
)
def test_spans_come_out_in_their_places(translator, source, expected):
    assert translator.translate(source) == expected


@pytest.mark.parametrize(
    "typed",
    [
        "¿Do\u0301nde esta\u0301 el ban\u0303o? Tengo 2 nin\u0303os.",
        "¿Dón\u00adde\u00a0está el\u2009ba\u200bño? Tengo\u30002 niños.",
    ],
)
def test_unclean_text_translates_as_the_clean_form_and_keeps_its_offsets(translator, typed):
    clean, unclean = translator.translate_batch(["¿Dónde está el baño? Tengo 2 niños.", typed])
    assert unclean.text == clean.text
    assert [typed[segment.start : segment.end][-2:] for segment in unclean.segments] == ["o?", "s."]


def test_more_spans_than_placeholders_all_come_out_in_order(translator):
    numbers = [str(number) for number in range(101, 131)]
    text = translator.translate("Tengo " + ", ".join(f"{number} libros" for number in numbers) + ".")
    assert [word for word in text.replace(",", " ").split() if word.isdigit()] == numbers


def test_a_long_sentence_that_the_model_shortens_is_translated_in_parts():
    text = "El niño ve el libro, un perro quiere una casa roja, la mujer tiene pan, "
    text += "un perro busca el libro, el niño quiere agua."
    [result] = Translator(NAMING_BUNDLES["char"], backend="cpu").translate_batch([text])  # it knows single clauses
    assert all(word in result.text for word in ("red house", "bread", "water"))
    assert result.text.count(".") == 1 < len(result.segments)


def test_every_alternative_has_the_spans(translator):
    [segment] = translator.translate_batch(["Tengo 3 <b>perros</b>."], num_hypotheses=4)[0].segments
    assert [[option.text.count(span) for span in ("3", "<b>", "</b>")] for option in segment.hypotheses] == [
        [1] * 3
    ] * 4


@pytest.mark.parametrize("text", ["Tengo 1.500 libros.", "1.500 €"])
def test_a_number_that_could_be_misread_stays_and_warns(translator, text):
    [result] = translator.translate_batch([text])
    assert "1.500" in result.text
    assert [(warning.code, result.segments[warning.segment].start) for warning in result.warnings] == [
        ("ambiguous_number", 0)
    ]


@pytest.mark.parametrize(
    ("languages", "expected"),
    [(("es", "en"), ["1.500", "0,125", "3/4/2024"]), (("de", "fr-CA"), []), (("und", "de"), ["1.500", "0,125"])],
)
def test_what_can_be_misread_depends_on_the_languages(languages, expected):
    text = "1.500 0,125 9,45 1.500.000 1.500,25 1234,567 3/4/2024 13/4/2024 4/04/2024"
    assert AmbiguousNumbers(*languages).find(text) == expected


def test_confidence_is_the_weakest_sentences_whatever_the_length_penalty(translator):
    text = "Tengo un perro. El cachivache chirría estrepitosamente."
    results = [translator.translate_batch([text], beam_size=1, length_penalty=penalty)[0] for penalty in (0, 1)]
    easy, hard = (segment.confidence for segment in results[0].segments)
    assert 1 > easy > 0.9 > 0.7 > hard == results[0].confidence == pytest.approx(results[1].confidence)


@pytest.mark.parametrize(
    ("typed", "read"),
    [
        ("el nino ve londres", "el niño ve Londres"),
        ("el nino ve londrés", "el nino ve londrés"),
        ("EL NIÑO VE LONDRES", "El niño ve Londres"),
        ("La mujer VE «Londres»", 'La mujer ve "￭ Londres ￭"'),
    ],
)
def test_a_word_model_reads_words_in_their_usual_case_and_spelling(typed, read):
    [segment] = Translator(NAMING_BUNDLES["word"]).translate_batch([typed])[0].segments
    assert " ".join(segment.source_tokens) == read


@pytest.mark.parametrize("typed", ["el nino ve sal", "EL NIÑO VE SAL"])
def test_so_does_a_subword_model_without_inline_casing(typed):
    [segment] = Translator(TINY_BUNDLE).translate_batch([typed])[0].segments
    assert "".join(segment.source_tokens) == "▁El▁niño▁ve▁sal"


@pytest.mark.parametrize(("letters", "kind"), [("да", "f"), ("абвгдежзийклмнопрст", "u")])
def test_a_stray_letter_does_not_make_its_script_known_but_an_alphabet_does(starter_bundle, letters, kind):
    tokenizer = Bundle(starter_bundle).tokenizer
    assert CharacterClasses(tokenizer, [*tokenizer.source.tokens, *letters])[ord("д")] == kind
