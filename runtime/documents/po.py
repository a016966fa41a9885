"""Reads gettext's PO files, and fills their empty entries.

Babel and polib write a whole catalogue anew and keep no offsets, so neither could leave the rest as typed.
"""

import gettext
import re
import textwrap
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

from edgenmt.runtime.documents.excerpt import Excerpt, MalformedError, line_end_of
from edgenmt.runtime.documents.messages import BRACES, JAVA, PRINTF, FormatString, MessageReader, check_language
from edgenmt.runtime.documents.passage import Edit, Languages, Passage
from edgenmt.runtime.languages import known_language

CREDITS = ("translator-credits", "translator_credits")  # a message for the translator's name, not a translation

_STRING = r'"[^"\\\r\n]*(?:\\.[^"\\\r\n]*)*"'
_TOKEN = re.compile(
    rf"[\s\ufeff]*(?:(?P<comment>#[^\r\n]*)|(?P<string>{_STRING})"
    r"|(?P<keyword>msgctxt|msgid_plural|msgid|msgstr(?:\[\d{1,2}\])?)|(?P<other>\S)|\Z)"
)
_ENCODED = re.compile(r'"\s*"|(?P<bytes>(?:\\[0-7]{1,3}|\\x[0-9A-Fa-f]{1,2}){1,100})|\\(?P<letter>.)')
_ESCAPED = dict(zip('ntrabfv\\"', '\n\t\r\a\b\f\v\\"', strict=True))
_ESCAPES = {code: f"\\{code:03o}" for code in range(32)} | {ord(c): f"\\{letter}" for letter, c in _ESCAPED.items()}
_FOLLOWERS = {"": ("msgctxt", "msgid"), "msgctxt": ("msgid",), "msgid": ("msgid_plural", "msgstr")}
_FOLLOWERS["msgid_plural"] = ("msgstr[0]",)
_WIDTH = 79  # gettext's

_PRINTF_LANGUAGES = "c objc python php perl ruby javascript awk lua tcl go d elisp java-printf gcc-internal"
_FORMAT_STRINGS = {
    **{f"{name}-format": PRINTF for name in _PRINTF_LANGUAGES.split()},
    **{f"{name}-format": BRACES for name in ("python-brace", "csharp", "c++", "rust")},
    "java-format": JAVA,
}
_PLURAL_FORMS = re.compile(r"nplurals\s*=\s*([1-9])\s*;\s*plural\s*=([^;]+)")


class Field(NamedTuple):
    """A keyword of an entry, with its strings."""

    start: int
    end: int
    value: Excerpt  # decoded


@dataclass
class Entry:
    """One message of a catalogue, with its translations."""

    fields: dict[str, Field] = field(default_factory=dict)  # by keyword
    flags: list[str] = field(default_factory=list)
    flags_at: int | None = None  # the offset after `#,`
    previous_at: int | None = None  # the offset of the first `#|`, which the flags must precede

    @property
    def is_header(self) -> bool:
        return not self.fields["msgid"].value.text and "msgctxt" not in self.fields

    @property
    def sources(self) -> list[Excerpt]:
        """The singular, and the plural if there is one."""
        return [self.fields[keyword].value for keyword in ("msgid", "msgid_plural") if keyword in self.fields]

    @property
    def targets(self) -> list[Field]:
        return [value for keyword, value in self.fields.items() if keyword.startswith("msgstr")]


class PluralRule(NamedTuple):
    """A language's plural forms."""

    forms: int
    of_one: int  # the form that 1 takes
    is_only_one: bool  # no larger number takes that form, as 21 does in Russian
    of_many: int

    @classmethod
    def parse(cls, plural_forms: str) -> "PluralRule | None":
        """Read the header field `Plural-Forms`. A template's, or a faulty one, gives None."""
        if not (match := _PLURAL_FORMS.search(plural_forms)):
            return None
        try:
            one, *larger = map(gettext.c2py(match[2].strip()), range(1, 200))
        except (ValueError, ZeroDivisionError):
            return None
        return cls(int(match[1]), one, one not in larger, larger[3])


def header_field(header: str, name: str) -> str:
    """Return the value of a field of a catalogue's header, which is empty if there is none."""
    return match[1].strip() if (match := _find_field(header, name)) else ""


