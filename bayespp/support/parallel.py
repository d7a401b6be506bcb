"""Work split into pieces and spread over the cores."""

import os
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import Context
from functools import cache

import numpy as np
from threadpoolctl import LibController, ThreadpoolController

# NumPy copies broadcast operands whose rows are shorter than its buffer, at twice the cost.
BUFFER = 256

_worker = threading.local()

# glibc gives freed memory back beyond twice the largest array yet freed, up to this size. Every
# block would then fault its pages in again, which is a third of its cost.
np.empty(2**25 - 2**16, np.uint8)


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def slices(count: int, size: int) -> list[slice]:
    """Consecutive slices that cover `count` items; one empty slice if there are none."""
    size = max(size, 1)
    return [slice(start, min(start + size, count)) for start in range(0, max(count, 1), size)]


def threaded[T, R](work: Callable[[T], R], pieces: Sequence[T]) -> list[R]:
    """`map` on all cores. The caller fixes the pieces, so results do not depend on the cores."""
    if hasattr(_worker, "abandoned"):
        return [work(piece) for piece in pieces]
    if len(pieces) == 1:  # a thread takes longer to start than a row takes to decide
        with serial_blas():
            return [Context().run(_alone, work, pieces[0])]
    abandoned = threading.Event()
    pool = ThreadPoolExecutor(cores(), initializer=_start_worker, initargs=(abandoned,))
    with serial_blas(), pool:
        try:
            return list(pool.map(work, pieces))
        finally:
            abandoned.set()


def ahead[T](items: Iterator[T]) -> Iterator[T]:
    """The same items, none of which is None. Each is made while the one before it is in use."""
    with ThreadPoolExecutor(1) as pool:
        pending = pool.submit(next, items, None)
        while (item := pending.result()) is not None:
            pending = pool.submit(next, items, None)
            yield item


def _start_worker(abandoned: threading.Event) -> None:
    _worker.abandoned = abandoned
    np.setbufsize(BUFFER)


def _alone[T, R](work: Callable[[T], R], piece: T) -> R:
    """In a new context, NumPy has the settings that it has in a worker."""
    np.setbufsize(BUFFER)
    return work(piece)


def stop_if_abandoned() -> None:
    """Called in long loops, so that Ctrl-C or an error elsewhere ends every thread promptly."""
    if hasattr(_worker, "abandoned") and _worker.abandoned.is_set():
        raise CancelledError


class _BlasUsers:
    """The BLAS thread count belongs to the process: the last of concurrent callers restores it."""

    lock = threading.Lock()
    count = 0
    before: Sequence[tuple[LibController, int]] = ()


@contextmanager
def serial_blas() -> Iterator[None]:
    """Also a decorator. Idle BLAS threads spin, and so starve every other thread and process."""
    with _BlasUsers.lock:
        if _BlasUsers.count == 0:
            _BlasUsers.before = [(each, each.num_threads) for each in _libraries()]
            for library in _libraries():
                library.set_num_threads(1)
        _BlasUsers.count += 1
    try:
        yield
    finally:
        with _BlasUsers.lock:
            _BlasUsers.count -= 1
            if _BlasUsers.count == 0:
                for library, threads in _BlasUsers.before:
                    library.set_num_threads(threads)


@cache
def _libraries() -> list[LibController]:
    import scipy.linalg  # noqa: F401  SciPy has a BLAS of its own, which is found only once loaded

    return ThreadpoolController().select(user_api="blas").lib_controllers
