"""An optimiser for weight matrices, whose updates are equally strong in every direction.

This is the idea of Muon (Jordan et al. 2024). Muon orthogonalises each update with fifteen products, which costs a CPU
half as much again as the gradient. The matrix that does it changes slowly, so here it is kept for some steps.
"""

from collections.abc import Mapping

import torch
from torch import Tensor

_MOMENTUM = 0.9
_REFRESH_STEPS = 8
_FIRST_STEPS = 10  # gradients change too quickly then
_FLOOR = 1e-5  # of the largest eigenvalue, so that directions with no signal are not blown up
_UPDATE_SIZE = 0.2  # root mean square; Adam's is about that, so one rate serves both
_TINY = 1e-30


class WhitenedMatrix:
    """The optimiser of one weight."""

    STATE = ("momentum", "gram", "whitener")

    def __init__(self, weight: Tensor, scale: float, weight_decay: float) -> None:
        self._weight, self._scale, self._weight_decay = weight, scale, weight_decay
        side = min(self._tall(weight).shape)
        shapes = self._tall(weight).shape, (side, side), (side, side)
        self.state = {key: weight.new_zeros(shape) for key, shape in zip(self.STATE, shapes, strict=True)}

    @torch.no_grad()
    def step(self, rate: float, step: int) -> None:
        assert self._weight.grad is not None
        gradient, (momentum, gram, whitener) = self._tall(self._weight.grad), self.state.values()
        direction = gradient.lerp(momentum.lerp_(gradient, 1 - _MOMENTUM), _MOMENTUM)  # Nesterov's
        if step < _FIRST_STEPS or step % _REFRESH_STEPS == 1:
            latest = direction.T @ direction
            gram.lerp_(latest / (latest.trace() + _TINY), 0.5)
            values, vectors = torch.linalg.eigh(gram.double())
            whitener.copy_(vectors * (values.clamp(min=0) + _FLOOR * values[-1] + _TINY).rsqrt() @ vectors.T)
        update = direction @ whitener
        update *= _UPDATE_SIZE * update.numel() ** 0.5 / (update.norm() + _TINY)
        self._tall(self._weight).mul_(1 - rate * self._weight_decay).sub_(update, alpha=rate * self._scale)

    def restore(self, state: Mapping[str, Tensor]) -> None:
        for key, tensor in self.state.items():
            tensor.copy_(state[key])

    @staticmethod
    def _tall(tensor: Tensor) -> Tensor:
        """A view with the shorter side last, which is the one that is whitened."""
        matrix = tensor.view(len(tensor), -1)
        return matrix if matrix.shape[0] >= matrix.shape[1] else matrix.T
