"""The whitened updates."""

import pytest
import torch

from edgenmt.toolkit.training.optimizer import WhitenedMatrix


def update_for(gradient, steps=1):
    weight = torch.zeros_like(gradient, requires_grad=True)
    matrix, weight.grad = WhitenedMatrix(weight, scale=2.0, weight_decay=0.0), gradient
    for step in range(1, steps + 1):
        matrix.step(0.5 / steps, step)
    return -weight.detach()


@pytest.mark.parametrize("steps", [1, 30])
@pytest.mark.parametrize("shape", [(24, 6), (6, 24), (24, 3, 2)])
def test_a_steady_gradient_gives_its_nearest_orthogonal_matrix(shape, steps):
    torch.manual_seed(0)
    gradient = 1e-3 * torch.randn(shape) * torch.linspace(1, 10, shape[-1])
    left, _, right = torch.linalg.svd(gradient.flatten(1), full_matrices=False)
    expected = (left @ right).view(shape)
    torch.testing.assert_close(
        update_for(gradient, steps), 0.2 * expected / expected.square().mean().sqrt(), atol=2e-3, rtol=0
    )


def test_no_gradient_and_one_of_rank_one_are_safe():
    assert not update_for(torch.zeros(8, 4), 12).any()
    torch.testing.assert_close(update_for(torch.ones(8, 4), 12), torch.full((8, 4), 0.2), atol=1e-3, rtol=0)
