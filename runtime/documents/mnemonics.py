"""Keyboard mnemonics: the `_` of GTK's `_Abrir` and the `&` of Qt's and Windows's `&Guardar`."""

import re
from collections.abc import Iterable

from edgenmt.runtime.text.words import LETTER, is_spaced_letter

# Chinese, Japanese and Korean labels name the key after the text.
APPENDED_MNEMONIC = re.compile(r" ?\([_&][A-Za-z0-9]\)")

_BEFORE_WORD = r"""(?<![^\s¿¡(«“"'’>\ufde0-\ufde5])"""
_AFTER_WORD = r"""(?![^\s.,:;!?…)»”"'’<\ufde0-\ufde5])(?![.:]\w)"""
_MARKED_WORD = re.compile(
    rf"{_BEFORE_WORD}(?P<head>(?:{LETTER}|-){{0,40}})(?P<marker>[_&])(?P<tail>[^\W_](?:[^\W_]|[-/]){{0,40}}){_AFTER_WORD}"
)
_PLAIN_WORD = re.compile(rf"{_BEFORE_WORD}{LETTER}(?:{LETTER}|-){{0,60}}{_AFTER_WORD}")
_NO_MARKER = re.compile(r"&&|__|&#?\w{1,31};")
_TAG = re.compile("<[^<>]*>")
_LONGEST_LABEL = 12  # words
_SHORT_LABEL = 5


def marked_word(text: str) -> re.Match[str] | None:
    """Find a text's one word with a marker in it. Whether that is a mnemonic, or a name like `user_id`, stays open."""
    if "_" not in text and "&" not in text:
        return None
    text = _NO_MARKER.sub(lambda match: "*" * len(match[0]), text)
    found = [match for match in _MARKED_WORD.finditer(text) if text.count(match["marker"]) == 1][:2]
    return found[0] if len(found) == 1 and len(text.split(None, _LONGEST_LABEL)) <= _LONGEST_LABEL else None


def is_plainly_mnemonic(word: re.Match[str]) -> bool:
    """Tell whether a marked word could hardly be anything else, as `R&D`, `user_id` or `_blank` could."""
    head, tail = word["head"], word["tail"]
    if word["marker"] == "&":
        return not head or not (head[-1].isupper() and tail[0].isupper())
    if head:
        return (head + tail).istitle() and not word.string[: word.start()].strip("¿¡")
    return tail.istitle() or (_is_label(word.string) and not _is_quoted(word))


class MnemonicFinder:
    """Finds the mnemonics of one catalogue, whose other messages show whether a doubtful `_` is one."""

    def __init__(self, messages: Iterable[str]) -> None:
        self._words: set[str] = set()
        self._markers: set[str] = set()
        for message in messages:
            self._words.update(_PLAIN_WORD.findall(message.lower()))
            if (word := marked_word(message)) and is_plainly_mnemonic(word) and word["tail"].istitle():
                self._markers.add(word["marker"])

    def find(self, text: str) -> int | None:
        """Return the offset of a message's marker, if it has a mnemonic."""
        if not (word := marked_word(text)):
            return None
        joined = word["head"] + word["tail"]
        is_known_word = joined.lower() in self._words and word["marker"] == "_"
        is_label = word["marker"] in self._markers and _is_label(text) and not joined.isupper()
        is_likely = (is_known_word or is_label) and not _is_quoted(word)
        return word.start("marker") if is_likely or is_plainly_mnemonic(word) else None


def with_mnemonic(translation: str, marker: str, key: str, protected: Iterable[str]) -> str:
    """Mark the source's key in a translation, which keeps a menu's keys apart, or else mark its first letter."""
    prose = _TAG.sub(lambda tag: ">" * len(tag[0]), translation)
    for span in protected:
        if not _PLAIN_WORD.fullmatch(span):  # a name may hold the marker
            prose = prose.replace(span, "*" * len(span))
    words = [word for word in _PLAIN_WORD.finditer(prose) if is_spaced_letter(word[0][0])]
    letters = [word.start() for word in words] + [at for word in words for at in range(*word.span())]
    same = [at for at in letters if prose[at].lower() == key.lower()]
    if usable := same or [at for at in letters if prose[at].isascii()] or [at for at in letters if prose[at].isupper()]:
        return translation[: usable[0]] + marker + translation[usable[0] :]
    end = len(translation.rstrip(".…:： "))
    return f"{translation[:end]}({marker}{key.upper()}){translation[end:]}"


def _is_label(text: str) -> bool:
    """Tell whether a text is written like a menu's item: short, with a capital first and no full stop last."""
    is_sentence = text.endswith((".", "\n")) and not text.endswith("...")
    return text.lstrip("¿¡_&")[:1].isupper() and len(text.split()) <= _SHORT_LABEL and not is_sentence


def _is_quoted(word: re.Match[str]) -> bool:
    return word.string[word.start() - 1 : word.start()] in ("«", "“", '"', "'", "(")
