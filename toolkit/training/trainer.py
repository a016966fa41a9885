"""The training loop: update, validate, save, and stop cleanly on a signal."""

import copy
import logging
import math
import signal
import threading
import time
from collections.abc import Mapping, Sequence
from dataclasses import replace
from types import FrameType

from torch import Tensor

from edgenmt.runtime.io.progress import Progress
from edgenmt.toolkit.checkpoint import Model
from edgenmt.toolkit.data import basic_augmentation
from edgenmt.toolkit.data.augmentation import Augmenter
from edgenmt.toolkit.data.batching import (
    Augment,
    Batch,
    DataPosition,
    Example,
    encode_pair,
    endless_batches,
    group_by_length,
    make_batch,
)
from edgenmt.toolkit.data.corpus import Pair
from edgenmt.toolkit.data.dataset import Dataset
from edgenmt.toolkit.data.replay import sample_replay
from edgenmt.toolkit.data.word_counts import count_words
from edgenmt.toolkit.errors import TrainingError, TrainingInterrupted
from edgenmt.toolkit.training.distributed import ProcessGroup
from edgenmt.toolkit.training.metrics import MetricsEntry, ValidationScore, is_undertrained, validate
from edgenmt.toolkit.training.run_store import RunRecord, RunState, RunWriter, Status
from edgenmt.toolkit.training.schedule import CS224nSchedule, Schedule
from edgenmt.toolkit.training.settings import TrainingSettings
from edgenmt.toolkit.training.step import Updater, choose_precision, target_tokens

logger = logging.getLogger(__name__)

