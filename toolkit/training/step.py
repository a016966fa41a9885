"""One update of the weights, in any precision and on any number of processes."""

import copy
from collections.abc import Mapping, Sequence

import torch
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel

from edgenmt.runtime.errors import InputError
from edgenmt.toolkit.checkpoint import Model
from edgenmt.toolkit.data.batching import Batch, Example, make_batch
from edgenmt.toolkit.data.corpus import Pair
from edgenmt.toolkit.model.loss import CandidateSampler, summed_loss
from edgenmt.toolkit.model.seq2seq import Seq2Seq
from edgenmt.toolkit.training.distributed import Team
from edgenmt.toolkit.training.optimizer import Optimizer
from edgenmt.toolkit.training.recipe import Recipe
from edgenmt.toolkit.training.settings import Precision

_DTYPES = {"fp32": None, "bf16": torch.bfloat16, "fp16": torch.float16}
# The moving average looks back over about this share of the steps so far, up to a limit.
_AVERAGE_SHARE = 0.1
_MAX_AVERAGE_STEPS = 1000
_LEAST_SAMPLED = 3  # times the sample; a smaller vocabulary costs little more whole


class _Objective(nn.Module):
    """DistributedDataParallel must see every use of a weight, and the loss uses some that the network does not."""

    def __init__(self, network: Seq2Seq, label_smoothing: float, sampler: CandidateSampler | None) -> None:
        super().__init__()
        self.network, self._label_smoothing, self._sampler = network, label_smoothing, sampler

    def forward(self, batch: Batch, weight: float) -> tuple[Tensor, Tensor]:
        loss = summed_loss(self.network, batch, self._label_smoothing, self._sampler)
        return loss / weight, loss.detach()


class Updater:
    """Holds the weights, their moving average and the optimiser."""

    def __init__(self, model: Model, pairs: Sequence[Pair], recipe: Recipe, precision: Precision, team: Team) -> None:
        self._tokenizer, self._method, self._team, self._dtype = (
            model.tokenizer,
            recipe.method,
            team,
            _DTYPES[precision],
        )
        self.average = copy.deepcopy(model.network).to(team.device).eval()
        self._network = model.network.to(team.device).train()
        self._network.set_dropout(recipe.dropout)
        self._optimizer = Optimizer(self._network, self._method)
        self._scaler = torch.amp.GradScaler(team.device.type, enabled=precision == "fp16")
        self._scaled = torch.optim.SGD(self._network.parameters())  # the scaler finds gradients only by an optimiser
        others, sampler = self._method.sampled_tokens, None
        if others and team.device.type == "cpu" and len(model.tokenizer.target.tokens) > _LEAST_SAMPLED * others:
            sampler = CandidateSampler(model.tokenizer, pairs, others)
        self._objective: nn.Module = _Objective(self._network, self._method.label_smoothing, sampler)
        if team.size > 1:
            # Given `device_ids`, it would move a batch's lengths to the GPU, where the LSTM refuses them.
            self._objective = DistributedDataParallel(self._objective)

    def update(self, examples: Sequence[Example], rate: float, step: int) -> float | None:
        """Make update number `step` from the whole team's batch. Returns this process's loss; None if diverged."""
        team, own = self._team, examples[self._team.rank :: self._team.size]
        count = len(examples) if self._method.is_course else target_tokens(examples)
        # Gradients are averaged over the processes. One with no sentence still has to take part, at no weight.
        batch = make_batch(self._tokenizer, own or examples[:1], team.device)
        self._network.zero_grad()
        with torch.autocast(team.device.type, self._dtype, enabled=self._dtype is not None):
            share, loss = self._objective(batch, count / team.size if own else torch.inf)
        torch.autograd.backward(self._scaler.scale(share))
        self._scaler.unscale_(self._scaled)
        norm = nn.utils.clip_grad_norm_(self._network.parameters(), self._method.max_gradient_norm)
        # In fp16 an overflow only skips the step and halves the scale, until no scale is left.
        if not norm.isfinite() and self._scaler.get_scale() <= 1:
            return None
        if norm.isfinite():
            self._optimizer.step(rate, step)
        self._scaler.update()
        span = 1 if self._method.is_course else min(1 + step * _AVERAGE_SHARE, _MAX_AVERAGE_STEPS)
        with torch.no_grad():
            for average, current in zip(self.average.parameters(), self._network.parameters(), strict=True):
                average.lerp_(current, 1 / span)
        return float(loss.nan_to_num(0, 0)) if own else 0.0

    def go_back_to(self, network: Seq2Seq) -> None:
        for own in (self._network, self.average):
            own.load_state_dict(network.state_dict())

    def tensors(self) -> dict[str, Tensor]:
        """On a CPU these are the live tensors, since a copy would add four times the weights to a save's memory."""
        tensors: dict[str, Tensor] = {
            f"average/{name}": parameter for name, parameter in self.average.named_parameters()
        }
        tensors |= {f"current/{name}": parameter for name, parameter in self._network.named_parameters()}
        tensors |= self._optimizer.tensors()
        if self._scaler.is_enabled():
            scaler = self._scaler.state_dict()
            tensors["loss_scale"] = torch.tensor([scaler["scale"], scaler["_growth_tracker"]], dtype=torch.float64)
        return {name: tensor.detach().cpu() for name, tensor in tensors.items()}

    def restore(self, tensors: Mapping[str, Tensor]) -> None:
        names = [name for name, _ in self._network.named_parameters()]
        self._network.load_state_dict({name: tensors[f"current/{name}"] for name in names})
        self.average.load_state_dict({name: tensors[f"average/{name}"] for name in names})
        self._optimizer.restore(tensors)
        if self._scaler.is_enabled() and "loss_scale" in tensors:
            scale, growth = tensors["loss_scale"].tolist()
            self._scaler.load_state_dict(self._scaler.state_dict() | {"scale": scale, "_growth_tracker": int(growth)})


def target_tokens(examples: Sequence[Example]) -> int:
    return sum(len(target.ids) + 1 for _, target in examples)


def require_precision(precision: Precision, device: torch.device) -> None:
    if precision == "bf16" and device.type == "cuda" and not torch.cuda.is_bf16_supported(including_emulation=False):
        raise InputError(f"{torch.cuda.get_device_name(device)} has no bf16; give --precision fp16")
