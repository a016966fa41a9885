"""Parses ICU MessageFormat far enough to find the text in the branches of a plural or a select."""

import re
from typing import NamedTuple

from edgenmt.runtime.documents.excerpt import WORD
from edgenmt.runtime.text.normalize import Replacement

_DEEPEST = 20  # choices inside each other
_CHOICE = re.compile(r"\{\s*([\w.]+)\s*,\s*(plural|selectordinal|select)\s*,(?:\s*offset\s*:\s*\d+)?")
_SELECTOR = re.compile(r"\s*(?:([^\s{}]+)\s*\{|\})")
_SYNTAX = re.compile(r"''|'[{}#][^']*(?:''[^']*){0,100}'|[{}#]")
_BRACE = re.compile("[{}]")
# A lone apostrophe before a letter or a space is literal, as in "don't".
_TO_QUOTE = {
    is_plural: re.compile(rf"([{{}}{sign}][{{}}'{sign}]*)|'(?![\w ])|(?<=')'")
    for is_plural, sign in ((False, ""), (True, "#"))
}


class IcuSyntaxError(ValueError):
    """A message has a plural or a select that is not complete."""


class Branch(NamedTuple):
    """A whole message, or one branch of a choice. Its offsets are into the whole message."""

    start: int
    end: int
    syntax: list[Replacement]  # what each argument, choice and quotation reads as
    choices: list["Choice"]
    counted: str  # the argument that # stands for, inside a plural


class Choice(NamedTuple):
    """An argument with branches, such as `{n, plural, one {...} other {...}}`."""

    start: int
    name: str
    branches: list[tuple[str, Branch]]  # each with its selector


def parse_icu(message: str) -> Branch | None:
    """Parse a message that has a plural or a select. Without one, it may be in any syntax, and the result is None."""
    return _parse_branch(message, 0, "", 0) if _CHOICE.search(message) else None


def quote_icu(text: str, is_plural: bool) -> str:
    """Quote the characters of a text that ICU would read as syntax."""
    return _TO_QUOTE[is_plural].sub(lambda match: "'" + match[1].replace("'", "''") + "'" if match[1] else "''", text)


def _parse_branch(message: str, start: int, counted: str, depth: int) -> Branch:
    if depth > _DEEPEST:
        raise IcuSyntaxError
    syntax: list[Replacement] = []
    choices: list[Choice] = []
    position = start
    while token := _SYNTAX.search(message, position):
        position = token.end()
        if token[0] == "}" and depth:
            return Branch(start, token.start(), syntax, choices, counted)
        if head := _CHOICE.match(message, token.start()):
            branches, position = _parse_choice(message, head.end(), counted if head[2] == "select" else head[1], depth)
            choices.append(Choice(token.start(), head[1], branches))
        elif token[0] == "{":
            position = _argument_end(message, position)
        if token[0] != "#" or counted:
            syntax.append((token.start(), position, "'" if token[0] == "''" else WORD))
    if depth:
        raise IcuSyntaxError
    return Branch(start, len(message), syntax, choices, counted)


def _parse_choice(message: str, position: int, counted: str, depth: int) -> tuple[list[tuple[str, Branch]], int]:
    """Return the branches that follow a choice's head, and the offset after its closing brace."""
    branches: list[tuple[str, Branch]] = []
    while (selector := _SELECTOR.match(message, position)) and selector[1]:
        branch = _parse_branch(message, selector.end(), counted, depth + 1)
        branches.append((selector[1], branch))
        position = branch.end + 1
    if not (selector and branches):
        raise IcuSyntaxError
    return branches, selector.end()


def _argument_end(message: str, position: int) -> int:
    depth = 1
    for brace in _BRACE.finditer(message, position):
        depth += 1 if brace[0] == "{" else -1
        if not depth:
            return brace.end()
    raise IcuSyntaxError
