"""Finds the messages of a JSON catalogue, flat or nested, as i18next, FormatJS, Flutter and browser extensions have."""

import json
import re
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from edgenmt.runtime.documents.excerpt import WORD, Excerpt, MalformedError
from edgenmt.runtime.documents.messages import MessageReader
from edgenmt.runtime.documents.passage import Edit, Languages

_DEEPEST = 100
_TOKEN = re.compile(r'["{}\[\],:]')
_STRING_END = re.compile(r'(?<!\\)(?:\\\\)*"')
_ESCAPE = re.compile(r"\\u[dD][89abAB]..\\u[dD][c-fC-F]..|\\u....|\\.")
# Where each entry is an object with one of the first keys and otherwise only the second, only the first is text.
_TEXT_KEYS = ("message", "defaultMessage")
_NOTE_KEYS = {"description", "placeholders", "id", "meaning", "context", "comment", "note"}
_LANGUAGE_TAG = re.compile(r"[a-z]{2}(?:[-_][A-Za-z0-9]{2,4}){0,2}")


class Entry(NamedTuple):
    """A string value of a catalogue."""

    path: tuple[str | int, ...]  # the keys and indexes that lead to it
    value: Excerpt


def find_edits(document: Excerpt, languages: Languages) -> Iterator[Edit]:
    """Yield an edit for each message."""
    entries = read_entries(document)
    is_ascii = "\\u" in document.text and document.text.lstrip("\ufeff").isascii()
    texts = (entry.value.text for entry in entries)
    reader = MessageReader(document, texts, lambda text: json.dumps(text, ensure_ascii=is_ascii)[1:-1])
    return (reader.read(entry.value).as_edit() for entry in entries)


def read_entries(document: Excerpt) -> list[Entry]:
    """Return a catalogue's messages, without its metadata and its notes for translators."""
    _validate(document.text)
    entries = [entry for entry in _strings(document) if not _is_metadata(entry)]
    fields = defaultdict[object, set[object]](set)
    for path, _ in document.deadline.watch(entries):
        fields[path[0]].add(path[1] if len(path) > 1 else None)
    for key in _TEXT_KEYS:
        if all(names - _NOTE_KEYS == {key} for names in fields.values()):
            return [entry for entry in entries if entry.path[1] == key]
    return entries


def _is_metadata(entry: Entry) -> bool:
    """Tell whether a value is the catalogue's language code, or is under a key such as `$schema` or `@title`."""
    path = entry.path
    if path[-1] in ("locale", "lang", "language") and _LANGUAGE_TAG.fullmatch(entry.value.text):
        return True
    return path[0] == "$schema" or any(isinstance(key, str) and key.startswith("@") for key in path)


def _validate(text: str) -> None:
    text = re.sub(r"\A\ufeff", " ", text)
    try:
        value = json.loads(text, parse_int=str, parse_float=str, object_pairs_hook=lambda _: [])
    except json.JSONDecodeError as error:
        fault = f"is not valid JSON ({error.msg.removesuffix(' at')}); mend it there"
        raise MalformedError.at(text, error.pos, fault) from None
    except RecursionError:
        return  # `_strings` finds the line
    if not isinstance(value, list):
        raise MalformedError.at(text, 0, "is a single JSON value; give a catalogue, which is an object of messages")


def _strings(document: Excerpt) -> Iterator[Entry]:
    """Yield the string values of valid JSON. The standard parser does not say where they stand."""
    text = document.text
    path: list[str | int] = []
    is_key = False
    position = 0
    while token := _TOKEN.search(text, position):
        document.deadline.check()
        position = token.end()
        if token[0] == '"' and (closing := _STRING_END.search(text, position)):
            value = document.slice(position, closing.end() - 1).substitute(_ESCAPE, _decode)
            position = closing.end()
            if is_key:
                path[-1] = value.text
            else:
                yield Entry(tuple(path), value)
        elif token[0] in "{[":
            path.append("" if token[0] == "{" else 0)
            if len(path) > _DEEPEST:
                raise MalformedError.at(text, position, f"nests over {_DEEPEST} deep; give a catalogue of messages")
        elif token[0] in "}]":
            path.pop()
        elif token[0] == "," and isinstance(path[-1], int):
            path[-1] += 1
        is_key = token[0] in "{," and isinstance(path[-1], str)


def _decode(escape: re.Match[str]) -> str:
    character: str = json.loads(f'"{escape[0]}"')
    return WORD if "\ud800" <= character <= "\udfff" else character  # half a character stays as typed
