"""A progress bar for long work."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

Advance = Callable[[float], object]  # is told each share of the work that is done


def in_terminal() -> bool:
    return bool(sys.stderr and sys.stderr.isatty())


@contextmanager
def progress_bar(label: str, show: bool | Advance | None) -> Iterator[Advance]:
    """Yields a function to call with each share done. With `show` None, it appears only in a terminal."""
    if callable(show):  # this work is part of a larger one
        yield show
        return
    if not (in_terminal() if show is None else show):
        yield lambda _: None
        return
    from tqdm import tqdm

    style = "{desc} {percentage:3.0f}% {bar} {remaining} left"
    # The margin keeps a sum of fractions from passing the total, which tqdm warns about.
    with tqdm(desc=label, total=1.000001, bar_format=style, delay=0.3 * (not show), leave=False) as bar:
        yield bar.update
