"""Nested grids over a cloud. Each has cells twice as wide as the one below."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from o3d_denoise.arrays import Floats, Indices
from o3d_denoise.ops.neighbours import NeighbourIndex

_BITS = 21
FARTHEST = 2 ** (_BITS - 1) - 2  # cells from the origin; whatever lies beyond shares the outermost ones


@dataclass
class Grid:
    size: float
    indices: Indices  # (M, 3): each occupied cell's place
    parents: Indices  # the cell of each point, or of each cell of the grid below
    points: Floats  # (M, 3): the mean of those

    @classmethod
    def over(cls, points: Floats, size: float) -> "Grid":
        indices = np.floor(points / size).clip(-FARTHEST, FARTHEST).astype(np.int64) + 2 ** (_BITS - 1)
        return cls._grouped(points, indices, size)

    def coarser(self) -> "Grid":
        return self._grouped(self.points, self.indices >> 1, 2 * self.size)

    @classmethod
    def _grouped(cls, points: Floats, indices: Indices, size: float) -> "Grid":
        keys, parents = np.unique(indices @ (1 << _BITS * np.arange(3)), return_inverse=True)
        places = keys[:, None] >> _BITS * np.arange(3) & (1 << _BITS) - 1
        return cls(size, places, parents.astype(np.int32), pooled(points, parents))

    def __len__(self) -> int:
        return len(self.points)

    @cached_property
    def children(self) -> Indices:
        """(8, M): the cells of the grid below, repeated in turn where there are fewer than eight."""
        counts, order = np.bincount(self.parents), np.argsort(self.parents, kind="stable").astype(np.int32)
        return order[np.cumsum(counts) - counts + np.arange(8)[:, None] % counts]

    @cached_property
    def _index(self) -> NeighbourIndex:
        return NeighbourIndex(self.points)

    def nearest(self, queries: Floats, count: int, skip: int = 0) -> Indices:
        """(count, Q). In a grid with too few cells, they repeat."""
        skip = min(skip, len(self) - 1)
        found = self._index.nearest(queries, min(count, len(self) - skip), skip)[0]
        return found[np.arange(count) % len(found)] if len(found) < count else found


def pooled(values: Floats, parents: Indices) -> Floats:
    """The mean of the rows (N, C) that share each parent."""
    counts = np.bincount(parents)
    return np.stack([np.bincount(parents, column) / counts for column in values.T], 1).astype(values.dtype)


def nested(first: Grid, count: int) -> list[Grid]:
    grids = [first]
    while len(grids) < count:
        grids.append(grids[-1].coarser())
    return grids


def middle_of(points: Floats, most: int) -> Indices:
    """The rows of a round window, seen from above, about the point that is nearest the middle."""
    if len(points) <= most:
        return np.arange(len(points))
    distances = np.square(points[:, :2] - np.median(points[:, :2], axis=0)).sum(1)
    distances = np.square(points[:, :2] - points[distances.argmin(), :2]).sum(1)
    return np.sort(np.argpartition(distances, most)[:most])
