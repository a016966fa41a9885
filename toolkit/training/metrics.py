"""Validation on the dev set, and the learning curves that a run draws from it."""

import io
import json
import warnings
from collections.abc import Sequence
from dataclasses import asdict, dataclass

import torch
from matplotlib import rc_context
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from edgenmt.runtime.text.reserved import PAD
from edgenmt.toolkit.data.batching import Batch
from edgenmt.toolkit.model.loss import spelling_loss
from edgenmt.toolkit.model.seq2seq import Seq2Seq

_FEW_STEPS = 200
_LOW_ACCURACY = 0.5  # on dev, for a run of few steps
_VERY_LOW_ACCURACY = 0.25  # for a run of any length
_LAST_QUARTER = 0.75  # a run whose best step lies past this share of it was still improving


@dataclass(frozen=True)
class ValidationScore:
    """How well the weights at `step` predict each dev token from the true tokens before it."""

    step: int
    perplexity: float
    accuracy: float


@torch.no_grad()
def validate(network: Seq2Seq, batches: Sequence[Batch], step: int) -> ValidationScore:
    """Compute the perplexity and the token accuracy on the dev batches, with teacher forcing."""
    loss = torch.zeros((), dtype=torch.float64)
    correct = 0
    for batch in batches:
        outputs = network(batch)
        real = batch.labels != PAD
        labels = batch.labels[real]
        log_probabilities = network.log_probabilities(outputs[real])
        loss += spelling_loss(network, batch, outputs).cpu()  # else the best weights might not spell yet
        loss -= log_probabilities.gather(1, labels.unsqueeze(1)).sum().cpu()
        correct += int((log_probabilities.argmax(dim=1) == labels).sum())
    tokens = sum(batch.target_tokens for batch in batches)
    return ValidationScore(step, float((loss / tokens).exp()), correct / tokens)


def is_undertrained(best: ValidationScore, steps: int) -> bool:
    """Tell whether a run of this many steps ended while its model was still poor and still improving."""
    enough = _LOW_ACCURACY if steps < _FEW_STEPS else _VERY_LOW_ACCURACY
    return best.accuracy < enough and best.step > _LAST_QUARTER * steps


@dataclass(frozen=True)
class MetricsEntry:
    """One line of metrics.jsonl, written at each validation. At step 0 the figures about training are None."""

    step: int
    epoch: int
    minutes: float
    learning_rate: float | None
    training_loss: float | None  # per target token, since the last validation
    tokens_per_second: float | None
    dev_loss: float
    dev_perplexity: float
    dev_accuracy: float
    old_domain_perplexity: float | None = None  # when fine-tuning with text of that domain

    def as_json(self) -> str:
        fields = asdict(self)
        if self.old_domain_perplexity is None:
            del fields["old_domain_perplexity"]
        return json.dumps(fields)


def draw_curves(history: Sequence[MetricsEntry], title: str) -> bytes:
    """Draw the losses, the dev accuracy and the learning rate against the step, as an SVG file."""
    # Labels stay text, which the viewer sets in its own fonts, so a glyph that matplotlib lacks does no harm.
    plain_text = rc_context({"svg.fonttype": "none", "text.parse_math": False, "text.usetex": False})
    with plain_text, warnings.catch_warnings():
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
