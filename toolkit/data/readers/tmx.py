"""Reads pairs from a translation memory."""

import codecs
import io
import logging
import re
from collections.abc import Iterator
from functools import lru_cache
from itertools import chain, islice, product
from pathlib import Path
from typing import NamedTuple, NoReturn
from xml.parsers import expat

from edgenmt.runtime.io.decoding import decode_stream
from edgenmt.runtime.languages import best_matches, normalize_tag
from edgenmt.runtime.io.columns import settle_languages
from edgenmt.toolkit.data.readers.entries import Entry, Reading
from edgenmt.toolkit.errors import CorpusError

logger = logging.getLogger(__name__)

# These hold the markup of the document that the text came from. A <hi> holds text.
_CODES = {"bpt", "ept", "it", "ph", "ut"}
_GAP = "\0"  # where a code stood alone, such as a line break or a picture; XML cannot hold this character
_GAP_BETWEEN_WORDS = re.compile(r"(?<=[\w.,;:!?])\0+(?=\w)")
_DECLARED_ENCODING = re.compile(rb"""\s*<\?xml[^>]*?encoding\s*=\s*["']([\w.-]+)""")
# XML forbids these, yet Word's line breaks and hyphens reach translation memories as such.
_CONTROL = re.compile(r"[\1-\10\v\f\16-\37]|&#(?:x0*(?:[1-8bcef]|1[\da-f])|0*(?:[1-8]|1[124-9]|2\d|3[01]));", re.I)
_WORD_HYPHENS = {"\x1e": "-", "&#x1e;": "-", "&#30;": "-", "\x1f": "", "&#x1f;": "", "&#31;": ""}
_LONGEST_REFERENCE = 16


class Unit(NamedTuple):
    line: int
    source_language: str  # as the unit or the header gives it
    languages: list[str]
    texts: list[str]


def read_units(stream: io.BufferedReader, path: Path, encoding: str | None) -> Iterator[Unit]:
    parser, held, mended = _Parser(path), "", 0
    for text in decode_stream(stream, str(path), encoding or _declared_encoding(stream.peek())):
        text = held + text
        cut = text.rfind("&", -_LONGEST_REFERENCE)  # a reference may go on in the next chunk
        text, held = (text, "") if cut < 0 or ";" in text[cut:] else (text[:cut], text[cut:])
        text, count = _CONTROL.subn(lambda match: _WORD_HYPHENS.get(match[0].lower(), " "), text)
        mended += count
        yield from parser.feed(text)
    yield from parser.feed(held, is_last=True)
    if mended:
        logger.warning(f"{path}: control characters, which XML forbids, read as spaces or hyphens: {mended:,}")


def _declared_encoding(head: bytes) -> str | None:
    """A declaration that can be read as ASCII is wrong about UTF-16, and UTF-8 is tried first anyway."""
    if not (match := _DECLARED_ENCODING.match(head)) or match[1].lower().startswith(b"utf"):
        return None
    try:  # an editor that saves as UTF-8 leaves the declaration as it was
        if not codecs.getincrementaldecoder("utf-8")().decode(head).isascii():
            return None
    except UnicodeDecodeError:
        pass
    return match[1].decode()


