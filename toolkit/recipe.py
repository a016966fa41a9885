"""Defaults that fit the corpus, so that a run needs no tuning."""

from collections.abc import Sequence
from dataclasses import dataclass

from edgenmt.runtime.text.tokenizer import Tokenizer
from edgenmt.toolkit.batches import encode_pair
from edgenmt.toolkit.corpus import Pair
from edgenmt.toolkit.settings import TrainingSettings

HIDDEN_SIZE = 256
MAX_WORD_LENGTH = 32
LABEL_SMOOTHING = 0.1
WEIGHT_DECAY = 0.05
ADAM_BETAS = (0.9, 0.98)
MAX_GRADIENT_NORM = 1.0

_LEARNING_RATE = 4e-3
_FINE_TUNING_RATE = 1e-3
_BATCH_TOKENS = range(200, 1601)
_FEWEST_BATCHES = 20
_VALIDATION_STEPS = range(25, 1001)
_SMALL_CORPUS_PAIRS = 50_000


@dataclass(frozen=True)
class Recipe:
    learning_rate: float
    dropout: float
    batch_tokens: int
    validation_steps: int


def fit_recipe(settings: TrainingSettings, tokenizer: Tokenizer, pairs: Sequence[Pair]) -> Recipe:
    sample = [encode_pair(tokenizer, pair) for pair in pairs[:: 1 + len(pairs) // 1000]]
    tokens = sum(max(len(source.ids), len(target.ids) + 1) for source, target in sample) * len(pairs) // len(sample)
    batch_tokens = settings.batch_tokens or _clamp(tokens // _FEWEST_BATCHES, _BATCH_TOKENS)
    dropout = 0.3 if len(pairs) < _SMALL_CORPUS_PAIRS else 0.15
    return Recipe(
        learning_rate=settings.learning_rate or (_FINE_TUNING_RATE if settings.init else _LEARNING_RATE),
        dropout=dropout if settings.dropout is None else settings.dropout,
        batch_tokens=batch_tokens,
        validation_steps=_clamp(tokens // batch_tokens, _VALIDATION_STEPS),  # about once an epoch
    )


def _clamp(value: int, bounds: range) -> int:
    return min(max(value, bounds[0]), bounds[-1])
