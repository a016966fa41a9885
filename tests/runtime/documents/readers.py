"""Reads documents with other projects' parsers. Each reader returns a document's structure, and its texts."""

import html
import json
import re
import shutil
import subprocess
from collections import Counter
from html.parser import HTMLParser
from xml.etree import ElementTree

import polib
import pysubs2
from markdown_it import MarkdownIt
from pyicumessageformat import Parser

from tests.conftest import skip_outside_ci

_MARKDOWN = MarkdownIt("commonmark").enable(["table", "strikethrough"])


def read_html(document):
    structure, texts = [], []
    parser = HTMLParser()
    parser.handle_starttag = lambda tag, attributes: structure.append(repr((tag, attributes)))
    parser.handle_endtag = parser.handle_comment = structure.append
    parser.handle_data = texts.append
    parser.feed(document)
    parser.close()
    return Counter(structure), ["".join(texts)]


def read_markdown(document):
    structure, texts = [], []
    for block in _MARKDOWN.parse(document):
        if block.type == "inline":
            inline, words = Counter(), []
            _read_inline(block.children, inline, words)
            structure.append(inline)
            texts.append("".join(words))
        elif block.type == "html_block":
            tags, words = read_html(block.content)
            structure.append(tags)
            texts += words
        else:
            structure.append((block.type, block.markup, block.info, block.attrs, block.content))
    return structure, texts


def _read_inline(tokens, structure, words):
    for token in tokens or ():
        if token.type in ("text", "text_special", "softbreak"):
            words.append(token.content or " " * (token.type == "softbreak"))
        else:
            structure[token.type, repr(token.attrs), "" if token.type == "image" else token.content] += 1
            _read_inline(token.children, structure, words)


def read_srt(document):
    """pysubs2 forgives a blank line or an arrow inside a cue, which a player does not, so they are counted too."""
    cues = pysubs2.SSAFile.from_string(document, "srt", keep_html_tags=True, newline=None)
    blocks = re.split(r"\n\s*\n", document.strip())
    structure = [(cue.start, cue.end, sorted(re.findall("</?[a-z][^<>]*>", cue.text))) for cue in cues]
    texts = [re.sub(r"\\N", " ", cue.text) for cue in cues]
    return (structure, len(blocks), re.findall(".*-->.*", document)), texts


def read_vtt(document):
    cues = pysubs2.SSAFile.from_string(document, "vtt", keep_html_tags=True)
    blocks = re.split(r"\n\s*\n", document.strip())
    tags = sorted(re.findall("<[^>]*>?", document))
    texts = [html.unescape(cue.text.replace("\\N", " ")) for cue in cues]
    return ([(cue.start, cue.end) for cue in cues], len(blocks), re.findall(".*-->.*", document), tags), texts


def read_ass(document):
    script = pysubs2.SSAFile.from_string(document, "ass")
    events = [{**event.as_dict(), "text": sorted(re.findall("{[^}]*}?", event.text))} for event in script]
    return (script.info, events, document.count("\n")), [event.plaintext for event in script]


def check_with_msgfmt(document):
    if not shutil.which("msgfmt"):
        skip_outside_ci("gettext is not installed")
    command = ["msgfmt", "--check", "--use-fuzzy", "--output-file=-", "-"]
    done = subprocess.run(command, input=document.encode(), capture_output=True)
    assert done.returncode == 0, done.stderr.decode()


def read_po(document):
    """The texts are the translations, or the sources where there are none."""
    check_with_msgfmt(document)
    catalogue = polib.pofile(document)
    structure = [
        (entry.msgctxt, entry.msgid, entry.msgid_plural, entry.comment, entry.tcomment, set(entry.flags) - {"fuzzy"})
        for entry in catalogue
    ]
    forms = ((entry.msgid, form) for entry in catalogue for form in entry.msgstr_plural.values() or [entry.msgstr])
    return (catalogue.metadata, structure), [form or source for source, form in forms]


def read_xliff(document):
    """The texts are the targets, or the sources where there are none."""
    structure, texts = [], []
    for unit in ElementTree.fromstring(document).iterfind(".//{*}source/.."):
        source, *targets = [*unit.findall("{*}source"), *unit.findall("{*}target")]
        assert len(targets) <= 1
        side = targets[0] if targets and "".join(targets[0].itertext()).strip() else source
        codes = sorted((code.tag, sorted(code.attrib.items())) for code in side.iterfind(".//*"))
        structure.append((unit.get("id"), "".join(source.itertext()), codes))
        texts.append("".join(side.itertext()))
    return structure, texts


def read_json(document):
    texts = []

    def icu_outline(nodes):
        texts.extend(node for node in nodes if isinstance(node, str))
        return sorted(
            (node["name"], [(key, icu_outline(branch)) for key, branch in node.get("options", {}).items()])
            for node in nodes
            if isinstance(node, dict)
        )

    def outline(value):
        if isinstance(value, dict):
            return [(key, outline(item)) for key, item in value.items()]
        if isinstance(value, list):
            return list(map(outline, value))
        if not isinstance(value, str):
            return value
        return icu_outline(Parser().parse(value)) if re.search(", ?(plural|select),", value) else texts.append(value)

    return outline(json.loads(document)), texts
