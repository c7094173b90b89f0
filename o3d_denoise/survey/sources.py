"""A first reading of each file, and which files are neighbouring tiles of one survey."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from o3d_denoise.arrays import Floats, Mask
from o3d_denoise.io import files
from o3d_denoise.io.scan import COLOUR, POSITION, Columns, Scan, stacked
from o3d_denoise.ops.contract import is_usable
from o3d_denoise.ranges import Range

MOST_OVERLAP = 0.25  # of the smaller file's footprint; files that share more are separate scans
WIDEST_GAP = 0.05  # between neighbours, as a share of the larger one's side
_FOOTPRINT_SAMPLE = 4096


@dataclass
class Source:
    path: Path
    targets: list[Path]
    names: list[str] = field(default_factory=list)  # the columns that the task reads
    count: int = 0
    first: int = 0  # the number of its first row within its group
    bounds: Floats | None = None  # (2, 3), if any point is usable
    footprint: Floats | None = None  # the same without strays
    colours: Range = field(default_factory=Range)
    cached: tuple[Scan, list[Columns]] | None = None

    def survey(self, scan: Scan, names: list[str], cache_up_to: int) -> None:
        """Reads the whole file, so damage anywhere in it shows before any work is done."""
        self.names, kept, lows, highs, samples = names, list[Columns](), [], [], []
        with files.naming(self.path):
            for block in scan.read(names):
                self.count += len(block["x"])
                kept = [*kept, block] if self.count <= cache_up_to else []
                for name in (name for name in COLOUR if name in block):
                    self.colours.include(block[name])
                columns = [block[axis] for axis in POSITION]
                columns = columns if (rows := usable(block)).all() else [values[rows] for values in columns]
                if len(columns[0]):
                    lows.append([values.min() for values in columns])
                    highs.append([values.max() for values in columns])
                    samples.append(np.stack([v[:: len(v) // _FOOTPRINT_SAMPLE + 1] for v in columns], 1))
            if not self.count:
                raise ValueError("is empty: it holds no points")
        self.cached = (scan, kept) if kept else None
        if lows:
            self.bounds = np.array([np.min(lows, 0), np.max(highs, 0)], np.float64)
            low, high = np.percentile(np.concatenate(samples, dtype=np.float64), [1, 99], axis=0)
            self.footprint = self.bounds.clip(low - (high - low) / 8, high + (high - low) / 8)

    def scan(self) -> Scan:
        return self.cached[0] if self.cached else files.open_scan(self.path)

    def blocks(self) -> Iterator[tuple[int, Columns]]:
        """Each with the number of its first row."""
        first, blocks = self.first, self.cached[1] if self.cached else self.scan().read(self.names)
        with files.naming(self.path):
            for block in blocks:
                yield first, block
                first += len(block["x"])
            if first - self.first != self.count:
                raise ValueError("changed while it was being read")


def usable(block: Columns) -> Mask:
    return is_usable(block[axis] for axis in POSITION)


def points_of(block: Columns) -> Floats:
    with np.errstate(invalid="ignore"):
        return stacked(block, POSITION)


def grouped(sources: Sequence[Source]) -> list[list[Source]]:
    """Files that lie side by side, seen from above, form a group. One that covers another stays alone."""
    placed = [source for source in sources if source.footprint is not None]
    low, high = (
        np.array([source.footprint for source in placed]).reshape(-1, 2, 3)[..., :2].transpose(1, 0, 2)
    )
    sides, neighbours = high - low, dict[int, list[int]]()
    areas, reach = sides.prod(1), WIDEST_GAP * sides.max(1, initial=0)
    for index in range(len(placed)):
        shared = np.minimum(high, high[index]) - np.maximum(low, low[index])
        is_near = (shared.min(1) >= -np.maximum(reach, reach[index])) & (np.arange(len(placed)) != index)
        if not (
            is_near
            & (shared.clip(0).prod(1) >= MOST_OVERLAP * np.minimum(areas, areas[index]))
            & (shared.min(1) >= 0)
        ).any():
            neighbours[index] = np.flatnonzero(is_near).tolist()
    groups, seen = [[source] for source in sources if source.footprint is None], set[int]()
    for index in range(len(placed)):
        members = [] if index in seen else [index]
        seen.add(index)
        for member in members:
            found = [
                other for other in neighbours.get(member, ()) if other in neighbours and other not in seen
            ]
            seen.update(found)
            members += found
        groups += [[placed[member] for member in sorted(members)]] * bool(members)
    for group in groups:
        for source, first in zip(
            group, np.cumsum([0, *(source.count for source in group)]).tolist(), strict=False
        ):
            source.first = first
    return groups
