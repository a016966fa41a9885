"""The document formats, and how a file's name or first lines tell which one it has."""

import re
from collections.abc import Sequence
from pathlib import PurePath
from typing import NamedTuple

from edgenmt.runtime.errors import InputError
from edgenmt.runtime.io.text_files import inner_suffix
from edgenmt.runtime.options import TextFormat


class Format(NamedTuple):
    """A document format that can be translated."""

    title: str
    suffixes: tuple[str, ...]
    reader: str  # the module of this package, and its function that finds a document's edits
    signature: str = ""  # a pattern for a line near the start that prose does not have


FORMATS: dict[TextFormat, Format] = {
    "html": Format("HTML", (".html", ".htm", ".xhtml"), "", r"(?i:<!DOCTYPE html|<html[\s>])"),  # the pipeline reads it
    "markdown": Format("Markdown", (".md", ".markdown"), "markdown.find_edits"),
    "srt": Format("SRT", (".srt",), "subtitles.find_srt_edits", r"\d+:\d\d:\d\d,\d+ --> \d"),
    "vtt": Format("WebVTT", (".vtt", ".webvtt"), "subtitles.find_vtt_edits", r"WEBVTT(?:\s|$)"),
    "ass": Format("ASS", (".ass", ".ssa"), "subtitles.find_ass_edits", r"\[Script Info\]"),
    "po": Format("PO", (".po", ".pot"), "po.find_edits", 'msgid "'),
    "xliff": Format("XLIFF", (".xlf", ".xliff"), "xliff.find_edits", r"(?:<\?xml[^>]*>\s*)?<xliff\s"),
    "json": Format("JSON", (".json", ".arb"), "json.find_edits", r'\{$|(?:\[\s*)?\{\s*"[^"]*"\s*:'),
}

# Translating these line by line would change their keys or their syntax. No ending here is a language's code.
_UNHANDLED = {
    "TMX": ".tmx",
    "XML": ".xml .resx .ttml .dfxp .svg .sdlxliff .mqxliff .stringsdict .plist",
    "YAML": ".yaml .yml",
    "a table": ".csv .xlsx .xls .ods",
    "JSON Lines": ".jsonl .ndjson",
    "a file of keys and values": ".properties .strings .xcstrings .ini .toml .ftl .json5 .jsonc",
    "a compiled catalogue": ".mo",
    "a word processor's or a publisher's file": ".docx .doc .odt .rtf .pptx .pdf .epub",
    "markup other than HTML or Markdown": ".rst .tex .adoc .mdx .qmd .rmd .ipynb",
    "source code": ".php .js .mjs .jsx .tsx .vue .svelte .py",
    "subtitles other than SRT, WebVTT or ASS": ".sbv .sub .scc",
}
_XML = r"<\?xml\s|<tmx\s"
_SIGNATURE_WITHIN = 50  # lines; a PO file starts with comments
_AS_TEXT = "give --input-format text to translate each line whole"


def format_of(file_name: str | PurePath) -> TextFormat:
    """Return the format that a file's ending names, which is `text` for an unknown one.

    Raises `InputError` for the ending of a structured format that cannot be translated.
    """
    suffix = inner_suffix(PurePath(file_name)).lower()
    for title, suffixes in _UNHANDLED.items():
        if suffix in suffixes.split():
            raise InputError(_unhandled(f"{file_name}, from line 1,", title))
    return next((name for name, known in FORMATS.items() if suffix in known.suffixes), "text")


def require_plain_text(lines: Sequence[str], name: str) -> None:
    """Refuse a file whose first lines show a structured format, although its name does not."""
    # A comment or a cue's number may precede the signature.
    numbered = enumerate(map(str.strip, lines[:_SIGNATURE_WITHIN]), 1)
    filled = [(number, line) for number, line in numbered if line and not (line[0] == "#" or line.isdecimal())]
    if not filled:
        return
    number, line = filled[0]
    start = " ".join(line for _, line in filled[:2]) if line.startswith("<") else line
    for text_format, known in FORMATS.items():
        if known.signature and re.match(known.signature, start):
            raise InputError(
                f"{name}, line {number}, looks like {known.title}; give --input-format {text_format}, or {_AS_TEXT}"
            )
    if re.match(_XML, line):
        raise InputError(_unhandled(f"{name}, from line {number},", "XML"))


def _unhandled(place: str, title: str) -> str:
    return f"{place} is {title}, which cannot be translated; convert it to XLIFF or PO, or {_AS_TEXT}"
