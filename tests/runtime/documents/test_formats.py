"""What each document format does with its own features."""

import json

import pytest

from edgenmt.runtime import InputError
from edgenmt.runtime.documents.formats import format_of

TERMS = {"Abrir": "Open", "Guardar": "Save", "archivo": "file", "El gato duerme": "The cat sleeps", "Hola": "Hello"}
CUE = "1\n00:00:01,000 --> 00:00:02,000\n{}\n"
PO_HEADER = (
    'msgid ""\nmsgstr ""\n"Language: {}\\n"\n"Content-Type: text/plain; charset=UTF-8\\n"\n"Plural-Forms: {}\\n"\n\n'
)
ENGLISH_PO = PO_HEADER.format("en", "nplurals=2; plural=n != 1;")
XLIFF_1 = (
    '<xliff version="1.2"><file source-language="es" target-language="en"><body>'
    '<trans-unit id="a">{}</trans-unit></body></file></xliff>'
)
XLIFF_2 = '<xliff version="2.0" srcLang="es" trgLang="en"><file id="f"><unit id="a">{}</unit></file></xliff>'
LONG = "The cat sleeps on the warm roof of the old house all day long"


@pytest.mark.parametrize(
    ("typed", "terms", "expected"),
    [
        ("El gato\nduerme.", TERMS, "The cat sleeps."),
        (
            "El gato duerme.",
            {"El gato duerme": LONG},
            "The cat sleeps on the warm roof\nof the old house all day long.",
        ),
        ("- Hola.\n- El gato duerme.", TERMS, "- Hello.\n- The cat sleeps."),
        ("{\\an8}<i>El gato\nduerme.</i>", TERMS, "{\\an8}<i>The cat sleeps.</i>"),
        ("-Hola,\n-20 archivos.", TERMS, "-Hello,\n-20 files."),
        ("Hola,\n-20 archivos.", TERMS, "Hello, -20 files."),
        ("<i>El gato</i>\n<i>duerme.</i>", TERMS, "<i>The cat sleeps.</i>"),
        ("Hola.", {"Hola": "a --> <b"}, "a → ‹b."),
    ],
)
def test_a_cue_is_translated_whole_and_wrapped_again(stand_in, typed, terms, expected):
    assert stand_in.translate(CUE.format(typed), "srt", terms).text == CUE.format(expected)


@pytest.mark.parametrize(
    ("text_format", "frame"),
    [
        ("vtt", "WEBVTT Hola\n\nNOTE Hola\n\nHola\n00:01.000 --> 00:02.000 align:start\n<v Hola>{}.\n"),
        (
            "ass",
            "[Script Info]\nTitle: Hola\n[Events]\nDialogue: 0,0:00:01.00,0:00:02.00,Hola,,0,0,0,,{{\\i1}}{}, sal\n",
        ),
        ("markdown", "---\ntitle: Hola\n---\n# {0}\n\n- [{0}](Hola.md) `Hola`\n\n```\nHola\n```\n<!-- Hola -->\n"),
        ("json", '{{"Hola": {{"Hola": ["{}", 1.50]}}, "@Hola": {{"description": "Hola"}}}}'),
        ("json", '{{"Hola": {{"message": "{}", "description": "Hola", "context": "Hola"}}}}'),
        ("markdown", "---\r\n\r\ntitle: Hola\r\n---\r\n{}\r\n"),
        ("markdown", "---\n\n{0}\n\n---\n{0}\n"),
        ("markdown", "US$5 {0} US$10. 5$, {0} 10$. $Hola^2$ \\(Hola = 1\\)\n\n$$\nHola\n2$$\n"),
        ("markdown", "{0}\n{{% highlight c %}}\nHola\n\nHola\n{{% endhighlight %}}\n{0}\n"),
        ("markdown", "{{{{< highlight c >}}}}\nHola\n{{{{< /highlight >}}}}\n\n{}\n"),
        ("markdown", '!!! note "{0}"\n\n    {0}\n\n    ???+ tip\n        {0}\n\n            Hola\n\n{0}\n'),
        ("markdown", '=== "Hola"\n    {0}\n\n::: a.Hola\n\n> [!Hola] {0}\n> {0}\n'),
    ],
)
def test_only_the_text_changes(stand_in, text_format, frame):
    assert stand_in.translate(frame.format("Hola"), text_format, TERMS).text == frame.format("Hello")


def test_a_json_catalogue_keeps_its_language_code(stand_in):
    catalogue = '{"locale": "es", "language": "Idioma", "a": "es"}'
    translated = stand_in.translate(catalogue, "json", {"es": "is", "Idioma": "Language"}).text
    assert json.loads(translated) == {"locale": "es", "language": "Language", "a": "is"}


