"""Reads XLIFF 1.2 and 2, and fills their empty targets."""

import html
import re
from collections.abc import Iterator
from functools import partial
from itertools import groupby
from typing import NamedTuple

from edgenmt.runtime.documents.excerpt import BREAK, CLOSE, OPEN, TAG, WORD, Excerpt, MalformedError
from edgenmt.runtime.documents.messages import MessageReader, check_language
from edgenmt.runtime.documents.passage import Edit, Languages, Passage
from edgenmt.runtime.documents.xml import Element, content_of, require_well_formed, walk
from edgenmt.runtime.languages import known_language
from edgenmt.runtime.text.normalize import Replacement

_REVIEW_1 = {"state": "needs-review-translation", "state-qualifier": "mt-suggestion"}
_REVIEW_2 = {"state": "translated", "subState": "edgenmt:needs-review"}  # "translated" is the state before "reviewed"
_PAIRED = ("g", "mrk", "pc")  # their content is text
_HALVES = {"bpt": OPEN, "bx": OPEN, "sc": OPEN, "ept": CLOSE, "ex": CLOSE, "ec": CLOSE}
_UNSEEN = ("it", "cp", "sm", "em")
_ENTITY = re.compile(r"&[^;]+;")
_WRAPPED_LINE = re.compile(r"(?:\r\n?|\n)[ \t]+")
_LONGEST_INDENT = 200


class Scope(NamedTuple):
    """What an element inherits from those around it."""

    is_translatable: bool = True
    keeps_spaces: bool = False
    holder: Element | None = None  # the element that names the languages: <file> in 1.2, and the root in 2


class Unit(NamedTuple):
    """A `<trans-unit>` of XLIFF 1.2, or a `<segment>` of XLIFF 2."""

    element: Element
    source: Element
    target: Element | None
    holder: Element
    is_translatable: bool
    keeps_spaces: bool

    @property
    def is_version_1(self) -> bool:
        return self.element.name == "trans-unit"

    @property
    def language_attributes(self) -> tuple[str, str]:
        return ("source-language", "target-language") if self.is_version_1 else ("srcLang", "trgLang")

    @property
    def languages(self) -> Languages:
        """The languages that the file declares. One that it leaves out is empty."""
        return Languages(*(self.holder.attributes.get(name, "") for name in self.language_attributes))

    @property
    def state(self) -> str:
        owner = self.target if self.is_version_1 else self.element
        return owner.attributes.get("state", "") if owner else ""

    @property
    def is_approved(self) -> bool:
        return self.state in ("final", "signed-off", "reviewed") or self.element.attributes.get("approved") == "yes"

    @property
    def needs_review(self) -> bool:
        is_marked = self.state.startswith("needs-") or self.element.attributes.get("subState") == _REVIEW_2["subState"]
        return is_marked and not self.is_approved


def read_units(document: Excerpt) -> Iterator[Unit]:
    """Yield a document's units, without the suggestions that tools attach to them."""
    scopes = [Scope()]
    for element, is_end in walk(document, require_well_formed(document)):
        if not element.parent and element.name != "xliff":
            fault = f"starts with <{element.name}>, so it is not XLIFF; export the text as XLIFF 1.2 or 2"
            raise MalformedError.at(document.text, element.start, fault)
        if not is_end:
            scopes.append(_enter(element, scopes[-1]))
            continue
        scope = scopes.pop()
        parent = element.parent.name if element.parent else ""
        if element.name == "trans-unit" or (element.name, parent) == ("segment", "unit"):
            if not (source := element.children.get("seg-source") or element.children.get("source")):
                raise MalformedError.at(
                    document.text, element.start, f"has a <{element.name}> with no <source>; add one"
                )
            keeps_spaces = _enter(source, scope).keeps_spaces
            target = element.children.get("target")
            yield Unit(element, source, target, scope.holder or element, scope.is_translatable, keeps_spaces)


def _enter(element: Element, outer: Scope) -> Scope:
    attributes = element.attributes
    return Scope(
        attributes["translate"] != "no" if "translate" in attributes else outer.is_translatable,
        attributes["xml:space"] == "preserve" if "xml:space" in attributes else outer.keeps_spaces,
        element if not element.parent or (element.name == "file" and "source-language" in attributes) else outer.holder,
    )


def read_text(document: Excerpt, element: Element, keeps_spaces: bool) -> Excerpt:
    """Return the text of a source or a target, with an inline code for each element in it."""
    content = content_of(document, element)
    text = content.edit(_inline_codes(content)).substitute(_ENTITY, lambda entity: html.unescape(entity[0]) or TAG)
    return text if keeps_spaces else text.substitute(_WRAPPED_LINE, lambda _: " ")


