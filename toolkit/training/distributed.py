"""Chooses the device, and connects the processes of a distributed run that `torchrun` started."""

import hashlib
import logging
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass

import torch
from torch import Tensor, distributed

from edgenmt.runtime.errors import InputError
from edgenmt.toolkit.errors import TrainingError
from edgenmt.toolkit.training.settings import Device


@dataclass(frozen=True)
class ProcessGroup:
    """This process's place among those that train one model. Rank 0 alone validates, reports and saves."""

    device: torch.device
    rank: int = 0
    size: int = 1

    def all_gather(self, tensor: Tensor) -> list[Tensor]:
        """Wait for every process, and return each one's CPU tensor, in order of rank."""
        if self.size == 1:
            return [tensor]
        tensors = [torch.empty_like(tensor) for _ in range(self.size)]
        distributed.all_gather(tensors, tensor)
        return tensors

    def all_gather_numbers(self, *numbers: float) -> list[list[float]]:
        """Wait for every process, and return each one's numbers, in order of rank."""
        return [row.tolist() for row in self.all_gather(torch.tensor(numbers, dtype=torch.float64))]

    def require_same(self, what: str, content: bytes) -> None:
        """Raise an error that names `what` unless every process passes the same content."""
        digests = self.all_gather(torch.tensor(list(hashlib.sha256(content).digest()), dtype=torch.uint8))
        if odd := [rank for rank, digest in enumerate(digests) if not digest.equal(digests[0])]:
            raise InputError(
                f"processes 0 and {odd[0]} differ in their {what}; give every machine the same command and files, "
                "and to resume, the same checkpoint"
            )

    def random_states(self) -> dict[str, Tensor]:
        """Collect every process's random state, under the names that resume.safetensors gives them."""
        own = torch.cuda.get_rng_state(self.device) if self.device.type == "cuda" else torch.get_rng_state()
        return {f"random/{self.device.type}/{rank}": state for rank, state in enumerate(self.all_gather(own))}

    def set_random_state(self, saved: Mapping[str, Tensor], seed: int, step: int) -> None:
        """Restore this process's random state from `saved`, or seed it if none was saved for its rank and device."""
        state = saved.get(f"random/{self.device.type}/{self.rank}")
        if state is not None and self.device.type == "cuda":
            torch.cuda.set_rng_state(state.clone(), self.device)
        elif state is not None:
            torch.set_rng_state(state.clone())
        elif step or self.rank:
            torch.manual_seed(seed + step * self.size + self.rank)


def is_rank_zero() -> bool:
    """Tell whether this is the process that reports: the only one, or rank 0 under `torchrun`."""
    return not _is_distributed() or os.environ["RANK"] == "0"


@contextmanager
def join_process_group(device_name: Device) -> Iterator[ProcessGroup]:
    """Connect to the other processes that `torchrun` started, or make a group of one."""
    device = _choose_device(device_name)
    if not _is_distributed():
        yield ProcessGroup(device)
        return
    if not is_rank_zero():
        logging.getLogger("edgenmt").setLevel(logging.ERROR)
    try:
        # Gradients go by NCCL. Clocks, scores and random states are on the CPU, and go by gloo.
        distributed.init_process_group("cpu:gloo,cuda:nccl" if device.type == "cuda" else "gloo")
        yield ProcessGroup(device, distributed.get_rank(), distributed.get_world_size())
    except RuntimeError as error:
        if not isinstance(error, distributed.DistError) and "gloo" not in str(error):
            raise
        cause = str(error).partition("\n")[0]
        raise TrainingError(f"lost touch with another process; start all again with --resume ({cause})") from error
    finally:
        if distributed.is_initialized():
            distributed.destroy_process_group()


def _is_distributed() -> bool:
    return os.environ.get("WORLD_SIZE", "1") != "1" and {"RANK", "MASTER_ADDR", "MASTER_PORT"} <= set(os.environ)


def _choose_device(name: Device) -> torch.device:
    if name == "cpu" or not torch.cuda.is_available():
        if name == "cuda":
            raise InputError(
                "PyTorch sees no CUDA device; install a CUDA build of torch and a driver, or use --device cpu"
            )
        return torch.device("cpu")
    if not _is_distributed():
        return torch.device("cuda")
    index = int(os.environ.get("LOCAL_RANK", 0))
    count = torch.cuda.device_count()
    if index >= count:
        raise InputError(f"each process needs its own GPU, and this machine has {count}; give --nproc-per-node {count}")
    torch.cuda.set_device(index)
    return torch.device("cuda", index)
