"""Language codes and names. Babel supplies the data, and is imported only for a name or an uncommon code."""

import re
import unicodedata
from collections.abc import Sequence
from functools import cache, lru_cache
from typing import NamedTuple

UNDETERMINED_LANGUAGE = "und"

# ISO 639 withdrew these, but Java programs still write them.
_WITHDRAWN_CODES = {"iw": "he", "in": "id", "ji": "yi"}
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
    language: str | None  # in the form of `normalize_tag`
    side: int | None  # 0 for the source and 1 for the target


def normalize_tag(tag: str) -> str:
    """Spell a language tag one way, so that tags can be compared: `EN_us` and `eng-US` both become `en-us`."""
    language, *subtags = re.split("[-_ ]", tag.strip().lower())
    if len(language) == 3 and language != UNDETERMINED_LANGUAGE:
        language = _known_codes().get(language, language)
    return "-".join([_WITHDRAWN_CODES.get(language, language), *subtags])


def primary_language(tag: str) -> str:
    """The shortest code of a tag's language, without region or script: `zh` for `zho`, `zh` and `zh-CN`."""
    return normalize_tag(tag).partition("-")[0]


def language_name(tag: str) -> str:
    """The English name, such as `Spanish` or `Portuguese (pt-BR)`; the tag itself if the language is unknown."""
    from babel import Locale

    name = str(Locale("en").languages.get(primary_language(tag), tag))
    return f"{name} ({tag})" if "-" in normalize_tag(tag) and name != tag else name


def best_matches(wanted: str, tags: Sequence[str | None]) -> list[int]:
    """Where `wanted` stands; else its variants, as en-us is of en; else the language that it is a variant of."""
    wanted = normalize_tag(wanted)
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
    language = _language(rest, tuple(primary_language(tag) for tag in asked if tag)) if rest else None
    if not language and "(" in label and any(outer := parse_label(label.partition("(")[0], asked)):
        return outer
    return Label(language, side) if language or not rest else Label(None, None)


def _language(words: list[str], asked: tuple[str, ...]) -> str | None:
    if (code := _CODE.fullmatch(" ".join(words))) and (code[1] in _known_codes() or code[1] in asked):
        # es_id numbers the Spanish sentences.
        return normalize_tag(code[0]) if words[1:] != ["id"] or code[1] == "id" else None
    for locale in (*_NAMING_LANGUAGES, *asked):
        if (found := _names(locale).get(" ".join(words))) and primary_language(found) in (*_known_codes(), *asked):
            return found
    return None


def _words(label: str) -> list[str]:
    spaced = re.sub("(?<=[a-z])(?=[A-Z])", " ", label)
    plain = re.sub("[\u0300-\u036f]", "", unicodedata.normalize("NFD", spaced.casefold()))
    return [word for word in re.split(r"[\s_\-().,:/\[\]]+", plain) if word]


@cache
def _known_codes() -> dict[str, str]:
    """Map each two-letter code, and the three-letter codes of the same language, to the two-letter code.

    Languages with only a three-letter code are left out, because too many of those codes are also words.
    """
    from babel import Locale
    from babel.core import get_global

    short = {code: code for code in map(str, Locale("en").languages) if len(code) == 2}
    short |= {"tl": "tl", "fil": "tl"}  # Babel files Tagalog under Filipino
    aliases = get_global("language_aliases")
    return short | {code: short[alias] for code, alias in aliases.items() if len(code) == 3 and alias in short}


@cache
def _names(locale: str) -> dict[str, str]:
    from babel import Locale, UnknownLocaleError

    try:
        names = Locale.parse(locale).languages
    except (ValueError, UnknownLocaleError):
        return {}
    return {" ".join(_words(name)): normalize_tag(str(code)) for code, name in names.items()}
