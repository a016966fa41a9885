"""The settings of a training run, the presets, and the hyperparameters that follow from them.

`edgenmt train` makes its flags from `TrainingSettings`. Every command imports this module, so it must not import torch.
"""

import math
import re
from collections.abc import Callable
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any, Literal, NamedTuple

from edgenmt.runtime.errors import InputError
from edgenmt.runtime.io.tables import Quotes
from edgenmt.runtime.io.text_files import require_encoding
from edgenmt.runtime.text.tokenizer import Architecture

Device = Literal["auto", "cpu", "cuda"]
TrainingPrecision = Literal["auto", "fp32", "bf16", "fp16"]
Augmentation = Literal["full", "basic"]
PresetName = Literal["tiny", "small", "base", "large", "course"]

# What each preset changes from the defaults. `course` is the recipe of Stanford's CS224n.
PRESETS: dict[PresetName, dict[str, object]] = {
    "tiny": {"hidden_size": 64},
    "small": {"hidden_size": 128},
    "base": {},
    "large": {"hidden_size": 512, "learning_rate": 3e-3},
    "course": {
        "arch": "word",
        "max_word_length": 21,
        "learning_rate": 1e-3,
        "dropout": 0.3,
        "batch_sentences": 32,
        "weight_decay": 0.0,
        "augmentation": "basic",
    },
}

_MAX_WEIGHT = 1000
_NUMBER = re.compile(r" *(?:[0-9]+\.?[0-9]*|\.[0-9]+) *")
_FINE_TUNING_RATE = 1e-3
_FINE_TUNING_DROPOUT = 0.1
_DECAY_TO_START = 0.006  # of the distance in each step, at a retention of 0.5 and up to `_DECAY_TO_START_TOKENS`
_DECAY_TO_START_TOKENS = 50_000
_BATCH_TOKENS = range(200, 1601)  # for each process
_MIN_BATCHES_PER_EPOCH = 20
_VALIDATION_STEPS = range(25, 1001)
_SMALL_CORPUS_PAIRS = 50_000
_SMALL_CORPUS_DROPOUT = 0.3
_LARGE_CORPUS_DROPOUT = 0.15


class Bounds(NamedTuple):
    """The values that a numeric setting accepts, as a test and in words for the error message."""

    accepts: Callable[[float], bool]
    wording: str


_POSITIVE = Bounds(lambda value: 0 < value < math.inf, "a number above 0")


def _between(least: int, most: int) -> Bounds:
    return Bounds(lambda value: least <= value <= most, f"at most {most:,}, and at least {least}")


class Spec(NamedTuple):
    """What is declared about a setting besides its type: its heading and text in `--help`, and its rules.

    `fallback` is the default of a setting that a preset or `--init` can also decide; its field then holds None unless
    the user gave it. `on_resume` says what `--resume` demands: the same value, the same pairs or weights read from the
    files, or nothing.
    """

    group: str
    help: str
    bounds: Bounds | None = None
    fallback: object = None
    on_resume: Literal["same value", "same content", "free"] = "same value"


def _setting(group: str, help: str, bounds: Bounds | None = None, *, default: object = None, **rules: Any) -> Any:
    """Declare a field of `TrainingSettings`."""
    return field(default=default, metadata={"spec": Spec(group, help, bounds, **rules)})


def _file_setting(help: str, default: object = None) -> Any:
    """Declare a field that says where the text is or how to read it. Files may move or change format between runs."""
    return _setting("Data", help, default=default, on_resume="same content")


