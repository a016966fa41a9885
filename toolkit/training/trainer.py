"""The training loop."""

import copy
import logging
import math
import time
from collections.abc import Mapping, Sequence
from dataclasses import replace

from torch import Tensor

from edgenmt.toolkit.checkpoint import Model
from edgenmt.toolkit.data.batching import Batch, Example, encode_pair, group_by_length, make_batch
from edgenmt.toolkit.data.dataset import Dataset
from edgenmt.toolkit.data.order import Position, endless_batches
from edgenmt.toolkit.errors import TrainingError, TrainingInterrupted
from edgenmt.toolkit.training.distributed import Team, gather_random_states, set_random_state
from edgenmt.toolkit.training.metrics import DevScore, Measurement, Progress, score_dev
from edgenmt.toolkit.training.recipe import Recipe
from edgenmt.toolkit.training.run_store import RunState, Saver, Status
from edgenmt.toolkit.training.schedule import CourseSchedule, Schedule
from edgenmt.toolkit.training.settings import TrainingSettings
from edgenmt.toolkit.training.signals import StopRequest, deferred_stop
from edgenmt.toolkit.training.step import Updater, target_tokens

logger = logging.getLogger(__name__)


class Trainer:
    """Trains a model, and keeps the moving average of its weights that was best on dev."""

    def __init__(
        self,
        model: Model,
        dataset: Dataset,
        settings: TrainingSettings,
        recipe: Recipe,
        team: Team,
        saver: Saver,
        started: float,
    ) -> None:
        self._settings, self._recipe, self._team, self._saver, self._started = settings, recipe, team, saver, started
        self._dataset = dataset
        self._best = replace(model, network=copy.deepcopy(model.network))
        self._updater = Updater(model, dataset.training, recipe, settings.precision, team)
        self._schedule = (CourseSchedule if recipe.method.is_course else Schedule)(
            settings.max_steps, settings.max_minutes
        )
        self._state = RunState(Position.start(settings.seed), self._schedule.plateau)
        self._progress = Progress(is_shown=team.is_leader)
        self._rate: float | None = None
        self._saved_minutes = 0.0
        set_random_state(team, {}, settings.seed, 0)

    def restore(self, state: RunState, tensors: Mapping[str, Tensor]) -> None:
        self._state, self._schedule.plateau, self._saved_minutes = state, state.plateau, state.minutes
        self._started = time.monotonic() - 60 * state.minutes
        self._updater.restore(tensors)
        set_random_state(self._team, tensors, self._settings.seed, state.step)
        logger.info(f"resuming at {self._position}")

    def run(self) -> DevScore:
        state, tokenizer, dataset = self._state, self._best.tokenizer, self._dataset
        examples = [encode_pair(tokenizer, pair) for pair in dataset.dev if self._team.is_leader]
        groups = group_by_length(examples, max(1, self._recipe.batch_tokens // self._team.size))
        dev = [make_batch(tokenizer, group, self._team.device) for group in groups]
        batches = endless_batches(tokenizer, dataset.training, self._recipe, state.position)
        with deferred_stop() as request:
            if self._settings.init and not state.history:
                self._validate(dev)  # the starting weights are the ones to beat
            while True:
                stop_signal = self._update(next(batches), request)
                is_scored = state.step % self._recipe.validation_steps == 0 or self._is_over
                if is_scored:
                    self._validate(dev)
                if self._is_over and state.best:
                    self._save("finished")
                    if not state.best.step:
                        logger.warning("no step beat the starting weights; try a lower --learning-rate")
                    return state.best
                if stop_signal:
                    self._save("unfinished")
                    raise TrainingInterrupted(f"stopped at step {state.step:,}; {self._saver.outcome()}", stop_signal)
                # The first good weights are saved at once, so a place that cannot be written shows early.
                is_first = is_scored and state.step == self._recipe.validation_steps
                if is_first or state.minutes - self._saved_minutes >= self._settings.save_minutes:
                    self._save("unfinished", may_fail=True)

    @property
    def _is_over(self) -> bool:
        return self._schedule.is_over(self._state.step, self._state.minutes)

    @property
    def _position(self) -> str:
        return f"step {self._state.step:,}, epoch {self._state.position.epoch}, {self._state.minutes:.1f} min"

    def _update(self, examples: Sequence[Example], request: StopRequest) -> int:
        """Returns the signal that any process has had, or 0."""
        state = self._state
        self._rate = self._recipe.learning_rate * self._schedule.rate_factor(state.step, state.minutes)
        if (loss := self._updater.update(examples, self._rate, state.step + 1)) is None:
            raise self._diverged()
        # All go by the leader's clock, so that they take the same rate and stop at the same step.
        minutes = (time.monotonic() - self._started) / 60
        clocks, losses, signals = zip(*self._team.share(minutes, loss, request.signal_number), strict=True)
        tokens = target_tokens(examples)
        state.step, state.minutes = state.step + 1, clocks[0]
        state.loss, state.tokens = state.loss + sum(losses), state.tokens + tokens
        spent = self._schedule.spent(state.step, state.minutes) if self._schedule.has_budget else None
        self._progress.advance(self._position, tokens, spent)
        return int(max(signals))

    def _validate(self, dev: Sequence[Batch]) -> None:
        state = self._state
        own = score_dev(self._updater.average, dev, state.step) if self._team.is_leader else DevScore(0, 0, 0)
        score = DevScore(state.step, *self._team.share(own.perplexity, own.accuracy)[0])
        if not math.isfinite(score.perplexity):
            raise self._diverged()
        if improved := not state.best or score.perplexity < state.best.perplexity:
            state.best = score
            self._best.network.load_state_dict(self._updater.average.state_dict())
        loss, speed = (state.loss / state.tokens, self._progress.tokens_per_second) if state.tokens else (None, None)
        place, dev_loss = (state.step, state.position.epoch, state.minutes), math.log(score.perplexity)
        state.history.append(Measurement(*place, self._rate, loss, speed, dev_loss, score.perplexity, score.accuracy))
        state.loss, state.tokens = 0.0, 0
        self._progress.clear()
        when = f"{self._position}, {speed:,.0f} tokens/s" if state.step else "at the start"
        note = ", the best so far" if improved else ""
        if self._schedule.record_dev_loss(dev_loss):
            self._updater.go_back_to(self._best.network)
            note = "; back to the best weights, at half the rate"
        logger.info(f"{when}: dev perplexity {score.perplexity:.2f}, accuracy {score.accuracy:.1%}{note}")

    def _save(self, status: Status, *, may_fail: bool = False) -> None:
        tensors = self._updater.tensors() | gather_random_states(self._team) if status == "unfinished" else {}
        if not all(tensor.isfinite().all() for tensor in tensors.values()):
            raise self._diverged()
        if not self._state.best:  # nothing has been scored yet, so the latest weights are the best guess
            self._best.network.load_state_dict(self._updater.average.state_dict())
        self._progress.clear()
        if self._team.is_leader:
            self._saver.save(self._best, self._state, status, tensors, may_fail=may_fail)
        self._team.share(0)  # torchrun ends the leader as soon as another process leaves
        self._saved_minutes = self._state.minutes

    def _diverged(self) -> TrainingError:
        self._progress.clear()
        kept = ""
        if best := self._state.best:
            self._save("diverged")
            kept = f", and {self._settings.out} keeps step {best.step:,} for --init"
        return TrainingError(f"training diverged at step {self._state.step:,}{kept}; try a lower --learning-rate")