class _Parser:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._expat = expat.ParserCreate("utf-8")  # it is fed decoded text, whatever the declaration says
        self._expat.buffer_text = True
        self._expat.StartElementHandler = self._start_root
        self._expat.EndElementHandler = self._end
        self._expat.CharacterDataHandler = self._text
        self._expat.EntityDeclHandler = self._expat.SkippedEntityHandler = self._refuse_entity
        self._units: list[Unit] = []
        self._unit = Unit(0, "", [], [])
        self._header_language = self._language = ""
        self._parts: list[str] | None = None  # None outside a <seg>
        self._code_depth = self._lines_before = 0
        self._has_started = False

    def feed(self, text: str, is_last: bool = False) -> list[Unit]:
        if not self._has_started:  # nothing may stand before an XML declaration
            self._lines_before += text[: len(text) - len(text := text.lstrip())].count("\n")
            self._has_started = bool(text)
        if is_last and not self._has_started:
            raise CorpusError(f"{self._path} is empty; export the translation memory again")
        try:
            self._expat.Parse(text, is_last)
        except expat.ExpatError as error:
            fault = "the file ends early" if is_last else expat.ErrorString(error.code)
            self._refuse(f"is not well-formed XML ({fault}); mend it there, or export the translation memory again")
        units, self._units = self._units, []
        return units

    @property
    def _line(self) -> int:
        return self._lines_before + self._expat.CurrentLineNumber

    def _start_root(self, name: str, _: dict[str, str]) -> None:
        if name.rpartition(":")[2] != "tmx":
            self._refuse(f"starts with <{name}>, so it is not TMX; export the text as TMX or CSV")
        self._expat.StartElementHandler = self._start

    def _start(self, name: str, attributes: dict[str, str]) -> None:
        name = name.rpartition(":")[2]
        if self._parts is not None:
            if name in ("ph", "ut", "br") and not self._code_depth:
                self._parts.append(_GAP)
            self._code_depth += name in _CODES
        elif name == "seg":
            self._parts = []
        elif name == "tuv":
            self._language = attributes.get("xml:lang") or attributes.get("lang", "")  # TMX 1.1 has the second
        elif name == "tu":
            self._unit = Unit(self._line, attributes.get("srclang", self._header_language), [], [])
        elif name == "header":
            self._header_language = attributes.get("srclang", "")

    def _end(self, name: str) -> None:
        name = name.rpartition(":")[2]
        if self._parts is None:
            if name == "tu":
                self._units.append(self._unit)
        elif name == "seg":
            text, self._parts = "".join(self._parts), None
            self._unit.languages.append(self._language)
            self._unit.texts.append(_GAP_BETWEEN_WORDS.sub(" ", text).replace(_GAP, "") if _GAP in text else text)
        else:
            self._code_depth -= name in _CODES

    def _text(self, text: str) -> None:
        if self._parts is not None and not self._code_depth:
            self._parts.append(text)

    def _refuse_entity(self, name: str, *_: object) -> None:
        self._refuse(f"has the entity &{name};, and entities are never expanded; write its text in its place")

    def _refuse(self, fault: str) -> NoReturn:
        raise CorpusError(f"{self._path}, line {self._line:,}, {fault}") from None


_SAMPLE_UNITS = 10_000
_LACKS_A_LANGUAGE = "a unit that lacks one of the languages"


def read_tmx(stream: io.BufferedReader, path: Path, reading: Reading) -> Iterator[Entry]:
    units = read_units(stream, path, reading.encoding)
    sample = list(islice(units, _SAMPLE_UNITS))
    tags = [normalize_tag(tag) for tag in dict.fromkeys(tag for unit in sample for tag in unit.languages)]
    if not any(tags):
        raise CorpusError(f"{path} has no translation unit with text in a language; export the memory again")
    # Languages that the user gave may first appear far down, so they are checked at the end.
    languages = reading.source_language, reading.target_language
    if not (languages[0] and languages[1]):
        marks = {normalize_tag(unit.source_language) for unit in sample}
        marked = marks.pop() if len(marks) == 1 else ""
        languages = settle_languages(path, tags, marked if best_matches(marked, tags) else None, reading)
    seen: dict[str, None] = {}
    used: tuple[set[str], set[str]] = set(), set()

    @lru_cache(maxsize=1024)
    def places(unit_languages: tuple[str, ...]) -> list[list[int]]:
        tags = [normalize_tag(tag) for tag in unit_languages]
        seen.update(dict.fromkeys(tags))
        found = [best_matches(language or "", tags) for language in languages]
        for side, flag in enumerate(("--src-lang", "--tgt-lang")):
            if len(variants := {tags[index] for index in found[side]}) > 1:
                raise CorpusError(f"{path} has units with both {' and '.join(sorted(variants))}; give one as {flag}")
            used[side].update(variants)
        return [[], []] if found[0] == found[1] else found

    for unit in chain(sample, units):
        sources, targets = places(tuple(unit.languages))
        if not (sources and targets):
            first, second, *_ = *unit.texts, "", ""
            yield Entry(unit.line, first, second, _LACKS_A_LANGUAGE)
        for source, target in product(sources, targets):  # a unit may have alternative translations
            yield Entry(unit.line, unit.texts[source], unit.texts[target])
    settle_languages(path, list(seen), None, reading)
    source_tags, target_tags = (" and ".join(sorted(variants)) for variants in used)
    logger.info(f"{path}: the source is {source_tags}, and the target {target_tags}")
