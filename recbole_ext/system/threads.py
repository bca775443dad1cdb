"""Independent pieces of work, side by side on the threads that torch is allowed."""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

import torch

T = TypeVar("T")
R = TypeVar("R")

_MOST_WORKERS = 8  # More would mostly wait for Python's lock.


def map_in_threads(function: Callable[[T], R], values: Sequence[T]) -> Iterator[R]:
    """As `map`. A core for each piece beats all cores for each of a piece's small operations.

    Grad mode and autocast belong to a thread, so `function` must set what it needs.
    """
    threads = torch.get_num_threads()
    if (workers := min(threads, len(values), _MOST_WORKERS)) < 2:
        yield from map(function, values)
        return
    pool = ThreadPoolExecutor(workers, initializer=_use_threads, initargs=(threads // workers,))
    pending: deque[Future[R]] = deque()
    try:
        for value in values:
            pending.append(pool.submit(function, value))
            if len(pending) > 2 * workers:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)
        torch.set_num_threads(threads)  # The workers also set the default for new threads.


def _use_threads(count: int) -> None:
    torch.get_num_threads()  # A thread takes the default at its first call, so let that be now.
    torch.set_num_threads(count)
