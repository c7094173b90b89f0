"""Prepares a scan's columns for a file of another format."""

import re
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np

from o3d_denoise.io import scan
from o3d_denoise.io.scan import COLOUR, NORMAL, POSITION, Columns, Content
from o3d_denoise.ranges import Range


def content_of(blocks: Callable[[], Iterable[Columns]], resolution: float, crs: str = "") -> Content:
    """One pass finds each column's range, and from that its type. A small cloud is read only once."""
    count, kept, ranges, types = 0, list[Columns](), dict[str, Range](), dict[str, np.dtype[Any]]()
    for block in blocks():
        count += len(block["x"])
        kept = [*kept, block] if count <= 2 * scan.BLOCK_ROWS else []
        for name, values in block.items():
            ranges.setdefault(name, Range()).include(values)
            types[name] = np.result_type(
                types.get(name, "u1" if values.dtype == bool else values.dtype), values.dtype
            )
    largest = max(max(-ranges[axis].low, ranges[axis].high) for axis in POSITION)
    # float32, which every reader takes, unless that would cost precision.
    is_enough = (
        largest * 2.0**-23 < resolution / 100 if resolution else all(types[a] == np.float32 for a in POSITION)
    )
    types |= dict.fromkeys(POSITION, np.dtype("f4" if is_enough else "f8"))
    types |= {name: np.dtype("f4") for name in NORMAL if name in types}
    types = {name: np.dtype("f4") if kind == np.float16 else kind for name, kind in types.items()}
    divisor = _colour_divisor([ranges[name] for name in COLOUR if name in ranges], types)
    for name in COLOUR if divisor else ():
        types[name], ranges[name] = (
            np.dtype("u1"),
            Range(ranges[name].low // divisor, ranges[name].high // divisor, 1),
        )
    safe: dict[str, str] = {}
    for name in dict.fromkeys((*POSITION, *(name for name in NORMAL if name in types), *types)):
        label = re.sub(r"\W", "_", name, flags=re.ASCII)  # a name must not break the header that it enters
        while label in safe.values() or (label != name and label in types):
            label += "_"
        safe[name] = label

    def typed() -> Iterator[Columns]:
        for block in kept or blocks():
            block = block | {name: block[name] // divisor for name in COLOUR if divisor > 1}
            yield {label: block[name].astype(types[name], copy=False) for name, label in safe.items()}

    return Content(
        typed, count, {safe[n]: types[n] for n in safe}, {safe[n]: ranges[n] for n in safe}, resolution, crs
    )


def _colour_divisor(channels: list[Range], types: dict[str, np.dtype[Any]]) -> int:
    """What turns wide colours into the bytes that they really are, or 0."""
    if len(channels) == 3 and not (types["red"].kind == "f" and max(span.high for span in channels) <= 1):
        for divisor in (1, 256, 257):
            if all(span.fits(0, 255 * divisor) and span.step % divisor == 0 for span in channels):
                return divisor
    return 0