def _inline_codes(content: Excerpt) -> Iterator[Replacement]:
    whole = None  # the element that is being passed over, up to its end or to the <em> that names it
    for element, is_end in walk(content):
        attributes = element.attributes
        if whole and is_end and whole.name == "sm" and attributes.get("startRef") == whole.attributes.get("id"):
            yield whole.start, element.end, WORD
            whole = None
        elif is_end and element is whole and whole.name != "sm":
            yield element.start, element.end, _kind_of(element)
            whole = None
        elif whole:
            continue
        elif attributes.get("translate") == "no" or attributes.get("mtype") == "protected":
            whole = element
        elif element.name in _PAIRED and not element.tag["empty"]:
            is_segment = attributes.get("mtype") == "seg"
            span = (element.content_end, element.end) if is_end else element.tag.span()
            yield *span, BREAK if is_segment else CLOSE if is_end else OPEN
        elif is_end:
            yield element.start, element.end, TAG
        elif element.name != "sm" and element.name not in _PAIRED:
            whole = element
    if whole:  # its <em> is in a later segment
        yield whole.start, len(content.text), BREAK


def _kind_of(element: Element) -> str:
    """Return the inline code for an element whose content is not text to translate."""
    attributes = element.attributes
    if attributes.get("ctype") == "lb" or attributes.get("subType") == "xlf:lb":
        return BREAK
    # Angular writes the two tags of an element as separate codes, and says so only in their names.
    name = attributes.get("equiv") or attributes.get("id", "")
    if element.name == "x" and name.startswith(("START_", "CLOSE_")):
        return OPEN if name.startswith("START_") else CLOSE
    if name.startswith("LINE_BREAK"):
        return BREAK
    return _HALVES.get(element.name, TAG if element.name in _UNSEEN else WORD)


def find_edits(document: Excerpt, languages: Languages) -> Iterator[Edit]:
    """Yield the edits that fill each empty target and mark it for review."""
    units = [(unit, read_text(document, unit.source, unit.keeps_spaces)) for unit in read_units(document)]
    reader = MessageReader(document, (text.text for _, text in units), partial(html.escape, quote=False))
    to_fill = ((unit, text) for unit, text in units if text.text.strip() and _needs_target(document, unit))
    edits: list[Edit] = []
    for holder, group in groupby(document.deadline.watch(to_fill), key=lambda item: item[0].holder):
        filled = [(unit, reader.read(text)) for unit, text in group]
        first = filled[0][0]
        for side, declared, model in zip(Languages._fields, first.languages, languages, strict=True):
            check_language(side, declared, model, [passage for _, passage in filled])
        # XLIFF 2 requires the language wherever there is a target.
        if not first.languages.target and (known_language(languages.target) or not first.is_version_1):
            tag = holder.start_tag_with({first.language_attributes[1]: languages.target})
            edits += [Edit.constant(holder.tag.start(), holder.tag.end(), tag)] * (holder is not first.element)
        edits += [edit for unit, passage in filled for edit in _fill(document, unit, passage)]
    return iter(sorted(edits, key=lambda edit: edit.start))


def _needs_target(document: Excerpt, unit: Unit) -> bool:
    """Tell whether a unit's target is missing, or is empty without a reviewer having approved it so."""
    if not unit.is_translatable or not unit.target:
        return unit.is_translatable
    return (
        not unit.is_approved
        and not read_text(document, unit.target, True).text.replace(BREAK, "").replace(TAG, "").strip()
    )


def _fill(document: Excerpt, unit: Unit, passage: Passage) -> Iterator[Edit]:
    review = _REVIEW_1 if unit.is_version_1 else {}
    if not unit.is_version_1:
        yield Edit.constant(*unit.element.tag.span(), unit.element.start_tag_with(_REVIEW_2))
    if target := unit.target:
        start, end, name = target.start, target.end, target.tag["name"]
        opening = target.start_tag_with(review)
    else:
        source = unit.source
        start = end = source.end
        name = source.tag["name"].removesuffix(source.name) + "target"
        before = document.text[max(0, source.start - _LONGEST_INDENT) : source.start]
        indent = re.search(r"(?:\r*\n|\r)?[ \t]*\Z", before)
        attributes = {key: value for key, value in source.attributes.items() if key == "xml:space"} | review
        opening = f"{indent[0] if indent else ''}<{name}" + "".join(f' {k}="{v}"' for k, v in attributes.items()) + ">"
    yield Edit(start, end, lambda: f"{opening}{passage.write()}</{name}>", passage.with_inner)
