"""Spreads array work over the cores, in chunks that fit a core's cache."""

import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache


def core_count() -> int:
    """The cores that this process may use, which in a container are fewer than the machine has."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def chunks(total: int, size: int) -> list[slice]:
    """Nearly equal slices of at most `size`."""
    count = -(-total // size)
    return [slice(total * i // count, total * (i + 1) // count) for i in range(count)]


def map_chunks(work: Callable[[slice], None], total: int, size: int) -> None:
    """The chunks do not depend on the number of cores, so neither does the result."""
    parts = chunks(total, size)
    waiting = iter(parts)

    # A future for each chunk would wake this thread hundreds of times, on cores that are busy.
    def drain() -> None:
        try:
            for part in waiting:
                work(part)
        finally:
            parts.clear()  # a failure stops the other threads too

    try:
        for future in [_pool(os.getpid()).submit(drain) for _ in range(min(len(parts), core_count()))]:
            future.result()
    finally:
        parts.clear()  # and so does Ctrl-C


@cache
def _pool(process: int) -> ThreadPoolExecutor:
    """One for each process, because threads do not survive a fork."""
    return ThreadPoolExecutor(core_count(), "o3d-denoise")
