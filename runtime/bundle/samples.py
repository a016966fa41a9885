"""The samples in a bundle: made-up inputs with PyTorch's scores, against which any backend can be verified."""

import json
from typing import TypedDict

from edgenmt.runtime.bundle.bundle import SAMPLES_FILE, Bundle

CANDIDATES = 5  # compared at each step


class Ranking(TypedDict):
    """The top-k ids and scores that PyTorch gave at one decoder step, best first."""

    ids: list[int]
    scores: list[float]


class SampleStep(TypedDict):
    """One decoder step of a sample: its inputs for each slot of the beam, and PyTorch's top-k over the whole beam."""

    tokens: list[int]
    words: list[str]
    parents: list[int]
    allowed: list[float]  # for each slot, the log of the total probability of all tokens but PAD, which is banned
    best: Ranking


class SpellingStep(TypedDict):
    character: int
    best: Ranking


class Sample(TypedDict):
    """A made-up source sentence, and the decoder steps that PyTorch ran for it."""

    source_ids: list[int]
    source_tokens: list[str]
    steps: list[SampleStep]
    spelling: list[SpellingStep]  # from the last slot of the last step; `char` only


def read_samples(bundle: Bundle) -> list[Sample]:
    samples: list[Sample] = json.loads(bundle.read_file(SAMPLES_FILE))
    return samples