def test_a_paragraph_is_translated_across_its_lines(stand_in):
    assert stand_in.translate("> El gato\n> duerme.\n", "markdown", TERMS).text.split() == [
        ">",
        "The",
        "cat",
        "sleeps.",
    ]


def test_po_fills_only_empty_entries_and_marks_them_fuzzy(stand_in):
    done = 'msgid "Hola"\nmsgstr "Hi"\n\n'
    plural = 'msgid "%d archivo"\nmsgid_plural "%d archivos"\nmsgstr[0] "{}"\nmsgstr[1] "{}"\n'
    result = stand_in.translate(f"{ENGLISH_PO}{done}#, c-format\n{plural.format('', '')}", "po", TERMS)
    assert result.text == f"{ENGLISH_PO}{done}#, fuzzy, c-format\n{plural.format('%d file', '%d files')}"


def test_a_template_gets_the_plural_forms_of_the_target(stand_in):
    template = 'msgid "Un archivo"\nmsgid_plural "%d archivos"\nmsgstr[0] ""\nmsgstr[1] ""\n'
    text = stand_in.translate(template, "po", TERMS, target="ru").text
    assert "nplurals=3" in text
    assert text.count('"%d files"') == 3  # Russian's first form is for 21 too, so it must show the number


def test_a_catalogue_for_another_language_gets_a_warning(stand_in):
    catalogue = PO_HEADER.format("fr", "nplurals=2; plural=n > 1;") + 'msgid "Hola"\nmsgstr ""\n'
    assert [warning.code for warning in stand_in.translate(catalogue, "po", TERMS).warnings] == ["wrong_language"]


@pytest.mark.parametrize(
    ("message", "expected"),
    [
        ("_Abrir", "_Open"),
        ("&Guardar", "&Save"),
        ("Gu_ardar", "S_ave"),
        ("Abrir user_id", "Open user_id"),
        ("{n, plural, one {# archivo} other {# archivos}}", "{n, plural, one {# file} other {# files}}"),
        (
            "Abrir {archivo, select, archivo {Hola} other {{archivo}}}",
            "Open {archivo, select, archivo {Hello} other {{archivo}}}",
        ),
    ],
)
def test_mnemonics_and_icu_branches_survive(stand_in, message, expected):
    assert json.loads(stand_in.translate(json.dumps({"a": message}), "json", TERMS).text) == {"a": expected}


@pytest.mark.parametrize(
    ("frame", "unit", "expected"),
    [
        (
            XLIFF_1,
            '<source>Abrir <g id="1">archivo</g></source>',
            '<source>Abrir <g id="1">archivo</g></source><target state="needs-review-translation" '
            'state-qualifier="mt-suggestion">Open <g id="1">file</g></target>',
        ),
        (XLIFF_1, "<source>Hola</source><target>Hi</target>", None),
        (XLIFF_1, '<source>Hola</source><target state="final"/>', None),
        (
            XLIFF_2,
            "<segment><source>Hola</source><target/></segment>",
            '<segment state="translated" subState="edgenmt:needs-review">'
            "<source>Hola</source><target>Hello</target></segment>",
        ),
    ],
)
def test_xliff_fills_only_empty_targets_and_marks_them_for_review(stand_in, frame, unit, expected):
    assert stand_in.translate(frame.format(unit), "xliff", TERMS).text == frame.format(expected or unit)


@pytest.mark.parametrize(
    ("text_format", "document", "line"),
    [
        ("srt", CUE.format("Hola") + "\n2\n00:00:03,000 -> 00:00:04,000\nHola\n", 6),
        ("vtt", "00:01.000 --> 00:02.000\nHola\n", 1),
        ("ass", "[Script Info]\n[Events]\nDialogue: 0,Hola\n", 3),
        ("po", 'msgid "Hola"\nmsgstr ""\n\nmsgid "Abrir\nmsgstr ""\n', 4),
        ("xliff", XLIFF_1.format("\n<source>a & b</source>"), 2),
        ("xliff", '<?xml version="1.0"?>\n<tmx/>', 2),
        ("json", '{\n"a": "Hola"\n"b": "Abrir"}', 3),
        ("json", '{\n"a": "{n, plural, one {archivo}"}', 2),
    ],
)
def test_a_malformed_document_is_refused_with_its_line(stand_in, text_format, document, line):
    with pytest.raises(InputError, match=f"^line {line}, "):
        stand_in.translate(document, text_format)


def test_the_ending_gives_the_format():
    names = ["a.SRT", "a.pot", "a.xlf.gz", "a.md", "train.es", "a"]
    assert list(map(format_of, names)) == ["srt", "po", "xliff", "markdown", "text", "text"]
