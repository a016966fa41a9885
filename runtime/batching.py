"""Groups sentences of like length into batches that a backend can hold."""

from collections.abc import Iterator, Sequence

from edgenmt.runtime.backends.base import Capacity


def batches_by_length(lengths: Sequence[int], capacity: Capacity) -> Iterator[list[int]]:
    """Each batch is a list of indexes into `lengths`."""
    batch: list[int] = []
    for index in sorted(range(len(lengths)), key=lengths.__getitem__):
        if batch and (len(batch) == capacity.sentences or (len(batch) + 1) * lengths[index] > capacity.batch_tokens):
            yield batch
            batch = []
        batch.append(index)
    if batch:
        yield batch
