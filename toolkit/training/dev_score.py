"""Scores a network on the dev set."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch

from edgenmt.runtime.text.reserved import PAD
from edgenmt.toolkit.data.batching import Batch
from edgenmt.toolkit.model.seq2seq import Seq2Seq
from edgenmt.toolkit.training.loss import spelling_loss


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
