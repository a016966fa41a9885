"""The training loop."""

import copy
import logging
import math
import random
import time
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace

import torch
from torch import nn

from edgenmt.runtime.text.reserved import PAD
from edgenmt.toolkit.batches import Batch, encode_pair, group_by_length, make_batch, shuffled_epoch
from edgenmt.toolkit.checkpoint import Model, save_checkpoint
from edgenmt.toolkit.corpus import Pair
from edgenmt.toolkit.errors import TrainingError
from edgenmt.toolkit.loss import spelling_loss, summed_loss
from edgenmt.toolkit.network import Seq2Seq
from edgenmt.toolkit.progress import Progress
from edgenmt.toolkit.recipe import ADAM_BETAS, LABEL_SMOOTHING, MAX_GRADIENT_NORM, WEIGHT_DECAY, Recipe
from edgenmt.toolkit.schedule import Schedule
from edgenmt.toolkit.settings import TrainingSettings

logger = logging.getLogger(__name__)

# The moving average looks back over about this share of the steps so far, up to a limit.
_AVERAGE_SHARE = 0.1
_MAX_AVERAGE_STEPS = 1000


@dataclass(frozen=True)
class DevScore:
    step: int
    perplexity: float
    accuracy: float


@torch.no_grad()
def score_dev(network: Seq2Seq, batches: Sequence[Batch], step: int) -> DevScore:
    """Scores of predicting each target token from the true ones before it."""
    loss, correct = torch.zeros((), dtype=torch.float64), 0
    for batch in batches:
        real, outputs = batch.labels != PAD, network(batch)
        log_probabilities, labels = network.log_probabilities(outputs[real]), batch.labels[real]
        loss += spelling_loss(network, batch, outputs).cpu()  # else the best weights might not spell yet
        loss -= log_probabilities.gather(1, labels.unsqueeze(1)).sum().cpu()
        correct += int((log_probabilities.argmax(dim=1) == labels).sum())
    tokens = sum(batch.target_tokens for batch in batches)
    return DevScore(step, float((loss / tokens).exp()), correct / tokens)


class Trainer:
    """Trains a model, and saves the moving average of its weights whenever that is the best so far on dev."""

    def __init__(
        self, model: Model, settings: TrainingSettings, recipe: Recipe, device: torch.device, started: float
    ) -> None:
        self._settings, self._recipe, self._device, self._started = settings, recipe, device, started
        self._tokenizer = model.tokenizer
        self._average = replace(model, network=copy.deepcopy(model.network).to(device).eval())
        self._network = model.network.to(device).train()
        self._network.set_dropout(recipe.dropout)
        self._optimizer = torch.optim.AdamW(
            self._network.parameters(), betas=ADAM_BETAS, weight_decay=WEIGHT_DECAY, fused=True
        )
        self._schedule = Schedule(settings.max_steps, settings.max_minutes)
        self._progress = Progress()
        self._step = self._epoch = 0
        self._best = DevScore(0, math.inf, 0.0)

    def run(self, pairs: Sequence[Pair], dev_pairs: Sequence[Pair]) -> DevScore:
        examples = [encode_pair(self._tokenizer, pair) for pair in dev_pairs]
        groups = group_by_length(examples, self._recipe.batch_tokens)
        dev = [make_batch(self._tokenizer, group, self._device) for group in groups]
        if self._settings.init:
            self._validate(dev)  # the starting weights are the ones to beat
        rng = random.Random(self._settings.seed)
        while True:
            self._epoch += 1
            for group in shuffled_epoch(self._tokenizer, pairs, self._recipe.batch_tokens, rng):
                self._update(make_batch(self._tokenizer, group, self._device))
                minutes = self._minutes
                if self._step % self._recipe.validation_steps == 0 or self._schedule.is_over(self._step, minutes):
                    self._validate(dev)
                    if self._schedule.is_over(self._step, minutes):
                        if not self._best.step:
                            logger.warning("no step beat the starting weights; try a lower --learning-rate")
                        return self._best

    @property
    def _minutes(self) -> float:
        return (time.monotonic() - self._started) / 60

    @property
    def _position(self) -> str:
        return f"step {self._step:,}, epoch {self._epoch}, {self._minutes:.1f} min"

    def _update(self, batch: Batch) -> None:
        rate = self._recipe.learning_rate * self._schedule.rate_factor(self._step, self._minutes)
        self._optimizer.param_groups[0]["lr"] = rate
        self._optimizer.zero_grad()
        loss = summed_loss(self._network, batch, LABEL_SMOOTHING) / batch.target_tokens
        torch.autograd.backward(loss)
        if not nn.utils.clip_grad_norm_(self._network.parameters(), MAX_GRADIENT_NORM).isfinite():
            raise self._diverged()
        self._optimizer.step()
        self._step += 1
        weight = 1 / min(1 + self._step * _AVERAGE_SHARE, _MAX_AVERAGE_STEPS)
        with torch.no_grad():
            for average, current in zip(self._average.network.parameters(), self._network.parameters(), strict=True):
                average.lerp_(current, weight)
        spent = self._schedule.spent(self._step, self._minutes) if self._schedule.has_budget else None
        self._progress.advance(self._position, batch.target_tokens, spent)

    def _validate(self, dev: Sequence[Batch]) -> None:
        score = score_dev(self._average.network, dev, self._step)
        if not math.isfinite(score.perplexity):
            raise self._diverged()
        self._schedule.record_dev_loss(math.log(score.perplexity))
        improved = score.perplexity < self._best.perplexity
        if improved:
            self._best = score
            record = {
                **asdict(self._recipe),
                "seed": self._settings.seed,
                "step": self._step,
                "dev_perplexity": round(score.perplexity, 3),
            }
            save_checkpoint(self._average, self._settings.out, record, fp16=self._settings.save_fp16)
        self._progress.clear()
        when = f"{self._position}, {self._progress.tokens_per_second:,.0f} tokens/s" if self._step else "at the start"
        saved = ", saved" if improved else ""
        logger.info(f"{when}: dev perplexity {score.perplexity:.2f}, accuracy {score.accuracy:.1%}{saved}")

    def _diverged(self) -> TrainingError:
        self._progress.clear()
        kept = f", and {self._settings.out} keeps step {self._best.step:,}" if self._best.perplexity < math.inf else ""
        return TrainingError(f"training diverged at step {self._step:,}{kept}; try a lower --learning-rate")
