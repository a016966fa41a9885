"""Maps between text, tokens and ids."""

import codecs
import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple, Protocol

from sentencepiece import SentencePieceProcessor

from edgenmt.runtime.arrays import Ints, pad_rows
from edgenmt.runtime.text.reserved import BOS, EOS, RESERVED_TOKENS, UNK
from edgenmt.runtime.text.words import join_words, split_words, word_surfaces

_BYTE = re.compile("<0x[0-9A-F]{2}>")


class Sentence(NamedTuple):
    """`tokens` keeps the words that `ids` only knows as unknown."""

    ids: list[int]
    tokens: list[str]


class Vocabulary(Protocol):
    tokens: list[str]

    def encode(self, text: str) -> Sentence: ...

    def join(self, tokens: list[str]) -> str: ...

    def surfaces(self, tokens: list[str]) -> list[str]:
        """What each token adds to the text, with any space before it."""


class SubwordVocabulary:
    def __init__(self, model: bytes) -> None:
        self._processor = SentencePieceProcessor(model_proto=model)
        self.tokens: list[str] = self._processor.id_to_piece(list(range(len(self._processor))))

    def encode(self, text: str) -> Sentence:
        ids: list[int] = self._processor.encode(text)
        return Sentence(ids, [self.tokens[index] for index in ids])

    def join(self, tokens: list[str]) -> str:
        text = "".join(tokens)
        text = "".join(self.surfaces(tokens)) if "<0x" in text else text.replace("▁", " ")
        # Byte pieces can spell a line break, which would shift every later line of a file.
        return " ".join(text.split())

    def surfaces(self, tokens: list[str]) -> list[str]:
        decode = codecs.getincrementaldecoder("utf-8")("ignore").decode  # half a character is no text
        return [
            decode(bytes.fromhex(token[3:5]) if _BYTE.fullmatch(token) else token.replace("▁", " ").encode())
            for token in tokens
        ]


class WordVocabulary:
    def __init__(self, words: Iterable[str], longest_word: int | None = None) -> None:
        self.tokens = [*RESERVED_TOKENS, *words]
        self._ids = {token: index for index, token in enumerate(self.tokens)}
        self._longest_word = longest_word

    def encode(self, text: str) -> Sentence:
        tokens = split_words(text, self._longest_word)
        return Sentence([self._ids.get(token, UNK) for token in tokens], tokens)

    def join(self, tokens: list[str]) -> str:
        return join_words(tokens)

    def surfaces(self, tokens: list[str]) -> list[str]:
        return word_surfaces(tokens)


class Alphabet:
    """Character ids for the `char` model. BOS and EOS serve as the start-of-word and end-of-word marks."""

    def __init__(self, characters: Iterable[str]) -> None:
        self.characters = list(characters)
        self.tokens = [*RESERVED_TOKENS, *self.characters]
        self._ids = {character: index for index, character in enumerate(self.tokens)}

    def spell(self, words: Sequence[str]) -> Ints:
        """(words, characters), each word between its marks. The start of a sentence is the empty word."""
        return pad_rows([[BOS, *(self._ids.get(character, UNK) for character in word), EOS] for word in words])
