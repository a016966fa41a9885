"""Made-up inputs with the scores that PyTorch gave them. A bundle stores them, so any backend can be checked."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypedDict

import numpy as np

from edgenmt.runtime.backends.base import Backend, Decoding, Hypotheses
from edgenmt.runtime.batching import batches_by_length
from edgenmt.runtime.bundle import SAMPLES_FILE, Bundle, Precision
from edgenmt.runtime.text.reserved import PAD, UNK
from edgenmt.runtime.text.tokenizer import Tokenizer
from edgenmt.runtime.text.vocabularies import Sentence

# In log-probability: well above rounding, and well below what a wrong weight or operator gives.
TOLERANCES: dict[Precision, float] = {"fp32": 0.005, "fp16": 0.25, "int8": 0.75}
CANDIDATES = 5
_TIE = 1e-5  # at the first step, all hypotheses of a sentence are the same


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


@dataclass(frozen=True)
class Agreement:
    predictions: int
    same_best_token: int
    largest_gap: float  # in log-probability
    tolerance: float

    @property
    def passed(self) -> bool:
        return self.largest_gap <= self.tolerance  # NaN fails

    def __str__(self) -> str:
        return (
            f"same best token in {self.same_best_token} of {self.predictions} predictions, "
            f"log-probabilities within {self.largest_gap:.2g}"
        )


def read_samples(bundle: Bundle) -> list[Sample]:
    samples: list[Sample] = json.loads(bundle.read_file(SAMPLES_FILE))
    return samples


def measure_agreement(bundle: Bundle, backend: Backend, shortlisted: bool = False) -> Agreement:
    """The backend must score the whole vocabulary. A shortlist's graph normalises after the ban, which this undoes."""
    samples = read_samples(bundle)
    beam, gaps, shortfalls = len(samples[0]["steps"][0]["tokens"]), [], []
    for indexes in batches_by_length([len(sample["source_ids"]) for sample in samples], backend.capacity(beam)):
        batch = [samples[index] for index in indexes]
        sources = [Sentence(sample["source_ids"], sample["source_tokens"]) for sample in batch]
        with backend.decode(bundle.tokenizer.pack_sources(sources), beam) as decoding:
            for steps in zip(*(sample["steps"] for sample in batch), strict=True):
                found = decoding.step(
                    _hypotheses(bundle.tokenizer, steps, shortlisted), CANDIDATES, with_attention=False
                )
                for step, ids, scores in zip(steps, found.ids.tolist(), found.scores, strict=True):
                    expected = [_score_of(choice, step["best"]) for choice in ids]
                    gaps += [*abs(scores - expected), *abs(scores - step["best"]["scores"][:CANDIDATES])]
                    shortfalls.append(step["best"]["scores"][0] - expected[0])
            gaps += _spelling_shortfalls(decoding, batch, beam)
    same_best = sum(shortfall <= _TIE for shortfall in shortfalls)
    return Agreement(len(shortfalls), same_best, float(np.max(gaps)), TOLERANCES[bundle.precision])


def _hypotheses(tokenizer: Tokenizer, steps: Sequence[Step], shortlisted: bool) -> Hypotheses:
    tokens, spellings = np.array([step["tokens"] for step in steps], np.int32), None
    if tokenizer.speller:
        spellings = tokenizer.speller.target.spell([word for step in steps for word in step["words"]])
        tokens[tokens == UNK] = len(tokenizer.target.tokens) + np.flatnonzero(tokens == UNK)
    parents = np.array([step["parents"] for step in steps], np.int32)
    banned = np.full((*tokens.shape, 1), PAD, np.int32)
    scores = np.array([step["allowed"] for step in steps], np.float32) * np.float32(shortlisted)
    return Hypotheses(tokens, parents, scores, banned, spellings)


def _spelling_shortfalls(decoding: Decoding, batch: Sequence[Sample], beam: int) -> list[float]:
    """How far PyTorch rates each character that the backend chose below its own choice."""
    shortfalls, rows = [], np.arange(len(batch), dtype=np.int32)
    for position, steps in enumerate(zip(*(sample["spelling"] for sample in batch), strict=True)):
        characters = np.array([step["character"] for step in steps], np.int32)
        parents = rows if position else (rows * beam + beam - 1).astype(np.int32)
        chosen = decoding.spell_step(characters, parents, first=position == 0)
        for step, choice in zip(steps, chosen.tolist(), strict=True):
            shortfalls.append(step["best"]["scores"][0] - _score_of(choice, step["best"]))
    return shortfalls


def _score_of(choice: int, ranking: Ranking) -> float:
    """An unlisted choice scored at most what the last listed one did."""
    return ranking["scores"][ranking["ids"].index(choice) if choice in ranking["ids"] else -1]
