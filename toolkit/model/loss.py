"""The training loss."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from edgenmt.runtime.text.reserved import EOS, PAD
from edgenmt.runtime.text.tokenizer import Tokenizer
from edgenmt.toolkit.data.batching import Batch
from edgenmt.toolkit.data.corpus import Pair
from edgenmt.toolkit.model.seq2seq import Seq2Seq

_COUNTED_PAIRS = 20_000


class Candidates(NamedTuple):
    ids: Tensor  # ascending
    multiplicities: Tensor  # how many tokens each stands for, which keeps the softmax's denominator unbiased


class CandidateSampler:
    """Takes a batch's own labels, and about `others` more, of which the common ones are likelier."""

    def __init__(self, tokenizer: Tokenizer, pairs: Sequence[Pair], others: int) -> None:
        sample = pairs[:: 1 + len(pairs) // _COUNTED_PAIRS]
        ids = [token for pair in sample for token in (*tokenizer.target.encode(pair.target).ids, EOS)]
        self._weights = (torch.bincount(torch.tensor(ids), minlength=len(tokenizer.target.tokens)) + 0.5).sqrt()
        self._others = others

    def draw(self, labels: Tensor) -> Candidates:
        weights = self._weights.index_fill(0, labels, 0)
        chances = (weights * self._others / weights.sum()).clamp(max=1).index_fill(0, labels, 1)
        ids = (torch.rand(len(chances)) < chances).nonzero().squeeze(1)
        return Candidates(ids, 1 / chances[ids])


# On a CPU, the logits of this many tokens stay in the cache.
_CPU_CHUNK_TOKENS = 256


def summed_loss(
    network: Seq2Seq, batch: Batch, label_smoothing: float, sampler: CandidateSampler | None = None
) -> Tensor:
    """Cross-entropy over the real target tokens, plus for `char` that of spelling every target word."""
    outputs, real = network(batch), batch.labels != PAD
    labels = batch.labels[real]
    weight: Tensor = network.vocabulary.weight
    multiplicities = weight.new_ones(len(weight))
    if sampler:
        ids, multiplicities = sampler.draw(labels)
        labels, weight = torch.searchsorted(ids, labels), functional.embedding(ids, weight)
    loss: Tensor = _ProjectedCrossEntropy.apply(  # type: ignore[no-untyped-call]
        outputs[real], weight, labels, multiplicities, label_smoothing
    )
    return loss + spelling_loss(network, batch, outputs)


def spelling_loss(network: Seq2Seq, batch: Batch, outputs: Tensor) -> Tensor:
    """Zero for a model that does not spell."""
    if network.character_decoder is None or batch.previous.spellings is None:
        return outputs.new_zeros(())
    # The word that position t predicts is the one that position t + 1 reads.
    words = batch.labels[:, 1:] != PAD
    spellings = batch.previous.spellings[batch.previous.ids[:, 1:][words]]
    return network.character_decoder.loss(spellings, outputs[:, :-1][words])


class _ProjectedCrossEntropy(torch.autograd.Function):
    """`cross_entropy(outputs @ weight.T, labels, reduction="sum")`, with the gradients made in the same pass.

    Autograd would make and walk several (tokens, vocabulary) tensors, which costs more than the products do.
    A row of `weight` counts as often as its multiplicity. In mixed precision, only the products are narrow.
    """

    @staticmethod
    def forward(
        context: Any, outputs: Tensor, weight: Tensor, labels: Tensor, multiplicities: Tensor, smoothing: float
    ) -> Tensor:
        chunk = len(outputs) if outputs.is_cuda else _CPU_CHUNK_TOKENS
        loss, output_gradients, weight_gradient = outputs.new_zeros(()), [], torch.zeros_like(weight)
        offsets, spread = multiplicities.log(), smoothing * multiplicities / multiplicities.sum()
        for rows, wanted in zip(torch.split(outputs, chunk), torch.split(labels.unsqueeze(1), chunk), strict=True):
            log_probabilities = (rows @ weight.T).to(weight.dtype).add_(offsets).log_softmax(dim=1)
            loss -= (1 - smoothing) * log_probabilities.gather(1, wanted).sum()
            loss -= ((log_probabilities.sum(dim=0) - len(rows) * offsets) * spread).sum()
            gradient = log_probabilities.exp_().sub_(spread)
            gradient.scatter_add_(1, wanted, gradient.new_full(wanted.shape, smoothing - 1))
            output_gradients.append((gradient @ weight).to(outputs.dtype))
            if torch.is_autocast_enabled(outputs.device.type):  # which passes over a product made in place
                weight_gradient += gradient.T @ rows
            else:
                weight_gradient.addmm_(gradient.T, rows)
        context.save_for_backward(torch.cat(output_gradients), weight_gradient)
        return loss

    @staticmethod
    def backward(context: Any, scale: Tensor) -> tuple[Tensor, Tensor, None, None, None]:
        output_gradient, weight_gradient = context.saved_tensors
        return output_gradient * scale, weight_gradient * scale, None, None, None
