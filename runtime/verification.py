"""Verifies a backend against the scores that PyTorch gave a bundle's samples, for `export` and `doctor`."""

from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass, field, replace
from itertools import cycle, islice
from typing import NamedTuple

import numpy as np

from edgenmt.runtime.arrays import Floats, Ints
from edgenmt.runtime.backends import open_backend
from edgenmt.runtime.backends.base import Backend, BackendSettings, BatchShape, Decoding
from edgenmt.runtime.backends.cpu import CpuBackend
from edgenmt.runtime.bundle.bundle import Bundle, Precision
from edgenmt.runtime.bundle.graphs import UNUSED_SLOT, Arrays
from edgenmt.runtime.bundle.samples import CANDIDATES, Ranking, Sample, SampleStep, read_samples
from edgenmt.runtime.bundle.shortlist import Shortlist
from edgenmt.runtime.search.stepper import step_uploads
from edgenmt.runtime.text.reserved import PAD, UNK
from edgenmt.runtime.text.tokenizer import Sentence, Tokenizer

# In log-probability: well above rounding, and well below what a wrong weight or operator gives.
TOLERANCES: dict[Precision, float] = {"fp32": 0.005, "fp16": 0.25, "int8": 0.75}
# For a backend that takes any shape. Each axis is tried at 1 and at several other sizes.
_SHAPES = (BatchShape(1, 1, 1), BatchShape(1, 5, 48), BatchShape(7, 3, 21), BatchShape(3, 8, 200), BatchShape(16, 1, 8))
# Here each sentence has its own copy of the whole output matrix, so the batches are small.
_SHORTLIST_SHAPES = (BatchShape(1, 1, 1), BatchShape(2, 3, 21), BatchShape(1, 5, 48))
_BAN_WIDTHS = (2, 17, 65)  # TensorRT pads each of these to a shape of its own
_TIE = 1e-5  # at the first step, all hypotheses of a sentence are the same


@dataclass(frozen=True)
class Agreement:
    """How closely a backend reproduces PyTorch's log-probabilities."""

    predictions: int
    same_best_token: int
    gaps: dict[str, float] = field(repr=False)  # the largest difference in log-probability, by what was run
    tolerance: float

    @property
    def largest_gap(self) -> float:
        return float(np.max(list(self.gaps.values())))  # unlike `max`, this keeps a NaN

    @property
    def failures(self) -> list[str]:
        return [name for name, gap in self.gaps.items() if not gap <= self.tolerance]  # NaN fails

    @property
    def passed(self) -> bool:
        return not self.failures

    def __str__(self) -> str:
        return (
            f"same best token in {self.same_best_token:,} of {self.predictions:,} predictions, "
            f"log-probabilities within {self.largest_gap:.2g}"
        )


def verify_backend(bundle: Bundle, name: str, settings: BackendSettings) -> Agreement:
    """Check every graph that a `Translator` can run on this backend: on the CPU, those of the shortlist too."""
    with closing(open_backend(name, bundle, settings._replace(shortlist=False))) as backend:
        agreement = measure_agreement(bundle, backend)
    if not isinstance(backend, CpuBackend) or not (shortlist := bundle.read_shortlist()):
        return agreement
    shortlisted = type(backend)(bundle, _admitting_everything(shortlist, bundle), threads=1)
    gaps = {"the shortlist": measure_agreement(bundle, shortlisted, _SHORTLIST_SHAPES, shortlisted=True).largest_gap}
    return replace(agreement, gaps=agreement.gaps | gaps)


