"""Splits text into words and punctuation for the `word` and `char` models, and joins them again."""

import re
import unicodedata
from collections.abc import Iterable
from functools import lru_cache

from edgenmt.runtime.text.reserved import PLACEHOLDERS

# Marks the side on which a token touched its neighbour: "(hi)" is "(￭", "hi", "￭)".
JOINER = "\uffed"
_JOINER_LOOKALIKE = "\u25a0"

# Thai, Lao, Myanmar, Khmer, kana and Han are written without spaces, so each character is a token.
UNSPACED = re.compile(
    "[\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff\uf900-\ufaff\U00020000-\U0003ffff]"
)
# Matches a string of `_kind` letters. Separators between digits stay inside the number.
_TOKEN = re.compile(r"(?P<word>[ad](?:[adm]|(?<=d)s(?=d))*)|(?P<alone>um*|h)|(?P<punctuation>.m*)")


@lru_cache(maxsize=8192)
def _kind(character: str) -> str:
    """a: letter, d: digit, m: combining mark, s: number separator, u: unspaced letter, h: placeholder, p: the rest."""
    category = unicodedata.category(character)
    if category[0] == "M" or character in "\u200c\u200d":
        return "m"
    if category[0] == "L":
        return "u" if UNSPACED.match(character) else "a"
    if category[0] == "N":
        return "d"
    if character in PLACEHOLDERS:
        return "h"
    return "s" if character in ".,:" else "p"


def split_words(text: str, longest: int | None = None) -> list[str]:
    """Tokenise normalised text. A token of more than `longest` characters becomes several joined ones."""
    tokens: list[str] = []
    for chunk in text.replace(JOINER, _JOINER_LOOKALIKE).split():
        if chunk.isascii() and chunk.isalnum():
            tokens.append(chunk)
            continue
        for match in _TOKEN.finditer("".join(map(_kind, chunk))):
            start, end = match.span()
            token = chunk[start:end]
            if match.lastgroup == "punctuation":
                token = JOINER * (start > 0) + token + JOINER * (end < len(chunk))
            tokens.append(token)
    if longest is None:
        return tokens
    return [part for token in tokens for part in _divide(token, longest)]


def split_offsets(text: str) -> list[tuple[int, int]]:
    """Where each word, number and sign of any text starts and ends."""
    return [match.span() for match in _TOKEN.finditer("".join(map(_kind, text))) if not text[match.start()].isspace()]


def _divide(token: str, longest: int) -> list[str]:
    if len(token) <= longest:
        return [token]
    parts = [token[start : start + longest - 1] for start in range(0, len(token), longest - 1)]
    return [part + JOINER for part in parts[:-1]] + parts[-1:]


def join_words(tokens: Iterable[str]) -> str:
    return "".join(word_surfaces(tokens))


def word_surfaces(tokens: Iterable[str]) -> list[str]:
    parts: list[str] = []
    previous = JOINER
    for token in tokens:
        touching = previous.endswith(JOINER) or token.startswith(JOINER)
        spaced = not touching and not (UNSPACED.match(previous) and UNSPACED.match(token))
        parts.append(" " * spaced + token.replace(JOINER, ""))
        previous = token
    return parts


def is_spaced_letter(character: str) -> bool:
    """Whether it would run together with a word beside it. Korean attaches its particles to any word."""
    return character.isalnum() and not UNSPACED.match(character) and not "\uac00" <= character <= "\ud7af"
