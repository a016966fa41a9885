"""Language codes and names. Babel supplies the data, and is imported only for a name or an uncommon code."""

import re
from collections.abc import Sequence
from functools import cache, lru_cache

from edgenmt.runtime.text.normalize import without_accents

UNDETERMINED_LANGUAGE = "und"

# ISO 639 withdrew these, but Java programs still write them.
_WITHDRAWN_CODES = {"iw": "he", "in": "id", "ji": "yi"}
# A header may name its languages in any of these, or in those of the run: Spanish, español, Spanisch.
_NAMING_LANGUAGES = ("en", "es", "fr", "de", "it", "pt", "nl", "ca", "pl", "ru", "tr", "ar", "zh", "ja", "ko")
_CODE = re.compile(r"([a-z]{2,3})((?: [a-z]{4})?(?: [a-z]{2}| \d{3})?)")


def normalize_tag(tag: str) -> str:
    """Spell a language tag one way, so that tags can be compared: `EN_us` and `eng-US` both become `en-us`."""
    language, *subtags = re.split("[-_ ]", tag.strip().lower())
    if len(language) == 3 and language != UNDETERMINED_LANGUAGE:
        language = _known_codes().get(language, language)
    return "-".join([_WITHDRAWN_CODES.get(language, language), *subtags])


def primary_language(tag: str) -> str:
    """The shortest code of a tag's language, without region or script: `zh` for `zho`, `zh` and `zh-CN`."""
    return normalize_tag(tag).partition("-")[0]


def known_language(tag: str | None) -> str | None:
    """`tag`, or None for a model that was trained without a language."""
    return None if tag == UNDETERMINED_LANGUAGE else tag


def can_chain(written: str, read: str) -> bool:
    """Tell whether a model of one source language can read another model's target. An unknown language fits any."""
    if not (known_language(written) and known_language(read)):
        return True
    return bool(best_matches(written, [normalize_tag(read)]))


def language_name(tag: str) -> str:
    """The English name, such as `Spanish` or `Portuguese (pt-BR)`; the tag itself if the language is unknown."""
    from babel import Locale

    name = str(Locale("en").languages.get(primary_language(tag), tag))
    return f"{name} ({tag})" if "-" in normalize_tag(tag) and name != tag else name


def best_matches(wanted: str, tags: Sequence[str | None]) -> list[int]:
    """The positions of the normalised `tags` that best match `wanted`.

    Equal tags are best, then narrower ones (`en-us` for `en`), then broader ones (`en` for `en-us`).
    """
    wanted = normalize_tag(wanted)
    known = [(index, tag) for index, tag in enumerate(tags) if tag]
    return (
        [index for index, tag in known if tag == wanted]
        or [index for index, tag in known if tag.startswith(f"{wanted}-")]
        or [index for index, tag in known if wanted.startswith(f"{tag}-")]
    )


@lru_cache(maxsize=4096)
def find_language(name: str, expected: tuple[str | None, ...] = ()) -> str | None:
    """The tag for a code or a language's name, such as `spa`, `en US` or `Español`; None for any other text.

    A language without a two-letter code is found only if it is among the `expected` tags.
    """
    name = " ".join(name_words(name))
    extra = [primary_language(tag) for tag in expected if tag]
    if (code := _CODE.fullmatch(name)) and (code[1] in extra or code[1] in _known_codes()):
        is_row_number = code[2] == " id" and code[1] != "id"  # es_id is not the Spanish of Indonesia
        return None if is_row_number else normalize_tag(name)
    for locale in (*_NAMING_LANGUAGES, *extra):
        if (tag := _names(locale).get(name)) and primary_language(tag) in (*_known_codes(), *extra):
            return tag
    return None


def name_words(label: str) -> list[str]:
    """Split a label at punctuation and camel case into lower-case words without accents."""
    spaced = re.sub("(?<=[a-z])(?=[A-Z])", " ", label)
    plain = without_accents(spaced.casefold())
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
    """Map the name of each language in `locale`, as `name_words` spells it, to its tag."""
    from babel import Locale, UnknownLocaleError

    try:
        names = Locale.parse(locale).languages
    except (ValueError, UnknownLocaleError):
        return {}
    return {" ".join(name_words(name)): normalize_tag(str(code)) for code, name in names.items()}