@dataclass(frozen=True, kw_only=True)
class TrainingSettings:
    """What the user asked of a run, with one field for each flag of `edgenmt train`. None means not given."""

    corpus: tuple[Path, ...] = _file_setting("Files of pairs: TSV, CSV, xlsx, JSON Lines, TMX, XLIFF, PO or MO.", ())
    src: Path | None = _file_setting("A text file with one source sentence on each line, or a JSON catalogue.")
    tgt: Path | None = _file_setting(
        "A text file that translates --src line by line, or a JSON catalogue with its keys."
    )
    dev_corpus: tuple[Path, ...] = _file_setting("Pairs to validate on. Default: held out of the training text.", ())
    dev_src: Path | None = _file_setting("A text file of source sentences to validate on.")
    dev_tgt: Path | None = _file_setting("A text file that translates --dev-src line by line.")
    columns: str | None = _file_setting("The source and target columns or JSON keys, such as es,en or 2,1.")
    encoding: str | None = _file_setting("The encoding of all text files, such as cp1252. Default: detected.")
    quotes: Quotes = _file_setting('Whether " encloses cells (csv) or is an ordinary character (text).', "auto")
    weight: tuple[str, ...] = _setting(
        "Data", "How often an epoch shows a file's pairs, as FILE=2 or 'manual-*=0.5'. Default: once.", default=()
    )
    src_lang: str | None = _setting("Data", "The source language's code. Default: from --init or the files.")
    tgt_lang: str | None = _setting("Data", "The target language's code. Default: from --init or the files.")

    # Attention's cost grows with the square of the length, so one huge line could stall a run.
    # The upper bound is what fits SentencePiece's lines of 64 KB.
    max_characters: int = _setting(
        "Cleaning", "Drop a pair if either side has more characters than this.", _between(1, 16_000), default=2000
    )
    max_length_ratio: float = _setting(
        "Cleaning",
        "Drop a pair if one side is over this many times as long as the other; 0 keeps all.",
        Bounds(lambda value: value == 0 or 1 < value < math.inf, "a number above 1, or 0 for no limit"),
        default=3.0,
    )
    keep_duplicates: bool = _setting("Cleaning", "Keep repeated pairs, which are otherwise dropped.", default=False)
    augmentation: Augmentation | None = _setting(
        "Data", "How pairs are varied: basic adds only placeholders and lost capitals or accents.", fallback="full"
    )

    preset: PresetName | None = _setting("Model", "A model size, or course for the CS224n recipe.", fallback="base")
    arch: Architecture | None = _setting(
        "Model", "What the model embeds: subwords, whole words, or each word's characters.", fallback="subword"
    )
    hidden_size: int | None = _setting("Model", "Width of the embeddings and LSTMs.", _between(1, 8192), fallback=256)
    # The lower bounds leave room for the reserved tokens and one word, and for BOS, EOS, a letter and a joiner.
    vocab_size: int | None = _setting(
        "Model", "The most tokens in a vocabulary. Default: fitted to the corpus.", _between(13, 1_000_000)
    )
    max_word_length: int | None = _setting(
        "Model", "With --arch char, the maximum word length, with BOS and EOS.", _between(4, 256), fallback=32
    )
    init: Path | None = _setting("Fine-tuning", "A checkpoint to start from.", on_resume="same content")
    keep_vocabulary: bool = _setting("Fine-tuning", "Add no new tokens to the vocabulary of --init.", default=False)

    retention: float | None = _setting(
        "Fine-tuning",
        "How much to favour what --init knew over the new text; 0 fits the new text alone.",
        Bounds(lambda value: 0 <= value < 1, "a share from 0 up to, but not including, 1"),
        fallback=0.5,
    )
    replay: tuple[Path, ...] = _setting(
        "Fine-tuning",
        "Pairs of the domain that --init must not forget. Default: the sample that it holds, if any.",
        default=(),
        on_resume="same content",
    )

    max_minutes: float | None = _setting(
        "Length of the run", "Train for this many minutes. Default: until validation stops improving.", _POSITIVE
    )
    max_steps: int | None = _setting("Length of the run", "Train for this many weight updates.", _POSITIVE)
    validation_steps: int | None = _setting(
        "Length of the run", "Weight updates between validations. Default: about one epoch.", _POSITIVE
    )

    learning_rate: float | None = _setting(
        "Optimisation", f"Peak learning rate (default with --init: {_FINE_TUNING_RATE}).", _POSITIVE, fallback=4e-3
    )
    batch_tokens: int | None = _setting(
        "Optimisation", f"Tokens in a batch, with padding. Default: up to {_BATCH_TOKENS[-1]} per process.", _POSITIVE
    )
    batch_sentences: int | None = _setting("Optimisation", "Sentences in a batch; replaces --batch-tokens.", _POSITIVE)
    dropout: float | None = _setting(
        "Optimisation",
        f"The dropout rate. Default: {_SMALL_CORPUS_DROPOUT}, or {_LARGE_CORPUS_DROPOUT} from "
        f"{_SMALL_CORPUS_PAIRS:,} pairs, or {_FINE_TUNING_DROPOUT} with a --retention above 0.",
        Bounds(lambda value: 0 <= value < 1, "a share from 0 up to, but not including, 1"),
    )
    weight_decay: float | None = _setting(
        "Optimisation",
        "Decoupled weight decay. Lower it for a run of tens of thousands of steps.",
        Bounds(lambda value: 0 <= value <= 10, "a number from 0 to 10"),
        fallback=0.25,
    )
    seed: int = _setting(
        "Optimisation", "Random seed of the weights, the dev split and the batches.", _between(0, 2**63 - 1), default=1
    )

    device: Device = _setting("Hardware", "Where to train; auto prefers CUDA.", default="auto", on_resume="free")
    precision: TrainingPrecision = _setting(
        "Hardware",
        "Number format; auto is bf16 mixed precision where the processor has it, or else fp32.",
        default="auto",
        on_resume="free",
    )
    threads: int | None = _setting("Hardware", "CPU threads. Default: all cores.", _between(1, 1024), on_resume="free")

    out: Path = _setting("Saving", "The checkpoint folder to write. Required.", default=Path(), on_resume="free")
    resume: bool = _setting("Saving", "Continue the unfinished run in --out.", default=False, on_resume="free")
    save_minutes: float = _setting("Saving", "Minutes between saves.", _POSITIVE, default=2.0, on_resume="free")
    save_fp16: bool = _setting("Saving", "Store the final weights at half the size.", default=False, on_resume="free")
    save_replay: int | None = _setting(
        "Saving", "Store this many training pairs in the checkpoint, for fine-tuning to replay.", _between(2, 1_000_000)
    )

    def __post_init__(self) -> None:
        if (self.src is None) != (self.tgt is None):
            raise InputError("parallel text needs both sides; give --src and --tgt, or --corpus")
        if (self.dev_src is None) != (self.dev_tgt is None):
            raise InputError("a dev set needs both sides; give --dev-src and --dev-tgt, or neither")
        if self.column_pair and not (self.corpus or self.dev_corpus or self.replay):
            raise InputError("--src and --tgt have no columns; leave out --columns, or give the file as --corpus")
        if self.encoding is not None:
            require_encoding(self.encoding)
        for name, spec in SPECS.items():
            if spec.bounds and (value := getattr(self, name)) is not None and not spec.bounds.accepts(value):
                raise InputError(f"{flag(name)} is {value}; give {spec.bounds.wording}")
        if self.batch_tokens and self.batch_sentences:
            raise InputError("a batch's size has one measure; give --batch-tokens or --batch-sentences, not both")
        for name in ("retention", "replay"):
            if getattr(self, name) and not (self.init or self.resume):
                raise InputError(f"{flag(name)} is for fine-tuning; give --init CHECKPOINT, or leave it out")
        for name in ("vocab_size", "max_word_length"):
            if self.init and getattr(self, name) is not None:
                raise InputError(f"fine-tuning builds on the vocabulary of {self.init}; leave out {flag(name)}")

    @property
    def file_weights(self) -> list[float]:
        """The weight of `--src` and of each `--corpus` file, in that order. Without `--weight` it is empty."""
        files = [(self.src, self.tgt)] if self.src and self.tgt else []
        files += [(path, path) for path in self.corpus]
        weights = [1.0] * len(files) if self.weight else []
        for entry in self.weight:
            pattern, _, number = entry.rpartition("=")
            if not (pattern.strip() and _NUMBER.fullmatch(number) and 0 < float(number) <= _MAX_WEIGHT):
                raise InputError(
                    f"--weight is {entry!r}; give FILE=NUMBER, with a number above 0 and up to {_MAX_WEIGHT}"
                )
            matches = [index for index, paths in enumerate(files) if any(_is_named(p, pattern.strip()) for p in paths)]
            if not matches:
                raise InputError(f"--weight {entry} matches no training file; name one of --corpus or --src")
            for index in matches:
                weights[index] = float(number)
        return weights

    @property
    def retention_share(self) -> float:
        """The value of `--retention` in effect, which is 0 unless the run fine-tunes."""
        return float(self.resolve("retention")) if self.init else 0.0

    @property
    def column_pair(self) -> tuple[str, str] | None:
        """The source and the target column of `--columns`."""
        if self.columns is None:
            return None
        names = [name.strip() for name in self.columns.split(",")]
        if len(names) != 2 or not all(names) or names[0].casefold() == names[1].casefold():
            raise InputError(f"--columns is {self.columns!r}; give two names or numbers, such as es,en or 2,1")
        return names[0], names[1]

    def resolve(self, name: str) -> Any:
        """Return a setting as the user gave it, or else as the preset or its fallback has it."""
        given = getattr(self, name)
        return preset_value(self.preset, name) if given is None else given


