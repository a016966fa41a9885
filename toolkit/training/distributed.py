"""The processes that train one model: one alone, or several that `torchrun` started."""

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
class Team:
    device: torch.device
    rank: int = 0
    size: int = 1

    @property
    def is_leader(self) -> bool:
        """The leader alone scores the dev set, reports and writes."""
        return self.rank == 0

    def gather(self, tensor: Tensor) -> list[Tensor]:
        """Every process's CPU tensor, by rank. It waits for them all."""
        if self.size == 1:
            return [tensor]
        tensors = [torch.empty_like(tensor) for _ in range(self.size)]
        distributed.all_gather(tensors, tensor)
        return tensors

    def share(self, *numbers: float) -> list[list[float]]:
        """Every process's numbers, by rank."""
        return [row.tolist() for row in self.gather(torch.tensor(numbers, dtype=torch.float64))]

    def require_same(self, what: str, content: bytes) -> None:
        digests = self.gather(torch.tensor(list(hashlib.sha256(content).digest()), dtype=torch.uint8))
        if odd := [rank for rank, digest in enumerate(digests) if not digest.equal(digests[0])]:
            raise InputError(
                f"processes 0 and {odd[0]} differ in their {what}; give every machine the same command and files, "
                "and to resume, the same checkpoint"
            )


def is_leader() -> bool:
    return not _is_launched() or os.environ["RANK"] == "0"


@contextmanager
def join_team(device_name: Device) -> Iterator[Team]:
    device = _choose_device(device_name)
    if not _is_launched():
        yield Team(device)
        return
    if not is_leader():
        logging.getLogger("edgenmt").setLevel(logging.ERROR)
    try:
        # Gradients go by NCCL. Clocks, scores and random states are on the CPU, and go by gloo.
        distributed.init_process_group("cpu:gloo,cuda:nccl" if device.type == "cuda" else "gloo")
        yield Team(device, distributed.get_rank(), distributed.get_world_size())
    except RuntimeError as error:
        if not isinstance(error, distributed.DistError) and "gloo" not in str(error):
            raise
        cause = str(error).partition("\n")[0]
        raise TrainingError(f"lost touch with another process; start all again with --resume ({cause})") from error
    finally:
        if distributed.is_initialized():
            distributed.destroy_process_group()


def _is_launched() -> bool:
    return os.environ.get("WORLD_SIZE", "1") != "1" and {"RANK", "MASTER_ADDR", "MASTER_PORT"} <= set(os.environ)


def _choose_device(name: Device) -> torch.device:
    if name == "cpu" or not torch.cuda.is_available():
        if name == "cuda":
            raise InputError(
                "PyTorch sees no CUDA device; install a CUDA build of torch and a driver, or use --device cpu"
            )
        return torch.device("cpu")
    if not _is_launched():
        return torch.device("cuda")
    index, count = int(os.environ.get("LOCAL_RANK", 0)), torch.cuda.device_count()
    if index >= count:
        raise InputError(f"each process needs its own GPU, and this machine has {count}; give --nproc-per-node {count}")
    torch.cuda.set_device(index)
    return torch.device("cuda", index)


def gather_random_states(team: Team) -> dict[str, Tensor]:
    own = torch.cuda.get_rng_state(team.device) if team.device.type == "cuda" else torch.get_rng_state()
    return {_key(team, rank): state for rank, state in enumerate(team.gather(own))}


def set_random_state(team: Team, tensors: Mapping[str, Tensor], seed: int, step: int) -> None:
    """A process that the saved run did not have, or had on another kind of device, gets a seed of its own."""
    state = tensors.get(_key(team, team.rank))
    if state is not None and team.device.type == "cuda":
        torch.cuda.set_rng_state(state.clone(), team.device)
    elif state is not None:
        torch.set_rng_state(state.clone())
    elif step or team.rank:
        torch.manual_seed(seed + step * team.size + team.rank)


def _key(team: Team, rank: int) -> str:
    return f"random/{team.device.type}/{rank}"
