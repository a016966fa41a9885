"""What a training run can be told."""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from edgenmt.runtime.errors import InputError
from edgenmt.runtime.io.tables import Quotes
from edgenmt.runtime.io.text_files import require_encoding
from edgenmt.runtime.text.tokenizer import Architecture

Device = Literal["auto", "cpu", "cuda"]
Precision = Literal["fp32", "bf16", "fp16"]
PresetName = Literal["tiny", "small", "base", "large", "course"]

# The least that leaves room for the reserved tokens and a word, and for two marks, a letter and a joiner.
_MINIMUMS = {"vocab_size": 13, "max_word_length": 4}
_MAXIMUMS = {
    "vocab_size": 1_000_000,
    "max_word_length": 256,
    "hidden_size": 8192,
    "threads": 1024,
    "max_characters": 16_000,  # SentencePiece is given lines of up to 64 KB
}
_POSITIVE = (
    *("max_minutes", "max_steps", "hidden_size", "batch_tokens", "batch_sentences", "learning_rate", "threads"),
    *("max_characters", "validation_steps", "save_minutes"),
)
_FIXED_BY_INIT = ("vocab_size", "max_word_length")


@dataclass(frozen=True, kw_only=True)
class TrainingSettings:
    """One field for each flag of `edgenmt train`. None is filled in from the preset, the corpus, or `init`."""

    out: Path
    src: Path | None = None
    tgt: Path | None = None
    corpus: tuple[Path, ...] = ()
    dev_src: Path | None = None
    dev_tgt: Path | None = None
    dev_corpus: tuple[Path, ...] = ()
    src_lang: str | None = None
    tgt_lang: str | None = None
    columns: str | None = None
    encoding: str | None = None
    quotes: Quotes = "auto"
    # Far beyond any sentence. Attention's cost grows with the square of the length, so one such line could stall a run.
    max_characters: int = 2000
    max_length_ratio: float = 3.0
    keep_duplicates: bool = False
    preset: PresetName | None = None
    arch: Architecture | None = None
    init: Path | None = None
    keep_vocabulary: bool = False
    max_minutes: float | None = None
    max_steps: int | None = None
    seed: int = 1
    device: Device = "auto"
    precision: Precision = "fp32"
    threads: int | None = None
    vocab_size: int | None = None
    hidden_size: int | None = None
    max_word_length: int | None = None
    batch_tokens: int | None = None
    batch_sentences: int | None = None
    learning_rate: float | None = None
    dropout: float | None = None
    validation_steps: int | None = None
    save_minutes: float = 2.0
    save_fp16: bool = False
    resume: bool = False

    def __post_init__(self) -> None:
        self._check_files()
        self._check_numbers()
        for name in _FIXED_BY_INIT:
            if self.init and getattr(self, name) is not None:
                raise InputError(f"fine-tuning builds on the vocabulary of {self.init}; leave out {flag(name)}")

    @property
    def column_pair(self) -> tuple[str, str] | None:
        if self.columns is None:
            return None
        names = [name.strip() for name in self.columns.split(",")]
        if len(names) != 2 or not all(names) or names[0].casefold() == names[1].casefold():
            raise InputError(f"--columns is {self.columns!r}; give two names or numbers, such as es,en or 2,1")
        return names[0], names[1]

    def _check_files(self) -> None:
        if (self.src is None) != (self.tgt is None) or not (self.src or self.corpus):
            raise InputError("training needs text in both languages; give --corpus, or --src and --tgt")
        if (self.dev_src is None) != (self.dev_tgt is None):
            raise InputError("a dev set needs both sides; give --dev-src and --dev-tgt, or neither")
        if self.column_pair and not (self.corpus or self.dev_corpus):
            raise InputError("--src and --tgt have no columns; leave out --columns, or give the file as --corpus")
        if self.encoding is not None:
            require_encoding(self.encoding)

    def _check_numbers(self) -> None:
        for name in _POSITIVE:
            if (value := getattr(self, name)) is not None and not 0 < value < math.inf:
                raise InputError(f"{flag(name)} is {value}; give a number above 0")
        for name, least in _MINIMUMS.items():
            if (value := getattr(self, name)) is not None and value < least:
                raise InputError(f"{flag(name)} is {value}; give at least {least}")
        for name, most in _MAXIMUMS.items():
            if (value := getattr(self, name)) is not None and value > most:
                raise InputError(f"{flag(name)} is {value}; give at most {most:,}")
        if self.dropout is not None and not 0 <= self.dropout < 1:
            raise InputError(f"--dropout is {self.dropout}; give a share from 0 up to, but not including, 1")
        if not (self.max_length_ratio == 0 or 1 < self.max_length_ratio < math.inf):
            raise InputError(f"--max-length-ratio is {self.max_length_ratio}; give a number above 1, or 0 for no limit")
        if not 0 <= self.seed < 2**63:
            raise InputError(f"--seed is {self.seed}; give a whole number from 0 to 2**63 - 1")
        if self.batch_tokens and self.batch_sentences:
            raise InputError("a batch has one measure; give --batch-tokens or --batch-sentences")


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")
