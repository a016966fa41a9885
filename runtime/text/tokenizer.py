"""The vocabularies of one model, their files, and the arrays that its network reads."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

from edgenmt.runtime.arrays import Ints, pad_rows
from edgenmt.runtime.text.vocabularies import Alphabet, Sentence, SubwordVocabulary, Vocabulary, WordVocabulary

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
