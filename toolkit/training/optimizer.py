"""Gives each weight its kind of update, and saves and restores their state."""

from collections.abc import Mapping

import torch
from torch import Tensor, nn

from edgenmt.toolkit.model.seq2seq import Seq2Seq
from edgenmt.toolkit.training.presets import Method
from edgenmt.toolkit.training.whitening import WhitenedMatrix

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
