"""Hypothesis strategies for documents of each format. All their text is model-written."""

import html
import json
import re

from hypothesis import strategies as st

KEPT = "Un gato fijo"  # stands wherever text must not be translated

_WORDS = [
    "el gato",
    "El gato",
    "come pan",
    "y",
    "duerme.",
    "¿Dónde?",
    "niño,",
    "3,5",
    "日本",
    "😀",
    "R&D",
    '"sí"',
    "d'Or",
]
_SIGNS = ["<", ">", "&", "\\", "*", "_", "[", "]", "-", "#", "|", "!", "1."]


def one_of(*items):
    return st.sampled_from(items)


def joined(items, separator="", most=4):
    return st.lists(items, min_size=1, max_size=most).map(separator.join)


def filled(templates, *parts):
    """Put the parts in the place of the signs § of one of the templates, in order."""

    def fill(template, *texts):
        remaining = iter(texts)
        return re.sub("§", lambda _: next(remaining), template)

    return st.builds(fill, st.sampled_from(templates), *parts)


def prose(escape=str, markup=(), wrappers=("§",), signs=_SIGNS):
    """Words and signs, escaped for a format, with its standalone markup and the markup that encloses words."""
    words = st.sampled_from(_WORDS).map(escape)
    others = st.sampled_from([*map(escape, signs), *markup])
    return filled(["§", "El gato § §", "§ § ve el gato."], words, joined(words | others | filled(wrappers, words), " "))


def saved(documents):
    """Documents with either line end, and with or without a last one."""
    return st.builds(
        lambda text, line_end, last: (text.rstrip("\n") + last).replace("\n", line_end),
        documents,
        one_of("\n", "\r\n"),
        one_of("\n", ""),
    )


def _xml_escape(text):
    return html.escape(text, quote=False)


_HTML_TEXT = prose(
    _xml_escape,
    ["<br>", f"<code>{KEPT}</code>", f'<img alt="{KEPT}">', "&nbsp;", "\n"],
    ["<b>§</b>", f"<a href='/a?b=1&amp;c' title='{KEPT}'>§</a>"],
)
_HTML_BLOCKS = ["<p class=a>§</p>", "<ul>\n  <li>§</li></ul>", f"<h1>§</h1><!-- {KEPT} -->", f"<pre>{KEPT}</pre>§"]
HTML = saved(joined(filled(_HTML_BLOCKS, _HTML_TEXT), "\n"))

_MARKDOWN_TEXT = prose(
    lambda text: re.sub(r"[<>&\\*_\[\]#|!-]|(?<=^1)\.", r"\\\g<0>", text),
    [f"`{KEPT}`", "<https://a.org/gato>", "&copy;", "[ref]", "<kbd>Alt</kbd>", "snake_case"],
    ["*§*", "**§**", "_§_", "~~§~~", f'[§](/gato "{KEPT}")', "[§][ref]", "![§](gato.png)", "<b>§</b>"],
)
_MARKDOWN_BLOCKS = [
    "§\n§",
    "§  \n§",
    "# §",
    "§\n===",
    "> §\n> §",
    "- §\n  §\n- [x] el gato",
    "1. §\n\n   > §",
    "| § | b |\n|:--|--:|\n| c | § |",
    f"```py\n{KEPT}\n```",
    f"<!-- {KEPT} -->",
    "<div>\n<p>El gato come.</p>\n</div>",
    "***",
]
MARKDOWN = saved(
    filled(
        [f"{front}§\n\n[ref]: /gato '{KEPT}'" for front in ("", f"---\ntitle: {KEPT}\n---\n\n")],
        joined(filled(_MARKDOWN_BLOCKS, _MARKDOWN_TEXT, _MARKDOWN_TEXT), "\n\n", 3),
    )
)


def _cues(templates, line):
    text = filled(["§", "§\n§", "- §\n- §", "[ruido]\n§"], line, line)
    return st.lists(filled(templates, text), min_size=1, max_size=3).map(
        lambda cues: "".join(cue.replace("¤", str(number)) for number, cue in enumerate(cues, 1))
    )


SRT = saved(
    _cues(
        ["¤\n00:00:0¤,000 --> 00:00:0¤,900\n§\n\n", "¤\n00:00:0¤,000 --> 00:00:0¤,900  X1:40 X2:600\n{\\an8}§\n\n\n"],
        prose(wrappers=["<i>§</i>", '<font color="#ff0000">§</font>'], signs=_SIGNS[1:]),
    )
)
_VTT_CUES = ["00:0¤.000 --> 00:0¤.900\n§\n\n", f"{KEPT}\n00:00:0¤.000 --> 00:00:0¤.900 line:0 align:start\n§\n\n"]
VTT = saved(
    filled(
        ["WEBVTT\n\n§", f"WEBVTT - {KEPT}\n\nNOTE {KEPT}\n{KEPT}\n\nSTYLE\n::cue {{ color: red }}\n\n§"],
        _cues(_VTT_CUES, prose(_xml_escape, ["&nbsp;"], ["<i>§</i>", "<c.gato>§</c>", f"<v {KEPT}>§</v>"])),
    )
)
_ASS_HEAD = f"""[Script Info]
; {KEPT}
Title: {KEPT}
ScriptType: v4.00+

[V4+ Styles]

[Events]
Format: Layer, Start, End, Style, Name, MarginL, MarginR, MarginV, Effect, Text
Comment: 0,0:00:00.00,0:00:00.90,Default,,0,0,0,,{KEPT}
"""
ASS = saved(
    _cues(
        [f"Dialogue: 0,0:00:0¤.00,0:00:0¤.90,Default,{KEPT},0,0,0,,{tags}§¶" for tags in ("", "{\\pos(1,2)}")],
        prose(markup=["{\\c&HFF&}", f"{{{KEPT}}}", "\\h"], wrappers=["{\\i1}§{\\i0}"], signs=["<", "&", "-"]),
    ).map(lambda cues: _ASS_HEAD + cues.replace("\n", "\\N").replace("¶", "\n"))
)

