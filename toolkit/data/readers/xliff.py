"""Reads pairs from XLIFF 1.2 and 2."""

import html
import re
from collections.abc import Iterator
from itertools import groupby
from pathlib import Path

from edgenmt.runtime.documents.excerpt import BREAK, CODE, WORD, Excerpt, LineCounter
from edgenmt.runtime.documents.xliff import Unit, read_text, read_units
from edgenmt.runtime.documents.xml import Element
from edgenmt.runtime.io.columns import ReadOptions
from edgenmt.toolkit.data.corpus import RawPair
from edgenmt.toolkit.data.readers.catalogue import NEEDS_REVIEW, in_direction, message_pairs

_TAG = re.compile(r"""<(?:[^>"']|"[^"]*"|'[^']*')*>""")
_ID = re.compile(r"""\sid\s*=\s*["']([^"'{}]*)""")


def read_xliff(document: Excerpt, path: Path, options: ReadOptions) -> Iterator[RawPair]:
    """Yield a pair for each unit, or in XLIFF 2 for each segment."""
    lines = LineCounter(document.text)
    pairs: list[RawPair] = []
    for languages, units in groupby(read_units(document), key=lambda unit: unit.languages):
        messages = [_pair(document, unit, lines.line_of(unit.element.start)) for unit in units]
        pairs += in_direction(messages, languages, path, options)
    return message_pairs(pairs or in_direction([], ("", ""), path, options))


def _pair(document: Excerpt, unit: Unit, line: int) -> RawPair:
    source, target = (_plain_text(document, side) if side else "" for side in (unit.source, unit.target))
    problem = ""
    if not unit.is_translatable:
        problem = 'translate="no"'
    elif unit.needs_review and target.strip():
        problem = NEEDS_REVIEW
    elif unit.state in ("new", "initial") and source == target:
        problem = "a target that is an untranslated copy"
    return RawPair(line, source, target, problem)


def _plain_text(document: Excerpt, element: Element) -> str:
    """Return a side's text without its formatting. A code that reads as a word becomes its content, or else `{id}`."""
    excerpt = read_text(document, element, keeps_spaces=True)

    def as_text(code: re.Match[str]) -> str:
        if code[0] != WORD:
            return " " * (code[0] == BREAK)
        typed = excerpt.as_typed(*code.span())
        content = html.unescape(_TAG.sub("", typed))
        name = _ID.search(typed)
        return content if content.strip() and "<" not in content else f"{{{name[1] if name else 0}}}"

    return CODE.sub(as_text, excerpt.text)