def measure_agreement(
    bundle: Bundle, backend: Backend, shapes: Sequence[BatchShape] = _SHAPES, shortlisted: bool = False
) -> Agreement:
    """Run a bundle's samples on a backend by teacher forcing, and compare the scores with PyTorch's.

    It uses the backend's fixed shapes, or `shapes` if there are none. The backend must score the whole vocabulary. A
    `shortlisted` one normalises after banning tokens, which the comparison allows for.
    """
    samples = read_samples(bundle)
    gaps = {}
    shortfalls: list[float] = []
    shapes = backend.fixed_shapes() or shapes
    for shape in shapes:
        batch = _fill_batch(samples, shape, backend.capacity(shape.beam).batch_tokens)
        source = bundle.tokenizer.pack_sources([_source_of(sample) for sample in batch])
        source = source._replace(ids=np.pad(source.ids, [(0, 0), (0, shape.source - source.ids.shape[1])]))
        with backend.decode(source, shape.beam) as decoding:
            forced = _ForcedBatch(bundle.tokenizer, batch, shape.beam, shortlisted)
            forced.run(decoding, _BAN_WIDTHS if shape in (shapes[0], shapes[-1]) else _BAN_WIDTHS[:1])
        gaps[f"batch {shape.batch}, beam {shape.beam}, length {shape.source}"] = float(np.max(forced.gaps))
        shortfalls += forced.shortfalls
    same_best = sum(shortfall <= _TIE for shortfall in shortfalls)
    return Agreement(len(shortfalls), same_best, gaps, TOLERANCES[bundle.precision])


def _fill_batch(samples: list[Sample], shape: BatchShape, max_tokens: int) -> list[Sample]:
    """Fill a batch with the longest samples that fit it, repeated. The distinct ones total at most `max_tokens`."""
    fitting = []
    for sample in sorted(samples, key=lambda sample: -len(sample["source_ids"])):
        if (length := len(sample["source_ids"])) <= min(shape.source, max_tokens):
            fitting.append(sample)
            max_tokens -= length
    return list(islice(cycle(fitting), shape.batch))


class _SentenceStep(NamedTuple):
    """One decoder step of one sample, as it is sent to a backend."""

    stored: SampleStep
    slots: dict[int, int]  # for each of the sample's slots that is run, the slot that it has in the backend's beam
    score: float  # the cumulative score that every hypothesis enters the step with
    banned: int | None  # a candidate, as stored: slot * vocabulary size + token


