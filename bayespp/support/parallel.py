"""Work split into pieces and spread over the cores."""

import os
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache

import numpy as np
from threadpoolctl import ThreadpoolController

_worker = threading.local()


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
    abandoned = threading.Event()
    pool = ThreadPoolExecutor(cores(), initializer=_start_worker, initargs=(abandoned,))
    with serial_blas(), pool:
        try:
            return list(pool.map(work, pieces))
        finally:
            abandoned.set()


def _start_worker(abandoned: threading.Event) -> None:
    _worker.abandoned = abandoned
    # NumPy copies broadcast operands whose rows are shorter than its buffer, at twice the cost.
    np.setbufsize(256)


def stop_if_abandoned() -> None:
    """Called in long loops, so that Ctrl-C or an error elsewhere ends every thread promptly."""
    if hasattr(_worker, "abandoned") and _worker.abandoned.is_set():
        raise CancelledError


class _BlasUsers:
    """The BLAS thread count belongs to the process: the last of concurrent callers restores it."""

    lock = threading.Lock()
    count = 0
    restore: Callable[[], None]


@contextmanager
def serial_blas() -> Iterator[None]:
    """Also a decorator. Idle BLAS threads spin, and so starve every other thread and process."""
    with _BlasUsers.lock:
        if _BlasUsers.count == 0:
            _BlasUsers.restore = _controller().limit(limits=1).restore_original_limits
        _BlasUsers.count += 1
    try:
        yield
    finally:
        with _BlasUsers.lock:
            _BlasUsers.count -= 1
            if _BlasUsers.count == 0:
                _BlasUsers.restore()


@cache
def _controller() -> ThreadpoolController:
    import scipy.linalg  # noqa: F401  SciPy has a BLAS of its own, which is found only once loaded

    return ThreadpoolController().select(user_api="blas")