def _is_named(path: Path, pattern: str) -> bool:
    """Tell whether a file is the one that a path names, or its path ends in a name or a glob pattern."""
    given = Path(pattern).expanduser()
    return (
        path.resolve() == given.resolve()
        or path.name == pattern
        or (bool(given.parts) and path.absolute().match(pattern))
    )


SPECS: dict[str, Spec] = {setting.name: setting.metadata["spec"] for setting in fields(TrainingSettings)}


def preset_value(preset: PresetName | None, name: str) -> object:
    """Return the value that a setting takes under a preset when the user does not give it."""
    return PRESETS[preset or "base"].get(name, SPECS[name].fallback)


def flag(name: str) -> str:
    """Return a setting's flag: `--max-steps` for `max_steps`."""
    return "--" + name.replace("_", "-")


class OptimizerConfig(NamedTuple):
    """The optimiser's and the loss's hyperparameters."""

    adam_betas: tuple[float, float] = (0.9, 0.98)
    weight_decay: float = 0.25
    label_smoothing: float = 0.1
    max_gradient_norm: float = 1.0
    cs224n: bool = False  # the loss per sentence, no moving average, and `CS224nSchedule`
    whitens: bool = True  # matrices get `WhitenedMatrix` updates in place of AdamW's
    sampled_tokens: int = 700  # negative samples in the softmax; 0 uses the whole vocabulary


