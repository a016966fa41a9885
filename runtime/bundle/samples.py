"""Made-up inputs with the scores that PyTorch gave them. A bundle stores them, so any backend can be checked."""

import json
from typing import TypedDict

from edgenmt.runtime.bundle.bundle import SAMPLES_FILE, Bundle

CANDIDATES = 5  # compared at each step


class Ranking(TypedDict):
    """PyTorch's best choices, best first."""

    ids: list[int]
    scores: list[float]


class Step(TypedDict):
    """All but `best` have an entry for each slot of the beam."""

    tokens: list[int]
    words: list[str]
    parents: list[int]
    allowed: list[float]  # the log-probability of all but the padding token, which is banned
    best: Ranking


class SpellingStep(TypedDict):
    character: int
    best: Ranking


class Sample(TypedDict):
    source_ids: list[int]
    source_tokens: list[str]
    steps: list[Step]
    spelling: list[SpellingStep]  # from the last slot of the last step; `char` only


def read_samples(bundle: Bundle) -> list[Sample]:
    samples: list[Sample] = json.loads(bundle.read_file(SAMPLES_FILE))
    return samples
