"""The optimiser: whitened updates, after Muon, for weight matrices, and AdamW for embeddings and biases."""

from collections.abc import Mapping

import torch
from torch import Tensor, nn

from edgenmt.toolkit.model.seq2seq import Seq2Seq
from edgenmt.toolkit.training.settings import OptimizerConfig

_MOMENTUM = 0.9
# Gradients change quickly at first, so the whitening matrix is recomputed at growing intervals: (from step, interval).
_REFRESH_INTERVALS = ((240, 24), (10, 8), (0, 1))
_FLOOR = 1e-5  # of the largest eigenvalue, so that directions with no signal are not blown up
_UPDATE_SIZE = 0.2  # root mean square; Adam's is about that, so one rate serves both
_TINY = 1e-30
_ADAM_STATE = ("exp_avg", "exp_avg_sq", "step")
_EMBEDDING_RATE = 2.0  # times the learning rate, since a step touches few of an embedding's rows


class WhitenedMatrix:
    """Updates one weight matrix with Nesterov momentum, times the inverse square root of that momentum's Gram matrix.

    Like Muon, this makes the update close to orthogonal, but it reuses the whitening matrix for several steps.
    """

    def __init__(self, weight: Tensor, scale: float, weight_decay: float, in_bf16: bool = False) -> None:
        self._weight = weight
        self._dtype = torch.bfloat16 if in_bf16 else weight.dtype  # of the matmul at every step
        self._scale = scale
        self._weight_decay = weight_decay
        rows, columns = self._tall(weight).shape
        shapes = {"momentum": (rows, columns), "gram": (columns, columns), "whitener": (columns, columns)}
        self.state = {key: weight.new_zeros(shape) for key, shape in shapes.items()}

    @torch.no_grad()
    def step(self, rate: float, step: int) -> None:
        assert self._weight.grad is not None
        gradient = self._tall(self._weight.grad)
        momentum, gram, whitener = self.state.values()
        direction = gradient.lerp(momentum.lerp_(gradient, 1 - _MOMENTUM), _MOMENTUM)  # Nesterov's
        if (step - 1) % next(interval for first, interval in _REFRESH_INTERVALS if step >= first) == 0:
            latest = direction.T @ direction
            gram.lerp_(latest / (latest.trace() + _TINY), 0.5)
            values, vectors = torch.linalg.eigh(gram.double())
            whitener.copy_(vectors * (values.clamp(min=0) + _FLOOR * values[-1] + _TINY).rsqrt() @ vectors.T)
        update = (direction.to(self._dtype) @ whitener.to(self._dtype)).to(direction.dtype)
        update *= _UPDATE_SIZE * update.numel() ** 0.5 / (update.norm() + _TINY)
        self._tall(self._weight).mul_(1 - rate * self._weight_decay).sub_(update, alpha=rate * self._scale)

    @staticmethod
    def _tall(tensor: Tensor) -> Tensor:
        """View a weight as a matrix with at least as many rows as columns, so that its Gram matrix is small."""
        matrix = tensor.view(len(tensor), -1)
        return matrix if matrix.shape[0] >= matrix.shape[1] else matrix.T


class Optimizer:
    """Updates all of a network's weights: by AdamW, or if the config says so, its matrices by `WhitenedMatrix`."""

    def __init__(self, network: Seq2Seq, config: OptimizerConfig, in_bf16: bool = False) -> None:
        tables = {f"{name}.weight" for name, module in network.named_modules() if isinstance(module, nn.Embedding)}
        self._whitened: dict[str, WhitenedMatrix] = {}
        self._adam_weights: dict[str, Tensor] = {}
        groups = []
        for name, weight in network.named_parameters():
            if config.whitens and weight.dim() > 1 and name not in tables:
                self._whitened[name] = WhitenedMatrix(weight, network.init_scale(name), config.weight_decay, in_bf16)
                continue
            self._adam_weights[name] = weight
            share = _EMBEDDING_RATE if config.whitens and name in tables else 1.0
            decay = 0.0 if config.whitens and weight.dim() == 1 else config.weight_decay
            groups.append({"params": [weight], "share": share, "weight_decay": decay})
        self._adam = torch.optim.AdamW(groups, betas=config.adam_betas, fused=True)

    def step(self, rate: float, step: int) -> None:
        for group in self._adam.param_groups:
            group["lr"] = rate * group["share"]
        self._adam.step()
        for matrix in self._whitened.values():
            matrix.step(rate, step)

    def tensors(self) -> dict[str, Tensor]:
        """Return the optimiser's state, by the names in resume.safetensors."""
        states = {name: self._adam.state.get(weight, {}) for name, weight in self._adam_weights.items()}
        states |= {name: matrix.state for name, matrix in self._whitened.items()}
        return {f"{key}/{name}": tensor for name, state in states.items() for key, tensor in state.items()}

    def restore(self, tensors: Mapping[str, Tensor]) -> None:
        """Load the optimiser's state, as `tensors` returned it."""
        state = {
            index: {key: tensors[f"{key}/{name}"].clone() for key in _ADAM_STATE}
            for index, name in enumerate(self._adam_weights)
            if f"step/{name}" in tensors  # Adam has no state before its first step
        }
        self._adam.load_state_dict(self._adam.state_dict() | {"state": state})
        for name, matrix in self._whitened.items():
            for key, tensor in matrix.state.items():
                tensor.copy_(tensors[f"{key}/{name}"])
