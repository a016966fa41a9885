"""Saves and restores the generator behind dropout and sampling, of which each process has its own."""

from collections.abc import Mapping

import torch
from torch import Tensor

from edgenmt.toolkit.training.distributed import Team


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
