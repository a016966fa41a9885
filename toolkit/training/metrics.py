"""A run's measurements, as JSON Lines and as a picture."""

import io
import json
import warnings
from collections.abc import Sequence
from dataclasses import asdict, dataclass

from matplotlib import rc_context
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter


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
