"""Tells numbers that a reader of the target language could take for other numbers."""

import re

from edgenmt.runtime.bundle.model_info import primary_language

_DECIMAL_POINT = {"bn", "en", "ga", "he", "hi", "ja", "ko", "ms", "mt", "sw", "ta", "te", "th", "tl", "ur", "zh"}
# Spanish and Arabic are in neither: their habit differs by country.
_DECIMAL_COMMA = {"bg", "ca", "cs", "da", "de", "el", "et", "eu", "fi", "fr", "gl", "hr", "hu", "id", "is", "it", "lt"}
_DECIMAL_COMMA |= {"lv", "nb", "nl", "nn", "no", "pl", "pt", "ro", "ru", "sk", "sl", "sr", "sv", "tr", "uk", "vi"}
_THOUSANDS_OR_DECIMALS = re.compile(r"(?<!\d)(?<!\d[.,])\d{1,3}[.,]\d{3}(?![.,]?\d)")
_DAY_OR_MONTH = re.compile(
    r"(?<![\d/.-])0?([1-9]|1[0-2])([/.-])(?!0?\1\2)(?:0?[1-9]|1[0-2])\2(?:\d\d)?\d\d(?![/.-]?\d)"
)


class Misreadings:
    def __init__(self, source_language: str, target_language: str) -> None:
        pair = {primary_language(language) for language in (source_language, target_language)}
        self._patterns = [] if pair <= _DECIMAL_POINT or pair <= _DECIMAL_COMMA else [_THOUSANDS_OR_DECIMALS]
        if "en" in pair:  # only Americans put the month first
            self._patterns.append(_DAY_OR_MONTH)

    def find(self, text: str) -> list[str]:
        return [match[0] for pattern in self._patterns for match in pattern.finditer(text)]
