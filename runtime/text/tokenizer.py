"""Tokenisers: the subword, word and character vocabularies, their files, and padded batches of token ids."""

import codecs
import json
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple, Protocol

from sentencepiece import SentencePieceProcessor

from edgenmt.runtime.arrays import Ints, np, pad_rows
from edgenmt.runtime.text.inline_case import CAPITAL, fold, unfold
from edgenmt.runtime.text.reserved import BOS, EOS, RESERVED_TOKENS, UNK
from edgenmt.runtime.text.words import join_words, split_words, word_surfaces

_BYTE = re.compile("(<0x[0-9A-F]{2}>)")


class Sentence(NamedTuple):
    """A tokenised sentence: vocabulary ids, and the tokens' text, which keeps the words whose id is `<unk>`."""

    ids: list[int]
    tokens: list[str]


NO_TOKENS = Sentence([], [])


class Vocabulary(Protocol):
    """Converts between text and the tokens of one language, or of both for a joint vocabulary."""

    tokens: list[str]

    def encode(self, text: str) -> Sentence:
        """Tokenise normalised text."""

    def join(self, tokens: list[str]) -> str:
        """Detokenise tokens into one line of text."""

    def surfaces(self, tokens: list[str]) -> list[str]:
        """Return the text that each token adds to its sentence, with any space before it."""


class SubwordVocabulary:
    """A SentencePiece vocabulary, loaded from the bytes of its model file.

    One that has the case tags reads and writes inline casing. Those of checkpoint formats 1 and 2 take text as it is.
    """

    def __init__(self, model: bytes) -> None:
        self._processor = SentencePieceProcessor(model_proto=model)
        self.tokens: list[str] = self._processor.id_to_piece(list(range(len(self._processor))))
        self.has_inline_case = CAPITAL in self.tokens

    def encode(self, text: str) -> Sentence:
        if self.has_inline_case and "<0x" in (text := fold(text)):
            ids: list[int] = []
            for part in _BYTE.split(text):
                ids += [self._processor.piece_to_id(part)] if _BYTE.fullmatch(part) else self._processor.encode(part)
        else:
            ids = self._processor.encode(text)
        return Sentence(ids, list(map(self.tokens.__getitem__, ids)))

    def join(self, tokens: list[str]) -> str:
        # Byte pieces can spell a line break, which would shift every later line of a file.
        return " ".join("".join(self.surfaces(tokens)).split())

    def surfaces(self, tokens: list[str]) -> list[str]:
        texts = [token.replace("▁", " ") for token in tokens]
        if "<0x" in "".join(tokens):
            decode = codecs.getincrementaldecoder("utf-8")("ignore").decode  # half a character is no text
            texts = [decode(bytes.fromhex(text[3:5]) if _BYTE.fullmatch(text) else text.encode()) for text in texts]
        return unfold(tokens, texts) if self.has_inline_case else texts


class WordVocabulary:
    """A vocabulary of whole words and punctuation marks. Any other word gets the id of `<unk>`."""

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
        """Return the (words, characters) ids of some words, each between BOS and EOS.

        The empty word stands for the start of a sentence.
        """
        return pad_rows([[BOS, *(self._ids.get(character, UNK) for character in word), EOS] for word in words])


Architecture = Literal["subword", "word", "char"]
WORD_MARKS = 2  # the start and end marks around a spelled word


class TokenBatch(NamedTuple):
    """A batch of sentences as padded arrays. For `char`, `ids` are rows of `spellings`, so a word is embedded once."""

    ids: Ints  # (batch, length)
    lengths: Ints  # (batch,)
    spellings: Ints | None  # (words, characters)
    sentences: Sequence[Sentence] = ()
    forced: Sequence[Sequence[int]] = ()  # target ids that each sentence's shortlist must have


@dataclass(frozen=True)
class Speller:
    """The source and target alphabets of a `char` model, which reads and writes words letter by letter."""

    source: Alphabet
    target: Alphabet
    max_word_length: int  # in characters, with the start and end marks


@dataclass(frozen=True)
class Tokenizer:
    """One model's source and target vocabularies, and for a `char` model its alphabets."""

    architecture: Architecture
    source: Vocabulary
    target: Vocabulary
    speller: Speller | None
    content: bytes  # its saved file

    @property
    def knows_case(self) -> bool:
        """Whether the source vocabulary has words in their usual case, rather than letters or lowercase pieces."""
        return not (self.speller or (isinstance(self.source, SubwordVocabulary) and self.source.has_inline_case))

    def pack_sources(self, sentences: Sequence[Sentence]) -> TokenBatch:
        """Pad source sentences into one batch of arrays."""
        return _pack(sentences, self.speller.source if self.speller else None)

    def pack_targets(self, sentences: Sequence[Sentence]) -> TokenBatch:
        """Pad target sentences into one batch of arrays."""
        return _pack(sentences, self.speller.target if self.speller else None)


def tokenizer_file(architecture: Architecture) -> str:
    """Return the name of the tokeniser's file in a checkpoint or bundle of this architecture."""
    return "sentencepiece.model" if architecture == "subword" else "vocabulary.json"


def parse_tokenizer(architecture: Architecture, content: bytes) -> Tokenizer:
    """Build a tokeniser from the bytes of its saved file."""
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