class _ForcedBatch:
    """Runs a batch of samples by teacher forcing, and collects the differences from PyTorch's scores.

    Any beam size will do: a wider one than the samples' has unused slots, and a narrower one leaves hypotheses out.
    """

    def __init__(self, tokenizer: Tokenizer, samples: list[Sample], beam: int, shortlisted: bool) -> None:
        self.gaps: list[float] = []
        self.shortfalls: list[float] = []  # PyTorch's top score minus its score for the backend's top token
        self._speller = tokenizer.speller
        self._size = len(tokenizer.target.tokens)
        self._samples = samples
        self._beam = beam
        self._shortlisted = shortlisted

    def run(self, decoding: Decoding, ban_widths: Sequence[int]) -> None:
        """Run every step of the samples. Odd steps ban PyTorch's best token, in ban lists of these lengths in turn."""
        width = len(self._samples[0]["steps"][0]["tokens"])
        used = np.linspace(0, self._beam - 1, min(width, self._beam), dtype=int).tolist()  # the last slot too
        lineages = [_lineages(sample)[: len(used)] for sample in self._samples]
        before: list[_SentenceStep] = []
        for number, steps in enumerate(zip(*(sample["steps"] for sample in self._samples), strict=True)):
            bans = number % 2 and not self._shortlisted  # a ban would change a shortlist's normalisation
            rows = []
            for row, step in enumerate(steps):
                slots = dict(zip(sorted(lineage[number] for lineage in lineages[row]), used, strict=True))
                banned = step["best"]["ids"][0] if bans else None
                rows.append(_SentenceStep(step, slots, -2.0 * (1 + row % 3), banned))
            ban_width = ban_widths[number // 2 % len(ban_widths)] if bans else 1
            found = decoding.step(self._uploads(rows, before, ban_width), with_requested=True)
            for row, sentence in enumerate(rows):
                self._compare(sentence, found["best_ids"][row].tolist(), found["best_scores"][row].tolist())
                live = list(sentence.slots.values())
                self._check_attention(self._samples[row], found["attention"][row, live], found["attended"][row, live])
            before = rows
        self._spell(decoding, [row * self._beam + last.slots[width - 1] for row, last in enumerate(before)])

    def _uploads(self, rows: list[_SentenceStep], before: list[_SentenceStep], ban_width: int) -> Arrays:
        shape = len(rows), self._beam
        tokens, parents = np.zeros((2, *shape), np.int32)
        scores = np.full(shape, UNUSED_SLOT, np.float32)
        banned = np.full((*shape, ban_width), PAD, np.int32)
        words: list[str] = []
        for row, (step, slots, score, ban) in enumerate(rows):
            for stored, slot in slots.items():
                tokens[row, slot] = step["tokens"][stored]
                parents[row, slot] = before[row].slots[step["parents"][stored]] if before else 0
                scores[row, slot] = score + (step["allowed"][stored] if self._shortlisted else 0)
                if ban is not None and ban // self._size == stored:
                    banned[row, slot, -1] = ban % self._size
                if self._speller and step["tokens"][stored] == UNK:
                    tokens[row, slot] = self._size + len(words)
                    words.append(step["words"][stored])
        spellings = self._speller.target.spell(words or [""]) if self._speller else None
        return step_uploads(tokens, parents, scores, banned, spellings, min(CANDIDATES, 2 * self._beam))

    def _compare(self, sentence: _SentenceStep, ids: list[int], scores: list[float]) -> None:
        """Compare a backend's top-k for one sentence with PyTorch's, both by candidate and by rank."""
        # Lower ranks round more coarsely in int8, and the tolerances are set for the best few.
        best = sentence.stored["best"]
        listed = {
            sentence.slots[candidate // self._size] * self._size + candidate % self._size: sentence.score + score
            for candidate, score in zip(best["ids"][:CANDIDATES], best["scores"], strict=False)
            if candidate // self._size in sentence.slots and candidate != sentence.banned
        }
        cut = sentence.score + best["scores"][CANDIDATES - 1]  # what is not listed scored at most this
        for candidate, score in zip(ids, scores, strict=True):
            self.gaps.append(abs(score - listed[candidate]) if candidate in listed else np.maximum(score - cut, 0))
        if ranked := list(listed.values()):
            self.gaps += [abs(score - expected) for score, expected in zip(scores, ranked, strict=False)]
            self.shortfalls.append(ranked[0] - listed.get(ids[0], cut))

    def _check_attention(self, sample: Sample, attention: Floats, attended: Ints) -> None:
        """Check that attention weights sum to 1 over the unpadded source, and peak at the `attended` position."""
        self.gaps += abs(attention[:, : len(sample["source_ids"])].sum(axis=1) - 1).tolist()
        self.gaps += (attention.max(axis=1) - attention[np.arange(len(attended)), attended]).tolist()

    def _spell(self, decoding: Decoding, hypotheses: list[int]) -> None:
        """Compare the character decoder's choices with PyTorch's, starting from one hypothesis of each sample."""
        parents = np.array(hypotheses, np.int32)
        for position, steps in enumerate(zip(*(sample["spelling"] for sample in self._samples), strict=True)):
            characters = np.array([step["character"] for step in steps], np.int32)
            found = decoding.spell_step({"characters": characters, "parents": parents}, first=position == 0)
            parents = np.arange(len(hypotheses), dtype=np.int32)
            for step, choice in zip(steps, found["next_characters"].tolist(), strict=True):
                self.gaps.append(step["best"]["scores"][0] - _score_of(choice, step["best"]))


def _lineages(sample: Sample) -> list[list[int]]:
    """Backtrack a sample's beam: for each final hypothesis, last first, list its index in the beam at every step."""
    lineages = [[slot] for slot in reversed(range(len(sample["steps"][0]["tokens"])))]
    for step in reversed(sample["steps"][1:]):
        for lineage in lineages:
            lineage.insert(0, step["parents"][lineage[0]])
    return lineages


def _admitting_everything(shortlist: Shortlist, bundle: Bundle) -> Shortlist:
    """Make a shortlist that gives every sample the whole vocabulary, so that its scores compare with PyTorch's."""
    others = sorted(set(range(len(bundle.tokenizer.target.tokens))) - set(shortlist.common))
    return Shortlist(shortlist.common, {sample["source_tokens"][0]: others for sample in read_samples(bundle)})


def _source_of(sample: Sample) -> Sentence:
    return Sentence(sample["source_ids"], sample["source_tokens"])


def _score_of(choice: int, ranking: Ranking) -> float:
    """Return PyTorch's score for an id, or the lowest stored score, an upper bound, if it is not in the top-k."""
    return ranking["scores"][ranking["ids"].index(choice) if choice in ranking["ids"] else -1]