# SIGHUP is a closed terminal or a lost SSH connection. Windows lacks it.
_STOP_SIGNALS = [getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGHUP") if hasattr(signal, name)]
# A launcher such as `timeout` forwards a signal that its child has had already, so a quick repeat is ignored.
_ECHO_SECONDS = 1.0


class DeferredStop:
    """A context in which Ctrl-C, SIGTERM and SIGHUP are only noted, so that the loop can finish its step and save.

    A second Ctrl-C stops the program at once.
    """

    signal_number = 0

    def __enter__(self) -> "DeferredStop":
        # Only the main thread may set handlers, and a signal that `nohup` ignores stays ignored.
        is_main = threading.current_thread() is threading.main_thread()
        numbers = [n for n in _STOP_SIGNALS if is_main and signal.getsignal(n) not in (signal.SIG_IGN, None)]
        self._handlers = {number: signal.signal(number, self._note) for number in numbers}
        return self

    def __exit__(self, *exception: object) -> None:
        for number, handler in self._handlers.items():
            signal.signal(number, handler)

    def _note(self, number: int, _: FrameType | None) -> None:
        if not self.signal_number:
            self.signal_number = number
            self._arrived = time.monotonic()
        elif number == signal.SIGINT and time.monotonic() - self._arrived > _ECHO_SECONDS:
            raise KeyboardInterrupt


class Trainer:
    """Trains a model, and keeps the moving average of its weights that had the best validation perplexity."""

    def __init__(
        self,
        model: Model,
        dataset: Dataset,
        settings: TrainingSettings,
        record: RunRecord,
        group: ProcessGroup,
        started: float,
    ) -> None:
        """`started` is the `time.monotonic()` from which `--max-minutes` counts."""
        precision = choose_precision(settings.precision, group)
        parameters = sum(parameter.numel() for parameter in model.network.parameters())
        logger.info(
            f"{model.info.architecture} model, {parameters / 1e6:.1f}M parameters, "
            f"target vocabulary {len(model.tokenizer.target.tokens):,}; on {group.device.type} in {precision}"
            + (f", in {group.size} processes" if group.size > 1 else "")
        )
        self._dataset = dataset
        self._pairs = dataset.mixed(record.recipe.retention)
        epoch = self._pairs.resampled()
        self._augment: Augment = basic_augmentation.augment
        if record.recipe.augmentation == "full":
            counts = dataset.word_counts if self._pairs is dataset.training else count_words(epoch)
            self._augment = Augmenter(epoch, *counts).augment
        self._settings = settings
        self._recipe = recipe = record.recipe
        self._group = group
        self._started = started
        self._writer = RunWriter(settings, record)
        self._best = replace(model, network=copy.deepcopy(model.network))
        self._updater = Updater(model, epoch, recipe, precision, group)
        schedule_class = CS224nSchedule if recipe.optimizer.cs224n else Schedule
        self._schedule = schedule_class(settings.max_steps, settings.max_minutes)
        self._state = RunState(DataPosition.start(settings.seed), self._schedule.plateau)
        self._learning_rate: float | None = None
        self._saved_minutes = 0.0
        # Speed is measured over this process's lifetime, not the whole of a resumed run.
        self._speed_since = time.monotonic()
        self._speed_tokens = 0
        group.set_random_state({}, settings.seed, 0)

    def restore(self, state: RunState, tensors: Mapping[str, Tensor]) -> None:
        """Continue from a saved run's progress and tensors."""
        self._state = state
        self._schedule.plateau = state.plateau
        self._saved_minutes = state.minutes
        self._started = time.monotonic() - 60 * state.minutes
        self._updater.restore(tensors)
        self._group.set_random_state(tensors, self._settings.seed, state.step)
        logger.info(f"resuming at {self._position}")

    def run(self) -> ValidationScore:
        """Train until the schedule ends, and return the best score. A signal raises `TrainingInterrupted`."""
        state = self._state
        recipe = self._recipe
        dev = self._batches(self._dataset.dev), self._batches(self._dataset.old_dev or ())
        batches = endless_batches(self._best.tokenizer, self._pairs, self._augment, recipe, state.position)
        with DeferredStop() as stop, Progress(may_draw=self._group.rank == 0) as progress:
            if self._settings.init and not state.history:
                self._validate(*dev)  # the starting weights are the ones to beat
            while True:
                stop_signal = self._update(next(batches), stop)
                spent = self._schedule.spent(state.step, state.minutes)  # 0 without a budget
                progress.update(f"{self._status}, {spent:.0%}" if spent else self._status, spent or None)
                if state.step % recipe.validation_steps == 0 or self._is_over:
                    self._validate(*dev)
                if self._is_over and state.best:
                    return self._finish(state.best, ran_out=spent >= 1)
                if stop_signal:
                    self._save("unfinished")
                    message = f"stopped at step {state.step:,}; {self._writer.resume_hint()}"
                    raise TrainingInterrupted(message, stop_signal)
                # Saving at the first validation shows early if the folder cannot be written.
                is_first = state.step == recipe.validation_steps
                if is_first or state.minutes - self._saved_minutes >= self._settings.save_minutes:
                    self._save("unfinished", may_fail=True)

    @property
    def _is_over(self) -> bool:
        return self._schedule.is_over(self._state.step, self._state.minutes)

    @property
    def _position(self) -> str:
        return f"step {self._state.step:,}, epoch {self._state.position.epoch}, {self._state.minutes:.1f} min"

    @property
    def _tokens_per_second(self) -> float:
        return self._speed_tokens / max(time.monotonic() - self._speed_since, 1e-9)

    @property
    def _status(self) -> str:
        return f"{self._position}, {self._tokens_per_second:,.0f} tokens/s"

    def _batches(self, pairs: Sequence[Pair]) -> list[Batch]:
        """Make the batches of a dev set, which only rank 0 scores."""
        tokenizer = self._best.tokenizer
        examples = [encode_pair(tokenizer, pair) for pair in pairs if self._group.rank == 0]
        groups = group_by_length(examples, max(1, self._recipe.batch_tokens // self._group.size))
        return [make_batch(tokenizer, group, self._group.device) for group in groups]

    def _update(self, examples: Sequence[Example], stop: DeferredStop) -> int:
        """Train on one batch. Return the number of a stop signal that any process has received, or 0."""
        state = self._state
        self._learning_rate = self._recipe.learning_rate * self._schedule.rate_factor(state.step, state.minutes)
        if (loss := self._updater.update(examples, self._learning_rate, state.step + 1)) is None:
            raise self._diverged()
        minutes = (time.monotonic() - self._started) / 60
        clocks, losses, signals = zip(*self._group.all_gather_numbers(minutes, loss, stop.signal_number), strict=True)
        tokens = target_tokens(examples)
        state.step += 1
        state.minutes = clocks[0]  # rank 0's, so that all take the same learning rate and stop at the same step
        state.loss += sum(losses)
        state.tokens += tokens
        self._speed_tokens += tokens
        return int(max(signals))

    def _validate(self, dev: Sequence[Batch], old_dev: Sequence[Batch]) -> None:
        """Score the moving average on the dev set, keep it if it is the best, and tell the schedule."""
        state = self._state
        own = validate(self._updater.average, dev, state.step) if self._group.rank == 0 else ValidationScore(0, 0, 0)
        perplexity, accuracy = self._group.all_gather_numbers(own.perplexity, own.accuracy)[0]
        if not math.isfinite(perplexity):
            raise self._diverged()
        note = ""
        if not state.best or perplexity < state.best.perplexity:
            state.best = ValidationScore(state.step, perplexity, accuracy)
            self._best.network.load_state_dict(self._updater.average.state_dict())
            note = ", the best so far"
        loss, speed = (state.loss / state.tokens, self._tokens_per_second) if state.tokens else (None, None)
        dev_loss = math.log(perplexity)
        so_far = state.step, state.position.epoch, state.minutes
        old = validate(self._updater.average, old_dev, state.step).perplexity if old_dev else None
        entry = MetricsEntry(*so_far, self._learning_rate, loss, speed, dev_loss, perplexity, accuracy, old)
        state.history.append(entry)
        state.loss = 0.0
        state.tokens = 0
        if self._schedule.record_dev_loss(dev_loss):
            self._updater.load_weights(self._best.network)
            note = "; back to the best weights, at half the learning rate"
        when = self._status if state.step else "at the start"
        note += f"; old domain's perplexity {old:.2f}" if old else ""
        logger.info(f"{when}: dev perplexity {perplexity:.2f}, accuracy {accuracy:.1%}{note}")

    def _finish(self, best: ValidationScore, *, ran_out: bool) -> ValidationScore:
        """Save the finished run. Warn if it learnt nothing, or if its budget `ran_out` before it learnt enough."""
        if size := self._settings.save_replay:
            self._best = replace(self._best, replay=sample_replay(self._pairs, size))
        self._save("finished")
        first, kept = (next(row for row in self._state.history if row.step >= step) for step in (0, best.step))
        if first.old_domain_perplexity and kept.old_domain_perplexity:
            logger.info(
                f"perplexity went from {first.dev_perplexity:.2f} to {kept.dev_perplexity:.2f} on the new domain, and "
                f"from {first.old_domain_perplexity:.2f} to {kept.old_domain_perplexity:.2f} on the old; "
                "--retention trades one for the other"
            )
        if not best.step:
            logger.warning("no step beat the starting weights; try a lower --learning-rate, or a longer run")
        elif ran_out and is_undertrained(best, self._state.step):
            budget = "--max-steps" if self._state.step == self._settings.max_steps else "--max-minutes"
            logger.warning(
                f"{budget} ended the run at step {self._state.step:,}, far too early to learn: the model predicts only "
                f"{best.accuracy:.0%} of the dev tokens; train again with a much larger {budget}"
            )
        return best

    def _save(self, status: Status, *, may_fail: bool = False) -> None:
        tensors = self._updater.tensors() | self._group.random_states() if status == "unfinished" else {}
        if not all(tensor.isfinite().all() for tensor in tensors.values()):
            raise self._diverged()
        if not self._state.best:  # before the first validation, the latest weights are the best guess
            self._best.network.load_state_dict(self._updater.average.state_dict())
        if self._group.rank == 0:
            self._writer.save(self._best, self._state, status, tensors, may_fail=may_fail)
        self._group.all_gather_numbers(0)  # a barrier: torchrun kills rank 0 as soon as another process exits
        self._saved_minutes = self._state.minutes

    def _diverged(self) -> TrainingError:
        """Save the best weights, if there are any, and return the error for a loss that is no longer finite."""
        kept = ""
        if best := self._state.best:
            self._save("diverged")
            kept = f", and {self._settings.out} keeps step {best.step:,} for --init"
        return TrainingError(f"training diverged at step {self._state.step:,}{kept}; try a lower --learning-rate")
