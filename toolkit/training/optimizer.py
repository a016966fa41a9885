"""Gives each weight its kind of update, and saves and restores their state."""

from collections.abc import Mapping

import torch
from torch import Tensor, nn

from edgenmt.toolkit.model.seq2seq import Seq2Seq
from edgenmt.toolkit.training.presets import Method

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


_ADAM_STATE = ("exp_avg", "exp_avg_sq", "step")
_TABLE_RATE = 2.0  # times the others', since most rows are seldom met


class Optimizer:
    """AdamW, and if the method says so, whitened updates for the matrices other than tables of tokens."""

    def __init__(self, network: Seq2Seq, method: Method) -> None:
        tables = {f"{name}.weight" for name, module in network.named_modules() if isinstance(module, nn.Embedding)}
        self._whitened: dict[str, WhitenedMatrix] = {}
        self._adam_weights: dict[str, Tensor] = {}
        groups = []
        for name, weight in network.named_parameters():
            if method.whitens and weight.dim() > 1 and name not in tables:
                self._whitened[name] = WhitenedMatrix(weight, network.scale_of(name), method.weight_decay)
                continue
            self._adam_weights[name] = weight
            share = _TABLE_RATE if method.whitens and name in tables else 1.0
            decay = 0.0 if method.whitens and weight.dim() == 1 else method.weight_decay
            groups.append({"params": [weight], "share": share, "weight_decay": decay})
        self._adam = torch.optim.AdamW(groups, betas=method.adam_betas, fused=True)

    def step(self, rate: float, step: int) -> None:
        for group in self._adam.param_groups:
            group["lr"] = rate * group["share"]
        self._adam.step()
        for matrix in self._whitened.values():
            matrix.step(rate, step)

    def tensors(self) -> dict[str, Tensor]:
        states = {name: self._adam.state.get(weight, {}) for name, weight in self._adam_weights.items()}
        states |= {name: matrix.state for name, matrix in self._whitened.items()}
        return {f"{key}/{name}": tensor for name, state in states.items() for key, tensor in state.items()}

    def restore(self, tensors: Mapping[str, Tensor]) -> None:
        state = {
            index: {key: tensors[f"{key}/{name}"].clone() for key in _ADAM_STATE}
            for index, name in enumerate(self._adam_weights)
            if f"step/{name}" in tensors  # none has before the first step
        }
        self._adam.load_state_dict(self._adam.state_dict() | {"state": state})
        for name, matrix in self._whitened.items():
            matrix.restore({key: tensors[f"{key}/{name}"] for key in matrix.STATE})