PO_HEADER = r"""msgid ""
msgstr ""
"Project-Id-Version: kiosk 1\n"
"PO-Revision-Date: 2024-01-05 10:00+0000\n"
"Last-Translator: Ana <ana@example.org>\n"
"Language-Team: none\n"
"Language: en\n"
"MIME-Version: 1.0\n"
"Content-Type: text/plain; charset=UTF-8\n"
"Content-Transfer-Encoding: 8bit\n"
"Plural-Forms: nplurals=2; plural=(n != 1);\n"

"""
_PO_FLAGS = {
    "": ["{name}", "<br/>"],
    "#, c-format\n": ["%s", "%d", "%%", "%5.2f"],
    "#, no-wrap, python-format\n": ["%(gato)s", "%(n)d", "%%"],
    "#, python-brace-format\n": ["{name}", "{n:>3}", "{{"],
}


@st.composite
def po_files(draw, is_complete):
    document = PO_HEADER
    for number in range(draw(st.integers(1, 3))):
        flags = draw(one_of(*_PO_FLAGS))
        text = prose(lambda text: json.dumps(text, ensure_ascii=False)[1:-1], [*_PO_FLAGS[flags], "\\n", '"\n"'])
        source = draw(filled(["§", "§\\n", '"\n"§', "_Abrir §"], text))
        target = source if is_complete else ""
        document += draw(one_of("", f"# {KEPT}\n#. {KEPT}\n#: gato.c:1\n")) + flags
        document += draw(one_of("", f'#| msgid "{KEPT}"\n')) + f'msgctxt "{KEPT} {number}"\nmsgid "{source}"\n'
        plural = f'msgid_plural "{source}"\nmsgstr[0] "{target}"\nmsgstr[1] "{target}"\n\n'
        document += draw(one_of(f'msgstr "{target}"\n\n', plural))
    return document + draw(one_of("", f'#~ msgid "{KEPT}"\n#~ msgstr ""\n'))


_XLIFF_1 = (
    '<?xml version="1.0"?>\n<xliff version="1.2" xmlns="urn:oasis:names:tc:xliff:document:1.2">\n'
    f'<file source-language="es" target-language="en" original="a"><!-- {KEPT} --><body>§</body></file></xliff>',
    f'\n <trans-unit id="{KEPT}">\n  <source>{{}}</source>{{}}<note>{KEPT}</note></trans-unit>',
    prose(
        _xml_escape,
        ['<x id="1"/>', f'<ph id="2">{KEPT}</ph>', "<![CDATA[a & b]]>", "&#233;"],
        ['<g id="3">§</g>', '<bpt id="4">&lt;b&gt;</bpt>§<ept id="4">&lt;/b&gt;</ept>'],
    ),
)
_XLIFF_2 = (
    '<xliff version="2.0" xmlns="urn:oasis:names:tc:xliff:document:2.0" srcLang="es" trgLang="en">'
    "<file id='f'>§</file></xliff>",
    f"\n<unit id='u'><notes><note>{KEPT}</note></notes><segment><source>{{}}</source>{{}}</segment></unit>",
    prose(_xml_escape, ['<ph id="1"/>'], ['<pc id="2">§</pc>', '<sc id="3"/>§<ec startRef="3"/>']),
)


@st.composite
def xliff_files(draw, is_complete):
    frame, unit, text = draw(one_of(_XLIFF_1, _XLIFF_2))
    targets = filled(["<target>§</target>"], text) if is_complete else one_of("", "<target/>", "<target> </target>")
    return frame.replace("§", draw(joined(st.builds(unit.format, text, targets), most=3)))


_ICU_TEXT = prose(lambda text: text.replace("'", "''"), ["{name}", "'{'"], signs=["&", "\\", "#", "|"])
_MESSAGES = prose(markup=["{{name}}", "$t(gato)", "%s", "\n"], wrappers=["<b>§</b>"]) | filled(
    [
        "{n, plural, =0 {§} one {# §} other {# gatos}}",
        "El gato {g, select, gato {§} other {{n,plural,other{§}}}} come.",
    ],
    _ICU_TEXT,
    _ICU_TEXT,
)
JSON = saved(
    st.builds(
        lambda a, b, **style: json.dumps(
            {KEPT: a, "@a": {"description": KEPT}, "b": {"c": [b, 1.50, None, True], "d": ""}}, **style
        ),
        _MESSAGES,
        _MESSAGES,
        indent=one_of(None, 2, "\t"),
        ensure_ascii=st.booleans(),
    )
)
