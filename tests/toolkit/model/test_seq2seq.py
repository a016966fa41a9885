"""PyTorch against the float64 equations."""

import numpy as np
import pytest
import torch
from torch.nn import functional

from edgenmt.toolkit.checkpoint import load_checkpoint
from edgenmt.toolkit.data.batching import encode_pair, make_batch
from edgenmt.toolkit.data.corpus import Pair
from edgenmt.toolkit.model.loss import NegativeSampler, summed_loss
from tests.reference_model import END, ReferenceModel
from tests.tiny_models import PAIRS, SOURCES, as_read_by

MIXED = [Pair(source, target) for source, target in zip(SOURCES, ["A dog", *SOURCES[:0:-1]], strict=True)]


def prepare(checkpoint, pairs):
    model = load_checkpoint(checkpoint)
    examples = [encode_pair(model.tokenizer, pair) for pair in pairs]
    return model.network, examples, make_batch(model.tokenizer, examples, torch.device("cpu"))


@pytest.mark.parametrize("pairs", [MIXED, MIXED[:3], MIXED[:1] * 2], ids=["packed", "few lengths", "unpadded"])
def test_predictions_match_the_equations(random_model, pairs):
    network, examples, batch = prepare(random_model.checkpoint, pairs)
    reference = ReferenceModel(random_model.checkpoint)
    actual = network.log_probabilities(network(batch)).detach().numpy()
    for row, (source, target) in enumerate(examples):
        expected = [step[0] for step in reference.force(as_read_by(reference, source), as_read_by(reference, target))]
        np.testing.assert_allclose(actual[row, : len(expected)], expected, atol=1e-4)


def test_loss_matches_the_equations(random_model):
    network, examples, batch = prepare(random_model.checkpoint, MIXED)
    reference = ReferenceModel(random_model.checkpoint)
    expected = 0.0
    for source, target in examples:
        steps = reference.force(as_read_by(reference, source), as_read_by(reference, target))
        expected -= sum(step[0][label] for step, label in zip(steps, [*target.ids, END], strict=True))
        if random_model.architecture == "char":
            expected += sum(reference.spelling_loss(steps[t][2][2], word) for t, word in enumerate(target.tokens))
    assert summed_loss(network, batch, label_smoothing=0.0).item() == pytest.approx(expected, rel=1e-5)


def test_fused_loss_has_the_gradients_of_plain_cross_entropy(random_model):
    network, _, batch = prepare(random_model.checkpoint, PAIRS)
    assert batch.target_tokens > 256, "more than one chunk"
    network.character_decoder = None
    logits = functional.linear(network(batch), network.vocabulary.weight).flatten(0, 1)
    plain = functional.cross_entropy(
        logits, batch.labels.flatten(), ignore_index=0, reduction="sum", label_smoothing=0.1
    )
    fused = summed_loss(network, batch, label_smoothing=0.1)
    gradients = [torch.autograd.grad(loss / 100, list(network.parameters())) for loss in (fused, plain)]
    torch.testing.assert_close(fused, plain, rtol=1e-5, atol=0)
    torch.testing.assert_close(*gradients, rtol=1e-3, atol=1e-4)


@pytest.mark.parametrize("dropout", [0.0, 0.4])
def test_the_unrolled_decoder_has_the_gradients_that_autograd_gives_single_steps(models, dropout):
    network, _, batch = prepare(models / "word" / "checkpoint", MIXED + PAIRS[:9])
    decoder, lengths = network.double().decoder, batch.previous.lengths
    memory, state = network.encode(batch.source)
    embedded = network.target_embedding(batch.previous.ids)
    real = (torch.arange(embedded.shape[1]) < lengths.unsqueeze(1)).unsqueeze(2)
    torch.manual_seed(0)
    unrolled = decoder(embedded, lengths, memory, state, dropout) * real
    keep = (unrolled != 0).double() / (1 - dropout)
    assert keep[real.expand_as(keep)].mean().item() == pytest.approx(1, abs=0.08)
    stepped = []
    for position, gates in enumerate(decoder.embedding_gates(embedded).unbind(dim=1)):
        state, _ = decoder.step(gates, memory, state)
        state = state._replace(o=state.o * keep[:, position])
        stepped.append(state.o)
    outputs = unrolled, torch.stack(stepped, dim=1)
    torch.testing.assert_close(*outputs)
    weights = [weight for name, weight in network.named_parameters() if name != "vocabulary.weight"]
    direction = torch.randn_like(unrolled)
    torch.testing.assert_close(*(torch.autograd.grad(each, weights, direction, retain_graph=True) for each in outputs))


def test_the_sampled_loss_and_its_gradients_average_to_the_whole_vocabularys(models):
    checkpoint = models / "subword" / "checkpoint"
    network, _, batch = prepare(checkpoint, PAIRS[:3])
    # The estimate holds while no token that is rarely drawn has much of the probability, as one does in these weights.
    network.vocabulary.weight.data *= 0.3
    sampler = NegativeSampler(load_checkpoint(checkpoint).tokenizer, PAIRS, others=120)
    torch.manual_seed(0)
    assert len(sampler.draw(batch.labels.flatten())[0]) < 0.6 * len(network.vocabulary.weight)
    whole = summed_loss(network, batch, 0.1)
    sampled = torch.stack([summed_loss(network, batch, 0.1, sampler) for _ in range(400)]).mean()
    expected, actual = (torch.autograd.grad(loss, network.vocabulary.weight)[0] for loss in (whole, sampled))
    assert sampled.item() == pytest.approx(whole.item(), rel=0.01)  # the denominator is unbiased, but not its logarithm
    assert (actual - expected).norm() < 0.02 * expected.norm()  # 400 draws leave 0.015; no multiplicities, 0.12
