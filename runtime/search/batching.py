"""Groups sentences of like length into batches that a backend can hold."""

from collections.abc import Callable, Iterator, Sequence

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


def run_all(work: Callable[[list[int]], None], batches: list[list[int]], capacity: Capacity) -> None:
    """The threads last only for the call, so nothing runs or waits between calls."""
    if capacity.batches == 1 or len(batches) < 2:
        for batch in batches:
            work(batch)
        return
    from concurrent.futures import ThreadPoolExecutor

    with ThreadPoolExecutor(capacity.batches) as pool:
        # The longest go first, so that the threads end together. An error cancels the batches that have not begun.
        list(pool.map(work, reversed(batches)))
