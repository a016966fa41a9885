"""One training step: forward, backward and weight update, in any precision and on any number of processes."""

import copy
from collections.abc import Mapping, Sequence

import torch
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel

from edgenmt.runtime.errors import InputError
from edgenmt.toolkit.checkpoint import Model
from edgenmt.toolkit.data.batching import Batch, Example, make_batch
from edgenmt.toolkit.data.corpus import Pair
from edgenmt.toolkit.model.characters import cpu_has_bf16
from edgenmt.toolkit.model.loss import NegativeSampler, summed_loss
from edgenmt.toolkit.model.seq2seq import Seq2Seq
from edgenmt.toolkit.training.distributed import ProcessGroup
from edgenmt.toolkit.training.optimizer import Optimizer
from edgenmt.toolkit.training.settings import Recipe, TrainingPrecision

_DTYPES = {"fp32": None, "bf16": torch.bfloat16, "fp16": torch.float16}
# The moving average looks back over about this share of the steps so far, up to a limit.
_AVERAGE_SHARE = 0.1
_MAX_AVERAGE_STEPS = 1000
# The softmax is sampled only if the vocabulary is this many times the sample; a smaller one costs little in full.
_MIN_VOCABULARY_RATIO = 3


class _Objective(nn.Module):
    """The network and its loss as one module, so that DistributedDataParallel sees every use of a weight."""

    def __init__(self, network: Seq2Seq, label_smoothing: float, sampler: NegativeSampler | None) -> None:
        super().__init__()
        self.network = network
        self._label_smoothing = label_smoothing
        self._sampler = sampler

    def forward(self, batch: Batch) -> Tensor:
        return summed_loss(self.network, batch, self._label_smoothing, self._sampler)


class Updater:
    """Updates a network's weights one batch at a time, and keeps their moving average in `average`."""

    def __init__(
        self, model: Model, pairs: Sequence[Pair], recipe: Recipe, precision: TrainingPrecision, group: ProcessGroup
    ) -> None:
        self._tokenizer = model.tokenizer
        self._config = recipe.optimizer
        self._group = group
        self._dtype = _DTYPES[precision]
        self.average = copy.deepcopy(model.network).to(group.device).eval()
        self._network = model.network.to(group.device).train()
        self._network.set_dropout(recipe.dropout)
        self._optimizer = Optimizer(self._network, self._config, in_bf16=precision == "bf16")
        self._decay_to_start = recipe.decay_to_start
        self._start = copy.deepcopy(self._network.state_dict()) if recipe.decay_to_start else {}
        self._scaler = torch.amp.GradScaler(group.device.type, enabled=precision == "fp16")
        self._scaled = torch.optim.SGD(self._network.parameters())  # never steps: the scaler finds gradients through it
        samples = self._config.sampled_tokens
        is_large = 0 < _MIN_VOCABULARY_RATIO * samples < len(model.tokenizer.target.tokens)
        sampler = NegativeSampler(model.tokenizer, pairs, samples) if is_large and group.device.type == "cpu" else None
        self._objective: nn.Module = _Objective(self._network, self._config.label_smoothing, sampler)
        if group.size > 1:
            # Given `device_ids`, it would move a batch's lengths to the GPU, where the LSTM refuses them.
            self._objective = DistributedDataParallel(self._objective)

    def update(self, examples: Sequence[Example], rate: float, step: int) -> float | None:
        """Train on this process's share of a batch. Return that share's summed loss, or None if training diverged."""
        group = self._group
        own = examples[group.rank :: group.size]
        count = len(examples) if self._config.cs224n else target_tokens(examples)
        # Gradients are averaged over the processes, so one with no sentence must still take part, at zero weight.
        divisor = count / group.size if own else torch.inf
        batch = make_batch(self._tokenizer, own or examples[:1], group.device)
        self._network.zero_grad()
        with torch.autocast(group.device.type, self._dtype, enabled=self._dtype is not None):
            loss = self._objective(batch)
        torch.autograd.backward(self._scaler.scale(loss / divisor))
        self._scaler.unscale_(self._scaled)
        norm = nn.utils.clip_grad_norm_(self._network.parameters(), self._config.max_gradient_norm)
        # In fp16 an overflow only skips the step and halves the loss scale, until that falls to 1.
        if not norm.isfinite() and self._scaler.get_scale() <= 1:
            return None
        if norm.isfinite():
            self._optimizer.step(rate, step)
        self._scaler.update()
        span = 1 if self._config.cs224n else min(1 + step * _AVERAGE_SHARE, _MAX_AVERAGE_STEPS)
        with torch.no_grad():
            for name, current in self._network.named_parameters() if self._start else ():
                current.lerp_(self._start[name], min(1.0, rate * self._decay_to_start))
            for average, current in zip(self.average.parameters(), self._network.parameters(), strict=True):
                average.lerp_(current, 1 / span)
        return float(loss.detach().nan_to_num(0, 0)) if own else 0.0

    def load_weights(self, network: Seq2Seq) -> None:
        """Set both the weights and their moving average to those of `network`."""
        for own in (self._network, self.average):
            own.load_state_dict(network.state_dict())

    def tensors(self) -> dict[str, Tensor]:
        """Return the weights, their average and the optimiser's state, by the names in resume.safetensors.

        On a CPU these are the live tensors, since a copy would take four times the memory of the weights.
        """
        tensors = self._optimizer.tensors()
        tensors |= self.average.state_dict(prefix="average/") | self._network.state_dict(prefix="current/")
        tensors |= {f"start/{name}": weight for name, weight in self._start.items()}
        if self._scaler.is_enabled():
            scaler = self._scaler.state_dict()
            tensors["loss_scale"] = torch.tensor([scaler["scale"], scaler["_growth_tracker"]], dtype=torch.float64)
        return {name: tensor.detach().cpu() for name, tensor in tensors.items()}

    def restore(self, tensors: Mapping[str, Tensor]) -> None:
        """Load the weights, their average and the optimiser's state, as `tensors` returned them."""
        for prefix, network in (("average/", self.average), ("current/", self._network)):
            network.load_state_dict({name: tensors[prefix + name] for name in network.state_dict()})
        for name, weight in self._start.items():
            weight.copy_(tensors[f"start/{name}"])
        self._optimizer.restore(tensors)
        if self._scaler.is_enabled() and "loss_scale" in tensors:
            scale, growth = tensors["loss_scale"].tolist()
            self._scaler.load_state_dict(self._scaler.state_dict() | {"scale": scale, "_growth_tracker": int(growth)})


def target_tokens(examples: Sequence[Example]) -> int:
    """Count the tokens that the examples' targets have, EOS included."""
    return sum(len(target.ids) + 1 for _, target in examples)


def choose_precision(precision: TrainingPrecision, group: ProcessGroup) -> TrainingPrecision:
    """Settle `auto`, which is bf16 if every process has it in hardware, and refuse bf16 on a GPU that lacks it."""
    is_gpu = group.device.type == "cuda"
    has_bf16 = torch.cuda.is_bf16_supported(including_emulation=False) if is_gpu else cpu_has_bf16()
    if precision == "bf16" and is_gpu and not has_bf16:
        raise InputError(f"{torch.cuda.get_device_name(group.device)} has no bf16; give --precision fp16")
    all_have_bf16 = all(has for (has,) in group.all_gather_numbers(has_bf16))
    return precision if precision != "auto" else "bf16" if all_have_bf16 else "fp32"
