"""The training loss: label-smoothed cross-entropy, over the whole vocabulary or a sampled softmax."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from edgenmt.runtime.text.reserved import EOS, PAD
from edgenmt.runtime.text.tokenizer import Tokenizer
from edgenmt.toolkit.data.batching import Batch
from edgenmt.toolkit.data.corpus import Pair
from edgenmt.toolkit.model.seq2seq import Seq2Seq
from edgenmt.toolkit.model.unrolled import pad_to_block

_COUNTED_PAIRS = 20_000  # token frequencies are estimated from about this many
_CPU_CHUNK_TOKENS = 256  # the logits of this many tokens stay in a CPU's cache


class NegativeSampler:
    """Picks the tokens of a sampled softmax: a batch's labels, and about `others` more, favouring frequent ones."""

    def __init__(self, tokenizer: Tokenizer, pairs: Sequence[Pair], others: int) -> None:
        sample = pairs[:: 1 + len(pairs) // _COUNTED_PAIRS]
        ids = [token for pair in sample for token in (*tokenizer.target.encode(pair.target).ids, EOS)]
        self._weights = (torch.bincount(torch.tensor(ids), minlength=len(tokenizer.target.tokens)) + 0.5).sqrt()
        self._others = others

    def draw(self, labels: Tensor) -> tuple[Tensor, Tensor]:
        """Return the sampled token ids in ascending order, and how many tokens each stands for.

        Weighting by the second keeps the softmax's denominator unbiased.
        """
        weights = self._weights.index_fill(0, labels, 0)
        chances = (weights * self._others / weights.sum()).clamp(max=1).index_fill(0, labels, 1)
        ids = (torch.rand(len(chances)) < chances).nonzero().squeeze(1)
        return ids, 1 / chances[ids]


def summed_loss(
    network: Seq2Seq, batch: Batch, label_smoothing: float, sampler: NegativeSampler | None = None
) -> Tensor:
    """Sum the cross-entropy of a batch's target tokens, and for `char` that of spelling every target word."""
    outputs = network(batch)
    real = (batch.labels.flatten() != PAD).nonzero().squeeze(1)
    labels = batch.labels.flatten()[real]
    weight: Tensor = network.vocabulary.weight
    multiplicities = weight.new_ones(len(weight))
    if sampler:
        ids, multiplicities = sampler.draw(labels)
        labels = torch.searchsorted(ids, labels)
        weight = functional.embedding(ids, weight)
    loss: Tensor = _ProjectedCrossEntropy.apply(  # type: ignore[no-untyped-call]
        outputs.flatten(0, 1).index_select(0, real), weight, labels, multiplicities, label_smoothing
    )
    return loss + spelling_loss(network, batch, outputs)


def spelling_loss(network: Seq2Seq, batch: Batch, outputs: Tensor) -> Tensor:
    """Sum the character decoder's cross-entropy over a batch's target words; zero if the model has no such decoder."""
    if network.character_decoder is None or batch.previous.spellings is None:
        return outputs.new_zeros(())
    # The word that position t predicts is the one that position t + 1 reads.
    words = batch.labels[:, 1:] != PAD
    spellings = batch.previous.spellings[batch.previous.ids[:, 1:][words]]
    return network.character_decoder.loss(spellings, outputs[:, :-1][words])


class _ProjectedCrossEntropy(torch.autograd.Function):
    """The output projection and cross-entropy fused, with their gradients computed in the forward pass.

    It equals `cross_entropy(outputs @ weight.T, labels, reduction="sum")`, for which autograd would keep several
    (tokens, vocabulary) tensors that cost more than the matmuls. A row of `weight` counts as often as its
    multiplicity. In mixed precision, only the matmuls are in half precision.
    """

    @staticmethod
    def forward(
        context: Any, outputs: Tensor, weight: Tensor, labels: Tensor, multiplicities: Tensor, smoothing: float
    ) -> Tensor:
        chunk = len(outputs) if outputs.is_cuda else _CPU_CHUNK_TOKENS
        device = outputs.device.type
        low = torch.get_autocast_dtype(device) if torch.is_autocast_enabled(device) else weight.dtype
        table = pad_to_block(weight.to(low))
        loss = outputs.new_zeros(())
        output_gradients = []
        weight_gradient = torch.zeros_like(weight)
        offsets = multiplicities.log()
        spread = smoothing * multiplicities / multiplicities.sum()  # each token's share of the label smoothing
        for rows, wanted in zip(torch.split(outputs, chunk), torch.split(labels.unsqueeze(1), chunk), strict=True):
            padded = pad_to_block(rows.to(low))
            logits = (padded @ table.T)[: len(rows), : len(weight)]
            log_probabilities = (logits + offsets).log_softmax(dim=1)
            loss -= (1 - smoothing) * log_probabilities.gather(1, wanted).sum()
            loss -= ((log_probabilities.sum(dim=0) - len(rows) * offsets) * spread).sum()
            gradient = log_probabilities.exp_().sub_(spread)
            gradient.scatter_add_(1, wanted, gradient.new_full(wanted.shape, smoothing - 1))
            padded_gradient = table.new_zeros(len(padded), len(table))
            padded_gradient[: len(rows), : len(weight)] = gradient
            output_gradients.append((padded_gradient @ table)[: len(rows)].to(outputs.dtype))
            weight_gradient += (padded_gradient.T @ padded)[: len(weight)]
        context.save_for_backward(torch.cat(output_gradients), weight_gradient)
        return loss

    @staticmethod
    def backward(context: Any, scale: Tensor) -> tuple[Tensor, Tensor, None, None, None]:
        output_gradient, weight_gradient = context.saved_tensors
        return output_gradient * scale, weight_gradient * scale, None, None, None
