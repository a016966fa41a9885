"""What a training run can be told."""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from edgenmt.runtime.errors import InputError
from edgenmt.runtime.text.tokenizer import Architecture

Device = Literal["auto", "cpu", "cuda"]

# The least that leaves room for the reserved tokens and a word, and for two marks, a letter and a joiner.
_MINIMUMS = {"vocab_size": 13, "max_word_length": 4}
_MAXIMUMS = {"vocab_size": 1_000_000, "max_word_length": 256, "hidden_size": 8192, "threads": 1024}
_POSITIVE = ("max_minutes", "max_steps", "hidden_size", "batch_tokens", "learning_rate", "threads")
_FIXED_BY_INIT = ("vocab_size", "max_word_length")


@dataclass(frozen=True, kw_only=True)
class TrainingSettings:
    """One field for each flag of `edgenmt train`. None is filled in from the corpus, or from the `init` checkpoint."""

    src: Path
    tgt: Path
    out: Path
    dev_src: Path | None = None
    dev_tgt: Path | None = None
    src_lang: str | None = None
    tgt_lang: str | None = None
    arch: Architecture | None = None
    init: Path | None = None
    max_minutes: float | None = None
    max_steps: int | None = None
    seed: int = 1
    device: Device = "auto"
    threads: int | None = None
    vocab_size: int | None = None
    hidden_size: int | None = None
    max_word_length: int | None = None
    batch_tokens: int | None = None
    learning_rate: float | None = None
    dropout: float | None = None
    save_fp16: bool = False

    def __post_init__(self) -> None:
        if (self.dev_src is None) != (self.dev_tgt is None):
            raise InputError("a dev set needs both sides; give --dev-src and --dev-tgt, or neither")
        for name in _POSITIVE:
            if (value := getattr(self, name)) is not None and not 0 < value < math.inf:
                raise InputError(f"{_flag(name)} is {value}; give a number above 0")
        for name, least in _MINIMUMS.items():
            if (value := getattr(self, name)) is not None and value < least:
                raise InputError(f"{_flag(name)} is {value}; give at least {least}")
        for name, most in _MAXIMUMS.items():
            if (value := getattr(self, name)) is not None and value > most:
                raise InputError(f"{_flag(name)} is {value}; give at most {most:,}")
        if self.dropout is not None and not 0 <= self.dropout < 1:
            raise InputError(f"--dropout is {self.dropout}; give a share from 0 up to, but not including, 1")
        if not 0 <= self.seed < 2**63:
            raise InputError(f"--seed is {self.seed}; give a whole number from 0 to 2**63 - 1")
        for name in _FIXED_BY_INIT:
            if self.init and getattr(self, name) is not None:
                raise InputError(f"fine-tuning keeps the vocabulary of {self.init}; leave out {_flag(name)}")


def _flag(name: str) -> str:
    return "--" + name.replace("_", "-")
