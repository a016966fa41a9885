import random
import threading

import pytest

from edgenmt.runtime.backends.base import Capacity
from edgenmt.runtime.search.batching import batches_by_length, run_all


def test_batches_hold_every_sentence_once_within_both_limits():
    rng = random.Random(0)
    lengths = [rng.randint(1, 70) for _ in range(500)]
    batches = list(batches_by_length(lengths, Capacity(sentences=16, batch_tokens=64)))
    assert [lengths[index] for batch in batches for index in batch] == sorted(lengths)
    assert sorted(index for batch in batches for index in batch) == list(range(500))
    for batch in batches:
        assert len(batch) == 1 or (len(batch) <= 16 and len(batch) * lengths[batch[-1]] <= 64)


def test_batches_run_side_by_side_and_no_thread_outlives_the_call():
    both, before = threading.Barrier(2, timeout=30), threading.active_count()
    run_all(lambda batch: both.wait(), [[0], [1]], Capacity(batches=2))
    assert threading.active_count() == before
    with pytest.raises(ZeroDivisionError):
        run_all(lambda batch: 1 / batch[0], [[0], [1]], Capacity(batches=2))
