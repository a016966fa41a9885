"""Defaults that fit the corpus, so that a run needs no tuning."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from edgenmt.runtime.text.tokenizer import Tokenizer
from edgenmt.toolkit.data.batching import encode_pair
from edgenmt.toolkit.data.corpus import Pair
from edgenmt.toolkit.training.presets import PRESETS, Method
from edgenmt.toolkit.training.settings import TrainingSettings

_FINE_TUNING_RATE = 1e-3
_BATCH_TOKENS = range(200, 1601)  # for each process
_FEWEST_BATCHES = 20
_VALIDATION_STEPS = range(25, 1001)
_SMALL_CORPUS_PAIRS = 50_000


@dataclass(frozen=True)
class Recipe:
    """A resumed run reads this back, so that a release with other defaults does not change it."""

    learning_rate: float
    dropout: float
    batch_tokens: int
    batch_sentences: int | None  # where given, tokens measure only dev batches
    validation_steps: int
    method: Method

    @classmethod
    def parse(cls, fields: Mapping[str, Any]) -> "Recipe":
        method = fields["method"] | {"adam_betas": tuple(fields["method"]["adam_betas"])}
        values = {name: fields[name] for name in cls.__dataclass_fields__ if name != "method"}
        return cls(**values, method=Method(**method))


def fit_recipe(settings: TrainingSettings, tokenizer: Tokenizer, pairs: Sequence[Pair], processes: int = 1) -> Recipe:
    preset = PRESETS[settings.preset]
    sample = [encode_pair(tokenizer, pair) for pair in pairs[:: 1 + len(pairs) // 1000]]
    tokens = sum(max(len(source.ids), len(target.ids) + 1) for source, target in sample) * len(pairs) // len(sample)
    batch_tokens = settings.batch_tokens or processes * _clamp(tokens // _FEWEST_BATCHES // processes, _BATCH_TOKENS)
    batch_sentences = None if settings.batch_tokens else settings.batch_sentences or preset.batch_sentences
    epoch_steps = len(pairs) // batch_sentences if batch_sentences else tokens // batch_tokens
    dropout = preset.dropout or (0.3 if len(pairs) < _SMALL_CORPUS_PAIRS else 0.15)
    return Recipe(
        learning_rate=settings.learning_rate or (_FINE_TUNING_RATE if settings.init else preset.learning_rate),
        dropout=dropout if settings.dropout is None else settings.dropout,
        batch_tokens=batch_tokens,
        batch_sentences=batch_sentences,
        validation_steps=settings.validation_steps or _clamp(epoch_steps, _VALIDATION_STEPS),
        method=preset.method,
    )


def _clamp(value: int, bounds: range) -> int:
    return min(max(value, bounds[0]), bounds[-1])
