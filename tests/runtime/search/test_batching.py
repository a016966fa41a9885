import threading

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from edgenmt.runtime.backends.base import Capacity
from edgenmt.runtime.search.batching import batches_by_length, run_batches


@given(st.lists(st.integers(1, 4), max_size=50), st.lists(st.integers(1, 70)))
@example([1] * 40, [70, 33, 32, 32])
def test_batches_hold_every_sentence_once_within_both_limits(short, others):
    lengths = short + others
    batches = list(batches_by_length(range(len(lengths)), lengths, Capacity(sentences=16, batch_tokens=64)))
    assert [lengths[index] for batch in batches for index in batch] == sorted(lengths)
    assert sorted(index for batch in batches for index in batch) == list(range(len(lengths)))
    for batch in batches:
        assert len(batch) == 1 or (len(batch) <= 16 and len(batch) * lengths[batch[-1]] <= 64)


def test_batches_run_side_by_side_and_no_thread_outlives_the_call():
    both, before = threading.Barrier(2, timeout=30), threading.active_count()
    run_batches(lambda batch: both.wait(), [[0], [1]], threads=2)
    assert threading.active_count() == before
    with pytest.raises(ZeroDivisionError):
        run_batches(lambda batch: 1 / batch[0], [[0], [1]], threads=2)
