"""Inline casing and joiners: a lossless spelling in which a word looks the same whatever its case and its neighbours.

`Dijo "Ana".` is spelt ` dijo "￭<cap> ana".`: each word is in lowercase and follows a space. A tag gives its case,
except for the text's first capital. A joiner says that the space after it was not typed. A placeholder implies a space.
"""

import re
from functools import lru_cache

from edgenmt.runtime.text.reserved import PLACEHOLDERS
from edgenmt.runtime.text.words import JOINER, character_kinds

CAPITAL, UPPER, LOWER = CASE_TAGS = "<cap>", "<upper>", "<lower>"
_STILL_UPPER = "inside a word in capitals"

# Typed text never spells a tag or a byte token, since a joiner would follow its "<" or "0".
_ESCAPES = {ord(mark): "".join(f"<0x{byte:02X}>" for byte in mark.encode()) for mark in ("▁", JOINER)}
_NOT_TEXT = frozenset((*CASE_TAGS, *PLACEHOLDERS))
_FIRST = re.compile(rf"{CAPITAL}|{UPPER}|<0x..>|[^\W_]|[{''.join(PLACEHOLDERS)}]")
# These two match in a string of `_kind` letters.
_UNIT = re.compile(r"(?P<word>[Aa][Aam]*)|(?P<placeholder>h)|[^Aah]+")
_CASE_RUN = re.compile(r"(?P<upper>A{2,}(?!a{2}))|(?P<capital>A[am]*)|[am]+")


@lru_cache(maxsize=8192)
def _kind(character: str) -> str:
    """Classify a character as `character_kinds` does, but with A for a capital that lowercasing does not lose."""
    kind, lower = character_kinds(character), character.lower()
    return "A" if kind == "a" and lower != character and len(lower) == 1 and lower.upper() == character else kind


def fold(text: str) -> str:
    """Spell a text with inline casing and joiners. A typed joiner or "▁" becomes the names of its byte tokens."""
    folded = "".join(map(_fold, text.split()))
    for first in _FIRST.finditer(folded):
        if first[0] == CAPITAL:
            return folded.replace(CAPITAL, "", 1)
        if not first[0].startswith("<0x"):
            return LOWER + folded if first[0] != UPPER and first[0].upper() != first[0] else folded
    return folded


def _is_lower(word: str) -> bool:
    """Tell quickly whether a word is in the lowercase letters of an alphabet. It may miss some that are."""
    return word.islower() and (word.isascii() or max(word) < "\u0530")


def _fold(chunk: str) -> str:
    """Fold a run of text between spaces."""
    word = chunk.rstrip(".,?!")
    if word.isalpha():  # nearly all are one word, perhaps with a capital or a mark
        if _is_lower(word):
            return f" {chunk}"
        if _is_lower(word[1:]) and _kind(word[0]) == "A":
            return f"{CAPITAL} {chunk[0].lower()}{chunk[1:]}"
    kinds = "".join(map(_kind, chunk))
    parts = []
    for unit in _UNIT.finditer(kinds):
        start, end = unit.span()
        if not unit.lastgroup:
            parts.append(" " * (start == 0) + chunk[start:end].translate(_ESCAPES))
            continue
        parts.append(JOINER * (start > 0))
        if unit.lastgroup == "placeholder":
            parts.append(chunk[start])
            continue
        tag = ""
        for run in _CASE_RUN.finditer(kinds, start, end):
            first, last = run.span()
            tag = {"upper": UPPER, "capital": CAPITAL}.get(run.lastgroup or "", LOWER if tag == UPPER else "")
            lowered = {UPPER: last, CAPITAL: first + 1}.get(tag, first)
            parts.append(tag + " " * (first == start) + chunk[first:lowered].lower() + chunk[lowered:last])
    return "".join(parts)


def unfold(tokens: list[str], texts: list[str]) -> list[str]:
    """Return the text that each token adds to its sentence, given its own text with spaces and bytes decoded."""
    case = CAPITAL
    is_joined = False
    unfolded = []
    for token, text in zip(tokens, texts, strict=True):
        if token in _NOT_TEXT:
            if token in CASE_TAGS:
                case = "" if token == LOWER else token
                unfolded.append("")
                continue
            text = f" {text}"
        if is_joined and text:
            text = text.removeprefix(" ")
        if is_joined := token[-1] == JOINER:
            text = text[:-1]
        if case:
            text, case = _apply_case(text, case)
        unfolded.append(text)
    return unfolded


def _apply_case(text: str, case: str) -> tuple[str, str]:
    """Capitalise the first letter or word of a token's text. Return that, and the case left for the next token."""
    if case == CAPITAL and text[:1] == " " and text[1:2].isalpha():
        return f" {text[1].upper()}{text[2:]}", ""
    letters = list(text)
    for position, character in enumerate(text):
        if case == _STILL_UPPER and _kind(character) not in "Aa":
            return "".join(letters), ""
        if character.isalnum() or character in PLACEHOLDERS:
            letters[position] = character.upper()
            if case == CAPITAL:
                return "".join(letters), ""
            case = _STILL_UPPER
    return "".join(letters), case
