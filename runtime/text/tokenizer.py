"""The vocabularies of one model, their files, and the arrays that its network reads."""

import codecs
import json
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple, Protocol

import numpy as np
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


Architecture = Literal["subword", "word", "char"]
WORD_MARKS = 2


class TokenBatch(NamedTuple):
    """Padded sentences. For `char`, `ids` are rows of `spellings`, so a repeated word is embedded once."""

    ids: Ints  # (batch, length)
    lengths: Ints  # (batch,)
    spellings: Ints | None  # (words, characters)
    sentences: Sequence[Sentence] = ()


@dataclass(frozen=True)
class Speller:
    """What `char` adds to word vocabularies."""

    source: Alphabet
    target: Alphabet
    max_word_length: int  # marks included


@dataclass(frozen=True)
class Tokenizer:
    architecture: Architecture
    source: Vocabulary
    target: Vocabulary
    speller: Speller | None
    content: bytes  # of the file that it is saved as

    def pack_sources(self, sentences: Sequence[Sentence]) -> TokenBatch:
        return _pack(sentences, self.speller.source if self.speller else None)

    def pack_targets(self, sentences: Sequence[Sentence]) -> TokenBatch:
        return _pack(sentences, self.speller.target if self.speller else None)


def tokenizer_file(architecture: Architecture) -> str:
    return "sentencepiece.model" if architecture == "subword" else "vocabulary.json"


def parse_tokenizer(architecture: Architecture, content: bytes) -> Tokenizer:
    if architecture == "subword":
        joint = SubwordVocabulary(content)
        return Tokenizer(architecture, joint, joint, None, content)
    fields = json.loads(content)
    speller, longest = None, None
    if architecture == "char":
        alphabets = Alphabet(fields["source_characters"]), Alphabet(fields["target_characters"])
        speller = Speller(*alphabets, fields["max_word_length"])
        longest = speller.max_word_length - WORD_MARKS
    source, target = WordVocabulary(fields["source_words"], longest), WordVocabulary(fields["target_words"], longest)
    return Tokenizer(architecture, source, target, speller, content)


def _pack(sentences: Sequence[Sentence], alphabet: Alphabet | None) -> TokenBatch:
    lengths = np.array([len(sentence.ids) for sentence in sentences], np.int32)
    if alphabet is None:
        return TokenBatch(pad_rows([sentence.ids for sentence in sentences]), lengths, None, sentences)
    rows: dict[str, int] = {}
    ids = [[rows.setdefault(token, len(rows)) for token in sentence.tokens] for sentence in sentences]
    return TokenBatch(pad_rows(ids), lengths, alphabet.spell(list(rows)), sentences)
