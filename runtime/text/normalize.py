"""The one form in which a model sees text."""

import re
import unicodedata

# Soft hyphen, zero-width space, word joiner and a stray byte order mark: layout hints that would split a word.
_INVISIBLE = re.compile("[\u00ad\u200b\u2060\ufeff]")


def normalize(text: str) -> str:
    """Compose accents and reduce every run of white space to one space.

    NFC, because NFKC changes meaning: it turns 10² into 102.
    """
    if not text.isascii():
        text = unicodedata.normalize("NFC", _INVISIBLE.sub("", text))
    return " ".join(text.split())