_CS224N = OptimizerConfig((0.9, 0.999), 0.0, 0.0, max_gradient_norm=5.0, cs224n=True, whitens=False, sampled_tokens=0)


class Recipe(NamedTuple):
    """A run's hyperparameters with every default filled in. It is saved, so a resumed run keeps them in any release."""

    learning_rate: float
    dropout: float
    batch_tokens: int
    batch_sentences: int | None  # if set, `batch_tokens` sizes only the validation batches
    validation_steps: int
    optimizer: OptimizerConfig
    augmentation: Augmentation = "basic"
    retention: float = 0.0
    decay_to_start: float = 0.0  # weight decay towards the pretrained weights (L2-SP), per unit of learning rate


def fit_recipe(settings: TrainingSettings, pairs: int, tokens: int, processes: int) -> Recipe:
    """Fill in the hyperparameters that the user left out, for a corpus of this many pairs and tokens."""
    per_process = _clamp(tokens // _MIN_BATCHES_PER_EPOCH // processes, _BATCH_TOKENS)
    batch_tokens = settings.batch_tokens or processes * per_process
    batch_sentences = None if settings.batch_tokens else settings.resolve("batch_sentences")
    epoch_steps = pairs // batch_sentences if batch_sentences else tokens // batch_tokens
    retention = settings.retention_share
    if (dropout := settings.resolve("dropout")) is None:
        from_scratch = _SMALL_CORPUS_DROPOUT if pairs < _SMALL_CORPUS_PAIRS else _LARGE_CORPUS_DROPOUT
        dropout = _FINE_TUNING_DROPOUT if retention else from_scratch
    rate = settings.learning_rate or (_FINE_TUNING_RATE if settings.init else settings.resolve("learning_rate"))
    validation_steps = settings.validation_steps or _clamp(epoch_steps, _VALIDATION_STEPS)
    optimizer = _CS224N if settings.preset == "course" else OptimizerConfig()
    # Decay towards zero would only erode what a pretrained model knows.
    decay = 0.0 if retention and settings.weight_decay is None else settings.resolve("weight_decay")
    optimizer = optimizer._replace(weight_decay=decay)
    augmentation = settings.resolve("augmentation")
    # Like any prior, the starting weights count for less as the new text grows.
    to_start = _DECAY_TO_START * retention / (1 - retention) * min(1, _DECAY_TO_START_TOKENS / tokens)
    batching = batch_tokens, batch_sentences, validation_steps
    return Recipe(rate, dropout, *batching, optimizer, augmentation, retention, to_start / rate)


def _clamp(value: int, bounds: range) -> int:
    return min(max(value, bounds[0]), bounds[-1])
