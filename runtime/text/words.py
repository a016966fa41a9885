"""The word tokeniser of the `word` and `char` models: splits text into words and punctuation, and joins them again."""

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
LETTER = rf"[^\W\d_{UNSPACED.pattern[1:-1]}]"
_MARK = "[\u0300-\u036f\u0591-\u05bd\u064b-\u065f\u0900-\u0963\u0980-\u0dff\u200c\u200d]"  # which `\w` lacks
# A run of letters in a script with spaces.
WORD = re.compile(rf"{LETTER}+(?:{_MARK}+{LETTER}*){{0,64}}")
# Matches in a string of `_kind` letters. Separators between digits stay inside the number, up to a bound, since `re`
# keeps memory for each repetition of a group.
TOKEN = re.compile(r"(?P<word>[ad][adm]*(?:(?<=d)s(?=d)[adm]+){0,1000})|um*|h|(?P<punctuation>[^ ]m*)")


@lru_cache(maxsize=8192)
def _kind(character: str) -> str:
    """Classify a character for tokenising.

    a: letter, d: digit, m: combining mark, s: number separator, u: letter of a script without spaces, h: placeholder, a
    space: white space, p: anything else.
    """
    category = unicodedata.category(character)
    if category[0] == "M" or character in "\u200c\u200d":
        return "m"
    if category[0] == "L":
        return "u" if UNSPACED.match(character) else "a"
    if category[0] == "N":
        return "d"
    if character.isspace():
        return " "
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
        for match in TOKEN.finditer(character_kinds(chunk)):
            start, end = match.span()
            token = chunk[start:end]
            if match.lastgroup == "punctuation":
                token = JOINER * (start > 0) + token + JOINER * (end < len(chunk))
            tokens.append(token)
    if longest is None:
        return tokens
    return [part for token in tokens for part in _divide(token, longest)]


def character_kinds(text: str) -> str:
    """Replace each character of a text with the letter for its kind. `TOKEN` finds the tokens in the result."""
    return "".join(map(_kind, text))


def _divide(token: str, longest: int) -> list[str]:
    """Cut a token into parts of at most `longest` characters, with joiners between them."""
    if len(token) <= longest:
        return [token]
    parts = [token[start : start + longest - 1] for start in range(0, len(token), longest - 1)]
    return [part + JOINER for part in parts[:-1]] + parts[-1:]


def join_words(tokens: Iterable[str]) -> str:
    """Detokenise word tokens: the inverse of `split_words`."""
    return "".join(word_surfaces(tokens))


def word_surfaces(tokens: Iterable[str]) -> list[str]:
    """Return the text that each word token adds to its sentence, with any space before it."""
    parts: list[str] = []
    previous = JOINER
    for token in tokens:
        touching = previous.endswith(JOINER) or token.startswith(JOINER)
        spaced = not touching and not (UNSPACED.match(previous) and UNSPACED.match(token))
        parts.append(" " * spaced + token.replace(JOINER, ""))
        previous = token
    return parts


def is_spaced_letter(character: str) -> bool:
    """Tell whether a character is a letter or digit that needs a space between it and a neighbouring word.

    Letters of scripts without spaces do not, and nor does Korean, which attaches its particles to any word.
    """
    return character.isalnum() and not UNSPACED.match(character) and not "\uac00" <= character <= "\ud7af"
