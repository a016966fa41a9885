"""Classifies characters by whether a model can read them: known letters, foreign scripts, punctuation, symbols."""

import re
import unicodedata
from collections import Counter
from collections.abc import Collection

from edgenmt.runtime.text.inline_case import CASE_TAGS
from edgenmt.runtime.text.reserved import RESERVED_TOKENS
from edgenmt.runtime.text.tokenizer import Tokenizer
from edgenmt.runtime.text.words import UNSPACED

# Typographic punctuation that a model never saw is read as its plain equivalent.
_VARIANTS = {"'": "‘’‚´ʼ", '"': "“”„«»‹›", "-": "‐‑–—―", "...": "…", ",": "，、", ".": "。．", "?": "？", "!": "！"}
_VARIANTS |= {":": "：", ";": "；", "": "¿¡"}
_PLAIN_FORMS = {mark: plain for plain, marks in _VARIANTS.items() for mark in marks}
_PROSE_PUNCTUATION = ".,;:!?'\"-"
# These carry meaning, and a translation has no other way to write them.
_SIGNS = "#%&*/@\\_§¶†‡•‰′″[]{}"
_JOINERS = "\u200c\u200d"
_LEAST_SCRIPT_SHARE = 0.002  # of the letters in source tokens; below it, a script is a stray in the corpus
_LEAST_ALPHABET = 16  # a script with this many distinct letters is known even if rare, as after fine-tuning
_MAX_CACHED = 20_000


class CharacterClasses(dict[int, str]):
    """A table for `str.translate` that replaces each character with a letter for its class, as one model sees it.

    a: a letter that the model knows; u: another letter of its scripts; c: a letter of its scripts without spaces;
    f: a letter of a foreign script; d: a digit; m: a combining mark or joiner; p: prose punctuation;
    s: any other symbol; a space; or a line feed, for all that ends a line or a column.
    """

    def __init__(self, tokenizer: Tokenizer, source_tokens: Collection[str]) -> None:
        """Learn the model's characters from its vocabulary.

        `source_tokens`, which may be empty, tell the source's scripts from the target's in a joint vocabulary.
        """
        tokens = (tokenizer.speller.source if tokenizer.speller else tokenizer.source).tokens[len(RESERVED_TOKENS) :]
        written, sample = (
            "".join(token for token in listed if not token.startswith("<0x") and token not in CASE_TAGS)
            for listed in (tokens, source_tokens)
        )
        self._known = set(written)
        if CASE_TAGS[0] in tokens:
            self._known.update("".join(self._known).upper())
        letters = Counter(sample if tokenizer.architecture == "subword" and len(source_tokens) > 500 else written)
        scripts, alphabets = Counter[str](), Counter[str]()
        for letter in filter(str.isalpha, letters):
            scripts[script := _script(letter)] += letters[letter]
            alphabets[script] += 1
        self._scripts = {script for script, count in scripts.items() if count >= _LEAST_SCRIPT_SHARE * scripts.total()}
        self._scripts.update(script for script, count in alphabets.items() if count >= _LEAST_ALPHABET)
        self.plain_punctuation = {ord(mark): plain for mark, plain in _PLAIN_FORMS.items() if mark not in self._known}
        self._known.update(_PROSE_PUNCTUATION, map(chr, self.plain_punctuation))
        readable = {c for c in self._known if self[ord(c)] in "acp" and ord(c) not in self.plain_punctuation}
        self.ordinary = readable | {" ", "\n"}  # characters that need neither masking nor replacing

    def knows(self, characters: str) -> bool:
        """Tell whether the vocabulary has each of these characters."""
        return self._known.issuperset(characters)

    def __missing__(self, code: int) -> str:
        kind = self._classify(chr(code))
        if len(self) < _MAX_CACHED:
            self[code] = kind
        return kind

    def _classify(self, character: str) -> str:
        category = unicodedata.category(character)
        is_known = character in self._known
        if character.isspace():
            return " " if character == " " else "\n"
        if ord(character) in self.plain_punctuation:
            return "p"
        if category[0] == "L":
            if _script(character) not in self._scripts:
                return "f"
            if UNSPACED.match(character):
                return "c"
            return "a" if is_known else "u"
        if category[0] == "M" or character in _JOINERS:
            if is_known and _script(character) in self._scripts:
                return "c" if UNSPACED.match(character) else "a"
            return "a" if is_known and character == _JOINERS[0] else "m"  # Persian spelling needs the non-joiner
        if category[0] == "N":
            return "d"
        return "p" if category[0] == "P" and is_known and character not in _SIGNS else "s"


def _script(letter: str) -> str:
    """Return a letter's script, such as LATIN, from its name, since `unicodedata` has no script property."""
    script = re.split("[ -]", unicodedata.name(letter, "UNNAMED"))[0]
    return "CJK" if script == "IDEOGRAPHIC" else script
