"""Replay: a sample of a model's training text, which fine-tuning mixes into the new text so as not to forget."""

import gzip
import random
from itertools import chain

import numpy as np

from edgenmt.toolkit.data.corpus import Corpus, Pair, shuffled_indexes

REPLAY_FILE = "replay.tsv.gz"
_MOST_COPIES = 2  # of a replayed pair in one epoch; more would only be learnt by heart


def sample_replay(corpus: Corpus, size: int) -> Corpus:
    """Draw up to `size` different pairs from one epoch of a corpus."""
    epoch = corpus.resampled()
    drawn: set[Pair] = set()
    for index in shuffled_indexes(len(epoch), random.Random(0)):
        drawn.add(epoch[index])
        if len(drawn) == size:
            break
    return Corpus.of(sorted(drawn))


def serialize_replay(sample: Corpus) -> bytes:
    """Write cleaned pairs, which hold no tab or line end, as compressed TSV."""
    return gzip.compress("".join(f"{source}\t{target}\n" for source, target in sample).encode(), mtime=0)


def parse_replay(content: bytes) -> Corpus:
    return Corpus.of(Pair(*line.split("\t")) for line in gzip.decompress(content).decode().split("\n")[:-1])


def with_replay(new: Corpus, old: Corpus, share: float) -> Corpus:
    """Join two corpora, weighted so that each epoch draws this share of its text from the old one, afresh."""
    weights = np.ones(len(new), np.float32) if new.weights is None else new.weights
    wanted = float(new.sizes().sum(axis=1) @ weights) * share / (1 - share)
    mixed = Corpus.of(chain(new, old))
    weight = min(wanted / float(old.sizes().sum()), _MOST_COPIES)
    mixed.weights = np.concatenate([weights, np.full(len(old), weight, np.float32)])
    return mixed
