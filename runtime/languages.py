"""Finds the language, or the side, that a column's or a key's name stands for."""

import re
import unicodedata
from collections.abc import Sequence
from functools import cache, lru_cache
from typing import NamedTuple

from babel import Locale, UnknownLocaleError
from babel.core import get_global

# A header may name its languages in any of these, or in those of the run: Spanish, español, Spanisch.
_NAMING_LANGUAGES = ("en", "es", "fr", "de", "it", "pt", "nl", "ca", "pl", "ru", "tr", "ar", "zh", "ja", "ko")
_SIDES = {
    **dict.fromkeys(("source", "src", "original", "input", "origen", "quelle", "ausgangstext"), 0),
    **dict.fromkeys(("target", "tgt", "trg", "translation", "translated", "output", "destino", "traduccion"), 1),
    **dict.fromkeys(("traduction", "cible", "ziel", "zieltext", "ubersetzung"), 1),
}
_FILLERS = {"text", "texto", "texte", "sentence", "segment", "string", "phrase", "frase", "term", "word", "content"}
_CODE = re.compile(r"([a-z]{2,3})((?: [a-z]{4})?(?: [a-z]{2}| \d{3})?)")


class Label(NamedTuple):
    language: str | None  # in the form of `canonical`
    side: int | None  # 0 for the source and 1 for the target


def canonical(tag: str) -> str:
    """EN_us and eng-US are both en-us."""
    language, *variant = re.split("[-_ ]", tag.strip().lower())
    if len(language) == 3:
        language = _codes().get(language, language)
    return "-".join([language, *variant])


def primary(tag: str) -> str:
    return canonical(tag).partition("-")[0]


def best_matches(wanted: str, tags: Sequence[str | None]) -> list[int]:
    """Where `wanted` stands; else its variants, as en-us is of en; else the language that it is a variant of."""
    wanted = canonical(wanted)
    known = [(index, tag) for index, tag in enumerate(tags) if tag]
    return (
        [index for index, tag in known if tag == wanted]
        or [index for index, tag in known if tag.startswith(f"{wanted}-")]
        or [index for index, tag in known if wanted.startswith(f"{tag}-")]
    )


@lru_cache(maxsize=4096)
def parse_label(label: str, asked: tuple[str | None, ...] = ()) -> Label:
    """Understands such as en-US, text_es, Source text and English (UK). A code in `asked` counts even if unknown."""
    words = [word for word in _words(label) if word.removesuffix("s") not in _FILLERS]
    rest = [word for word in words if word not in _SIDES]
    side = next((_SIDES[word] for word in words if word in _SIDES), None)
    language = _language(rest, tuple(primary(tag) for tag in asked if tag)) if rest else None
    if not language and "(" in label and any(outer := parse_label(label.partition("(")[0], asked)):
        return outer
    return Label(language, side) if language or not rest else Label(None, None)


def _language(words: list[str], asked: tuple[str, ...]) -> str | None:
    if (code := _CODE.fullmatch(" ".join(words))) and (code[1] in _codes() or code[1] in asked):
        # es_id numbers the Spanish sentences.
        return canonical(code[0]) if words[1:] != ["id"] or code[1] == "id" else None
    for locale in (*_NAMING_LANGUAGES, *asked):
        if (found := _names(locale).get(" ".join(words))) and primary(found) in (*_codes(), *asked):
            return found
    return None


def _words(label: str) -> list[str]:
    spaced = re.sub("(?<=[a-z])(?=[A-Z])", " ", label)
    plain = re.sub("[\u0300-\u036f]", "", unicodedata.normalize("NFD", spaced.casefold()))
    return [word for word in re.split(r"[\s_\-().,:/\[\]]+", plain) if word]


@cache
def _codes() -> dict[str, str]:
    """Each two-letter code, and the three-letter ones of the same languages. Other such codes are mostly words."""
    short = {code: code for code in map(str, Locale("en").languages) if len(code) == 2} | {"tl": "tl"}
    aliases = get_global("language_aliases")
    return short | {code: same for code, same in aliases.items() if len(code) == 3 and same in short}


@cache
def _names(locale: str) -> dict[str, str]:
    try:
        names = Locale.parse(locale).languages
    except (ValueError, UnknownLocaleError):
        return {}
    return {" ".join(_words(name)): canonical(str(code)) for code, name in names.items()}
