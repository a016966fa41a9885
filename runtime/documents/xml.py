"""Finds the elements of an XML document with their exact offsets, and changes attributes in place."""

import html
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import NoReturn
from xml.parsers import expat

from edgenmt.runtime.documents.excerpt import Excerpt, MalformedError

# These patterns run only on text that Expat has accepted.
_NO_ELEMENT = r"<!--.*?-->|<\?.*?\?>|<!\[CDATA\[(?P<cdata>.*?)\]\]>"
_VALUE = r""""[^"]*"|'[^']*'"""
_TAG = rf"<(?P<end>/?)(?P<name>[^\s/>]+)(?P<attributes>(?:\s+[^\s=]+\s*=\s*(?:{_VALUE}))*)\s*(?P<empty>/?)>"
_MARKUP = re.compile(f"{_NO_ELEMENT}|{_TAG}", re.DOTALL)
_ATTRIBUTE = re.compile(rf"(?<=\s)([^\s=]+)\s*=\s*({_VALUE})")
_SPECIAL = re.compile("[&<>]")
_BYTES_AT_ONCE = 1 << 20


@dataclass(slots=True, eq=False)
class Element:
    """An element. Until its end tag is found, it ends with its start tag."""

    tag: re.Match[str]  # the start tag
    name: str  # without a namespace's prefix
    attributes: dict[str, str]
    parent: "Element | None"
    content_end: int
    end: int
    children: dict[str, "Element"] = field(default_factory=dict)  # the last one of each name

    @property
    def start(self) -> int:
        return self.tag.start()

    @property
    def content_start(self) -> int:
        return self.tag.end()

    def start_tag_with(self, attributes: Mapping[str, str]) -> str:
        """Return the start tag as typed, but with these attributes set and without a closing slash."""
        missing = {name: f'"{html.escape(value)}"' for name, value in attributes.items()}
        typed = _ATTRIBUTE.sub(
            lambda old: f"{old[1]}={missing.pop(old[1])}" if old[1] in missing else old[0], self.tag["attributes"]
        )
        return f"<{self.tag['name']}{typed}{''.join(f' {name}={value}' for name, value in missing.items())}>"


def require_well_formed(document: Excerpt) -> int:
    """Refuse a document that is not well-formed or that has entities, and return the offset of its root element."""
    text = document.text
    blank = len(text) - len(text.lstrip("\ufeff \t\r\n"))  # Expat allows nothing before the declaration
    data = text[blank:].encode()
    parser = expat.ParserCreate("utf-8")  # it is fed decoded text, whatever the declaration says
    root = 0

    def offset() -> int:
        return blank + len(data[: max(0, parser.CurrentByteIndex)].decode(errors="ignore"))

    def note_root(*_: object) -> None:
        nonlocal root
        root = offset()
        parser.StartElementHandler = None

    def refuse_entity(name: str, *_: object) -> NoReturn:
        fault = f"has the entity &{name};, and entities are never expanded; write its text in its place"
        raise MalformedError.at(text, offset(), fault)

    parser.StartElementHandler = note_root
    parser.EntityDeclHandler = parser.SkippedEntityHandler = refuse_entity
    try:
        for start in document.deadline.watch(range(0, len(data), _BYTES_AT_ONCE)):
            parser.Parse(data[start : start + _BYTES_AT_ONCE])
        parser.Parse(b"", True)
    except expat.ExpatError as error:
        fault = f"is not well-formed XML ({expat.ErrorString(error.code)}); mend it there"
        raise MalformedError.at(text, offset(), fault) from None
    return root


def walk(xml: Excerpt, start: int = 0) -> Iterator[tuple[Element, bool]]:
    """Yield each element of well-formed XML twice: with False at its start, and with True at its end."""
    current: Element | None = None
    for tag in xml.deadline.watch(_MARKUP.finditer(xml.text, start)):
        if tag["name"] and not tag["end"]:
            attributes = {name: html.unescape(value[1:-1]) for name, value in _ATTRIBUTE.findall(tag["attributes"])}
            current = Element(tag, tag["name"].rpartition(":")[2], attributes, current, tag.end(), tag.end())
            if current.parent:
                current.parent.children[current.name] = current
            yield current, False
        if current and tag["end"]:
            current.content_end, current.end = tag.span()
        if current and (tag["end"] or tag["empty"]):
            yield current, True
            current = current.parent


def content_of(document: Excerpt, element: Element) -> Excerpt:
    """Return an element's content as XML without comments, and with any CDATA section written as escaped text."""
    content = document.slice(element.content_start, element.content_end)

    def replacements() -> Iterator[tuple[int, int, str]]:
        for match in _MARKUP.finditer(content.text):
            if match["cdata"]:
                yield match.start(), match.start("cdata"), ""
                for special in _SPECIAL.finditer(content.text, *match.span("cdata")):
                    yield *special.span(), html.escape(special[0])
                yield match.end("cdata"), match.end(), ""
            elif not match["name"]:
                yield *match.span(), ""

    return content.edit(replacements()).as_new_original()