def read_entries(document: Excerpt) -> Iterator[Entry]:
    """Yield a catalogue's entries, except obsolete ones."""
    entry = Entry()
    last = ""  # keyword
    for token, value in _statements(document):
        is_complete = last.startswith("msgstr")
        if is_complete and not token["keyword" if value else "comment"].startswith("msgstr"):
            yield entry
            entry, last = Entry(), ""
        if value:
            expected = _FOLLOWERS.get(last) or ("msgid" if last == "msgstr" else f"msgstr[{len(entry.targets)}]",)
            if (last := token["keyword"]) not in expected:
                fault = f"has {last} where {' or '.join(expected)} belongs; mend the entry"
                raise MalformedError.at(document.text, value.start, fault)
            entry.fields[last] = value
        elif last:
            break
        elif token["comment"].startswith("#~"):  # the comments so far were an obsolete entry's
            entry = Entry()
        elif token["comment"].startswith("#,"):
            entry.flags += token["comment"][2:].replace(",", " ").split()
            entry.flags_at = token.start("comment") + 2
        elif token["comment"].startswith("#|") and entry.previous_at is None:
            entry.previous_at = token.start("comment")
    if last.startswith("msgstr"):
        yield entry
    elif last:
        raise MalformedError.at(document.text, entry.fields[last].start, "has an entry with no msgstr; complete it")


def _statements(document: Excerpt) -> Iterator[tuple[re.Match[str], Field | None]]:
    """Yield each comment, and each keyword with its field."""
    text = document.text
    tokens = document.deadline.watch(_TOKEN.finditer(text))
    token = next(tokens)
    while token.lastgroup:
        head, token = token, next(tokens)
        if head["comment"]:
            yield head, None
            continue
        start = end = token.start("string")
        while head["keyword"] and token["string"]:
            end, token = token.end(), next(tokens)
        if start == end:
            faulty = token if head["keyword"] and token["other"] else head
            fault = "has a string that does not end" if faulty["other"] == '"' else "is not PO"
            raise MalformedError.at(text, faulty.end(), f'{fault}; write each entry as msgid "..." and msgstr "..."')
        encoded = document.slice(start + 1, end - 1)
        yield head, Field(head.start("keyword"), end, encoded.substitute(_ENCODED, partial(_decode, encoded)))


def _decode(encoded: Excerpt, match: re.Match[str]) -> str:
    """Decode an escape. The gap between two strings of one field is nothing."""
    try:
        if match["bytes"]:
            codes = match["bytes"].split("\\")[1:]
            return bytes(int(code[1:], 16) if code[0] == "x" else int(code, 8) for code in codes).decode()
        return _ESCAPED[match["letter"]] if match["letter"] else ""
    except (KeyError, ValueError):
        fault = f"has the invalid escape {match[0][:4]}; write a backslash as \\\\"
        raise MalformedError.at(encoded.typed, encoded.typed_offset(match.start()), fault) from None


def find_edits(document: Excerpt, languages: Languages) -> Iterator[Edit]:
    """Yield the edits that fill each empty translation and mark it fuzzy, and that complete a template's header."""
    entries = list(read_entries(document))
    header = next((entry for entry in entries if entry.is_header), None)
    fields = header.targets[0].value.text if header else ""
    language = header_field(fields, "Language")
    plural_forms = header_field(fields, "Plural-Forms")
    additions = {}
    if not language and known_language(languages.target):
        additions["Language"] = languages.target.replace("-", "_")
    if "charset=" not in (content_type := header_field(fields, "Content-Type")) or "=CHARSET" in content_type:
        additions["Content-Type"] = "text/plain; charset=UTF-8"
    if not PluralRule.parse(plural_forms) and (plural_forms or any(len(entry.sources) > 1 for entry in entries)):
        additions["Plural-Forms"] = plural_forms = _usual_plural_forms(language or languages.target)
    rule = PluralRule.parse(plural_forms)
    reader = MessageReader(document, (source.text for entry in entries for source in entry.sources))
    line_end = line_end_of(document.text)
    edits = [edit for entry in document.deadline.watch(entries) for edit in _fill(entry, rule, reader, line_end)]
    if edits:
        check_language("target", language, languages.target, [each for edit in edits for each in edit.passages])
        edits = [*_complete_header(document, header, additions, line_end), *edits]
    return iter(sorted(edits, key=lambda edit: edit.start))


def _usual_plural_forms(language: str) -> str:
    from babel import UnknownLocaleError
    from babel.messages.plurals import get_plural

    try:
        return str(get_plural(language.replace("-", "_")))
    except (ValueError, UnknownLocaleError):
        return str(get_plural("en"))


