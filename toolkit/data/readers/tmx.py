"""Reads pairs from a translation memory in TMX."""

import html
import logging
import re
from collections.abc import Iterable, Iterator
from functools import lru_cache
from itertools import chain, islice, product
from pathlib import Path
from typing import NamedTuple, NoReturn
from xml.parsers import expat

from edgenmt.runtime.io.columns import LANGUAGE_FLAGS, ReadOptions, resolve_languages
from edgenmt.runtime.languages import best_matches, normalize_tag
from edgenmt.runtime.text.words import UNSPACED
from edgenmt.toolkit.data.corpus import RawPair
from edgenmt.toolkit.errors import CorpusError

logger = logging.getLogger(__name__)

_SAMPLE_UNITS = 10_000
# Expat scans an unfinished comment or tag again with each chunk, which takes quadratic time.
_MAX_TOKEN_BYTES = 8_000_000
# XML forbids these, yet Word's line breaks and hyphens reach translation memories as such.
_CONTROL = re.compile(r"[\1-\10\v\f\16-\37]|&#(?:x0*(?:[1-8bcef]|1[\da-f])|0*(?:[1-8]|1[124-9]|2\d|3[01]));", re.I)
_WORD_HYPHENS = {"\x1e": "-", "&#x1e;": "-", "&#30;": "-", "\x1f": "", "&#x1f;": "", "&#31;": ""}
_LONGEST_REFERENCE = 16

# Inline codes hold the markup of the document that the text came from.
_STANDALONE_CODES = ("ph", "ut", "br")
_INLINE_CODES = ("bpt", "ept", "it", *_STANDALONE_CODES)
_ASIDE_TYPES = ("fnote", "enote", "image", "index", "alt")  # their content is not part of the sentence
_FORMATTING = re.compile(r"[<>\\]|&\w+;|^[^{]*}|{[^{}]*$|^$")  # HTML, RTF, a tool's own entity, or nothing
_LINE_BREAK_CODE = re.compile(r"</?(br|p|div|li|lb)\b|\\(n|r|line|par|tab)\b", re.IGNORECASE)
_SOFT_HYPHEN_CODE = re.compile(r"\xad|\u200b|\\-|<wbr ?/?>", re.IGNORECASE)
# These mark a dropped code until its neighbours are known. XML cannot hold either character.
_GAP = "\0"
_LINE_BREAK = "\1"
# The letters of scripts without spaces, and the CJK punctuation, symbols and full-width forms that stand among them.
_UNSPACED = f"{UNSPACED.pattern[1:-1]}\u3000-\u33ff\uff00-\uffef"
_MARK_WITHOUT_SPACE = re.compile(rf"(?<=[{_UNSPACED}])[\x00\x01]+(?=[{_UNSPACED}])")
_MARK_WITH_SPACE = re.compile(r"\x01(?![.,;:!?)\]])|(?<=[\w.,;:!?)\]»”])\x00+(?=[\w¿¡(\[«“])")


class Unit(NamedTuple):
    """A translation unit, `<tu>`: the same text in several languages."""

    line: int
    source_language: str  # as the unit or the header gives it
    languages: list[str]
    texts: list[str]


def read_tmx(chunks: Iterable[str], path: Path, options: ReadOptions) -> Iterator[RawPair]:
    """Yield each unit's pairs. Languages that `options` leaves open are chosen from the first units."""
    units = _read_units(chunks, path)
    sample = list(islice(units, _SAMPLE_UNITS))
    tags = [normalize_tag(tag) for tag in dict.fromkeys(tag for unit in sample for tag in unit.languages)]
    if not any(tags):
        raise CorpusError(f"{path} has no translation unit with text in a language; export the memory again")
    # Languages that the user gave may first appear far down, so they are checked at the end.
    if not all(options.languages):
        marks = {normalize_tag(unit.source_language) for unit in sample}
        marked = marks.pop() if len(marks) == 1 else ""
        resolve_languages(path, tags, marked if best_matches(marked, tags) else None, options)
    seen: dict[str, None] = {}
    used: tuple[set[str], set[str]] = set(), set()

    @lru_cache(maxsize=1024)
    def find_sides(unit_languages: tuple[str, ...]) -> list[list[int]]:
        """The positions of the source texts, and of the target texts, in a unit with these languages."""
        tags = [normalize_tag(tag) for tag in unit_languages]
        seen.update(dict.fromkeys(tags))
        found = [best_matches(language or "", tags) for language in options.languages]
        for side, flag in enumerate(LANGUAGE_FLAGS):
            if len(variants := {tags[index] for index in found[side]}) > 1:
                raise CorpusError(f"{path} has units with both {' and '.join(sorted(variants))}; give one as {flag}")
            used[side].update(variants)
        return [[], []] if found[0] == found[1] else found

    for unit in chain(sample, units):
        sources, targets = find_sides(tuple(unit.languages))
        if not (sources and targets):
            first, second, *_ = *unit.texts, "", ""
            yield RawPair(unit.line, first, second, "a unit that lacks one of the languages")
        for source, target in product(sources, targets):  # a unit may have alternative translations
            yield RawPair(unit.line, unit.texts[source], unit.texts[target])
    resolve_languages(path, list(seen), None, options)
    source_tags, target_tags = (" and ".join(sorted(variants)) for variants in used)
    logger.info(f"{path}: the source is {source_tags}, and the target {target_tags}")


