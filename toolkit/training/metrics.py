"""A run's measurements, as JSON Lines and as a picture."""

import io
import json
import logging
import sys
import time
import warnings
from collections.abc import Sequence
from dataclasses import asdict, dataclass

import torch
from matplotlib import rc_context
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from edgenmt.runtime.io.progress import redraw
from edgenmt.runtime.text.reserved import PAD
from edgenmt.toolkit.data.batching import Batch
from edgenmt.toolkit.model.loss import spelling_loss
from edgenmt.toolkit.model.seq2seq import Seq2Seq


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


@dataclass(frozen=True)
class Measurement:
    """One for each scoring of the dev set. Before the first step, there is nothing to say about training."""

    step: int
    epoch: int
    minutes: float
    learning_rate: float | None
    training_loss: float | None  # per target token, since the last measurement
    tokens_per_second: float | None
    dev_loss: float
    dev_perplexity: float
    dev_accuracy: float


def as_json_lines(history: Sequence[Measurement]) -> bytes:
    return "".join(f"{json.dumps(asdict(measurement))}\n" for measurement in history).encode()


def draw_curves(history: Sequence[Measurement], title: str) -> bytes:
    """An SVG whose words are text, which the viewer sets in its own fonts."""
    with (
        rc_context({"svg.fonttype": "none", "text.parse_math": False, "text.usetex": False}),
        warnings.catch_warnings(),
    ):
        warnings.filterwarnings("ignore", "Glyph")
        figure = Figure(figsize=(7, 8))
        figure.subplots_adjust(left=0.14, right=0.96, bottom=0.07, top=0.94, hspace=0.12)
        loss, accuracy, rate = figure.subplots(3, sharex=True, height_ratios=(2, 1, 1))
        for axes, field, label, colour in (
            (loss, "training_loss", "training, with dropout and any label smoothing", "C1"),
            (loss, "dev_loss", "dev", "C0"),
            (accuracy, "dev_accuracy", None, "C0"),
            (rate, "learning_rate", None, "C1"),
        ):
            points = [(row.step, getattr(row, field)) for row in history if getattr(row, field) is not None]
            axes.plot(*zip(*points, strict=True), marker="." if len(points) < 100 else "", color=colour, label=label)
            axes.grid(alpha=0.3)
        best = min(history, key=lambda row: row.dev_perplexity)
        kept = f"kept: step {best.step:,}, dev perplexity {best.dev_perplexity:.2f}"
        loss.plot(best.step, best.dev_loss, "k*", markersize=11, label=kept)
        loss.legend()
        loss.set(title=title, ylabel="loss per target token")
        accuracy.set(ylabel="dev accuracy")
        accuracy.yaxis.set_major_formatter(PercentFormatter(1))
        rate.set(xlabel="step", ylabel="learning rate", ylim=(0, None))
        rate.xaxis.set_major_locator(MaxNLocator("auto", integer=True))
        picture = io.BytesIO()
        figure.savefig(picture, format="svg", metadata={"Date": None, "Creator": None})
    return picture.getvalue()


logger = logging.getLogger(__name__)

_TERMINAL_SECONDS = 0.5
_LOG_SECONDS = 60.0
_BAR_WIDTH = 20


class Progress:
    """A line that redraws itself on a terminal; elsewhere, a log line each minute."""

    def __init__(self, *, is_shown: bool) -> None:
        self._on_terminal = is_shown and sys.stderr.isatty()
        self._start = self._shown = time.monotonic()
        self._tokens = 0

    @property
    def tokens_per_second(self) -> float:
        return self._tokens / max(time.monotonic() - self._start, 1e-9)

    def advance(self, position: str, tokens: int, spent: float | None) -> None:
        self._tokens += tokens
        if time.monotonic() - self._shown < (_TERMINAL_SECONDS if self._on_terminal else _LOG_SECONDS):
            return
        self._shown = time.monotonic()
        line = f"{position}, {self.tokens_per_second:,.0f} tokens/s" + ("" if spent is None else f", {spent:.0%}")
        if self._on_terminal:
            bar = "" if spent is None else f"[{'#' * int(spent * _BAR_WIDTH):{_BAR_WIDTH}}] "
            redraw(bar + line)
        else:
            logger.info(line)

    def clear(self) -> None:
        self._shown = time.monotonic()
        if self._on_terminal:
            redraw("")