def _fill(entry: Entry, rule: PluralRule | None, reader: MessageReader, line_end: str) -> Iterator[Edit]:
    """Yield the edits for an entry that has an empty translation."""
    sources, targets = entry.sources, entry.targets
    if all(target.value.text for target in targets) or sources[0].text in ("", *CREDITS):
        return
    syntax = next((_FORMAT_STRINGS[flag] for flag in entry.flags if flag in _FORMAT_STRINGS), None)
    by_keyword = {"msgstr": 0}  # the source that each translates
    if rule and len(sources) > 1:
        singular = rule.of_one if _has_singular(rule, sources, syntax) else None
        by_keyword = {f"msgstr[{form}]": int(form != singular) for form in range(rule.forms)}
    empty = {
        key: side for key, side in by_keyword.items() if not (key in entry.fields and entry.fields[key].value.text)
    }
    if not empty:
        return
    if entry.flags_at is None:
        start = min(each.start for each in entry.fields.values()) if entry.previous_at is None else entry.previous_at
        yield Edit.constant(start, start, f"#, fuzzy{line_end}")
    elif "fuzzy" not in entry.flags:
        yield Edit.constant(entry.flags_at, entry.flags_at, " fuzzy," if entry.flags else " fuzzy")
    passages = {side: reader.read(sources[side].as_new_original(), syntax) for side in sorted(set(empty.values()))}
    unclaimed = dict(passages)  # several forms may share the plural's translation
    for keyword, side in empty.items():
        old = entry.fields.get(keyword)
        start, end = (old.start, old.end) if old else (targets[-1].end,) * 2
        write = partial(_write_field, "" if old else line_end, keyword, passages[side], line_end)
        yield Edit(start, end, write, unclaimed.pop(side).with_inner if side in unclaimed else ())
    # A template has two forms, even for a language with one.
    kept, surplus = targets[: len(by_keyword)], targets[len(by_keyword) :]
    if surplus and not any(target.value.text for target in surplus):
        yield Edit.constant(kept[-1].end, surplus[-1].end, "")


def _has_singular(rule: PluralRule, sources: Sequence[Excerpt], syntax: FormatString | None) -> bool:
    """Tell whether the form that 1 takes can translate the singular. If 21 takes it too, it must show the number."""
    directive = (syntax or PRINTF).directive
    singular, plural = ([match[0] for match in directive.finditer(source.text)] for source in sources)
    return rule.is_only_one or (rule.forms > 1 and singular == plural)


def _write_field(before: str, keyword: str, passage: Passage, line_end: str) -> str:
    """Write a translation as gettext does: on the keyword's line if it fits, and else wrapped below it."""
    lines = [line.translate(_ESCAPES) for line in re.findall(r"[^\n]*\n|[^\n]+", passage.write())]
    if len(lines) > 1 or len(f'{keyword} "{"".join(lines)}"') > _WIDTH:
        wrapper = textwrap.TextWrapper(
            _WIDTH - 2, drop_whitespace=False, break_long_words=False, break_on_hyphens=False
        )
        lines = ["", *(part for line in lines for part in wrapper.wrap(line))]
    return f"{before}{keyword} " + line_end.join(f'"{line}"' for line in lines or [""])


def _find_field(header: str, name: str) -> re.Match[str] | None:
    return re.search(f"^{name}:(.*)", header, re.MULTILINE | re.IGNORECASE)


def _complete_header(document: Excerpt, header: Entry | None, fields: dict[str, str], line_end: str) -> Iterator[Edit]:
    """Yield the edits that set fields of the header, without which gettext would refuse the translations."""
    lines = {name: f'{line_end}"{name}: {value}\\n"' for name, value in fields.items()}
    if not header:
        start = int(document.text.startswith("\ufeff"))
        yield Edit.constant(start, start, f'msgid ""{line_end}msgstr ""{"".join(lines.values())}{line_end * 2}')
        return
    old = header.targets[0]
    for name, value in fields.items():
        if found := _find_field(old.value.text, name):
            start, end = map(old.value.typed_offset, found.span(1))
            yield Edit.constant(start, end, f" {value}")
            del lines[name]
    if lines:
        separator = f'{line_end}"\\n"' if old.value.text[-1:] not in ("", "\n") else ""
        yield Edit.constant(old.end, old.end, separator + "".join(lines.values()))