def _read_units(chunks: Iterable[str], path: Path) -> Iterator[Unit]:
    """Parse the text into units, after replacing the control characters that Expat would refuse."""
    parser = _Parser(path)
    held = ""
    replaced = 0
    for text in chunks:
        text = held + text
        cut = text.rfind("&", -_LONGEST_REFERENCE)  # a character reference may go on in the next chunk
        held = "" if cut < 0 or ";" in text[cut:] else text[cut:]
        text, count = _CONTROL.subn(lambda match: _WORD_HYPHENS.get(match[0].lower(), " "), text.removesuffix(held))
        replaced += count
        yield from parser.feed(text)
    yield from parser.feed(held, is_last=True)
    if replaced:
        logger.warning(f"{path}: control characters, which XML forbids, read as spaces or hyphens: {replaced:,}")


def _code_as_text(code: str, kind: str) -> str:
    """Convert a TMX inline code to text: keep `%s` and the like, decode an entity, and leave a marker for markup."""
    if kind in _ASIDE_TYPES:
        return _GAP
    character = html.unescape(code) if re.fullmatch(r"&#?\w+;", code) else code
    if _SOFT_HYPHEN_CODE.fullmatch(character):
        return ""
    if kind in ("br", "lb") or code.isspace() or _LINE_BREAK_CODE.search(code) or character in ("\n", "\r"):
        return _LINE_BREAK
    return _GAP if character == code and _FORMATTING.search(code) else character


class _Parser:
    """Turns chunks of TMX into units, with Expat."""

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
        self._open_codes: list[tuple[int, str]] = []  # where each begins in `_parts`, and its type
        self._lines_before = self._bytes_fed = self._bytes_parsed = 0
        self._has_started = False

    def feed(self, text: str, is_last: bool = False) -> list[Unit]:
        """Parse more text, and return the units that it completes."""
        if not self._has_started:  # nothing may stand before an XML declaration
            self._lines_before += text.count("\n") - text.lstrip().count("\n")
            text = text.lstrip()
            self._has_started = bool(text)
        if is_last and not self._has_started:
            raise CorpusError(f"{self._path} is empty; export the translation memory again")
        try:
            self._expat.Parse(text, is_last)
        except expat.ExpatError as error:
            fault = "the file ends early" if is_last else expat.ErrorString(error.code)
            self._refuse(f"is not well-formed XML ({fault}); mend it there, or export the translation memory again")
        self._bytes_fed += len(text.encode())
        self._bytes_parsed = max(self._bytes_parsed, self._expat.CurrentByteIndex)
        if self._bytes_fed - self._bytes_parsed > _MAX_TOKEN_BYTES:
            self._refuse(f"has a comment or a tag too long for the limit of {_MAX_TOKEN_BYTES / 1e6:g} MB; remove it")
        units = self._units
        self._units = []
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
            if name in _INLINE_CODES:
                self._open_codes.append((len(self._parts), attributes.get("type", name)))
            elif name == "sub" and self._open_codes:  # a separate flow of text, such as a footnote's
                self._open_codes[-1] = self._open_codes[-1][0], "fnote"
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
            text = "".join(self._parts)
            if _GAP in text or _LINE_BREAK in text:
                text = _MARK_WITH_SPACE.sub(" ", _MARK_WITHOUT_SPACE.sub("", text))
            self._parts = None
            self._unit.languages.append(self._language)
            self._unit.texts.append(text.replace(_GAP, "").replace(_LINE_BREAK, ""))
        elif name in _INLINE_CODES:
            start, kind = self._open_codes.pop()
            code = "".join(self._parts[start:])
            self._parts[start:] = [_code_as_text(code, kind)] if name in _STANDALONE_CODES else []

    def _text(self, text: str) -> None:
        if self._parts is not None:
            self._parts.append(text)

    def _refuse_entity(self, name: str, *_: object) -> None:
        self._refuse(f"has the entity &{name};, and entities are never expanded; write its text in its place")

    def _refuse(self, fault: str) -> NoReturn:
        raise CorpusError(f"{self._path}, line {self._line:,}, {fault}") from None
