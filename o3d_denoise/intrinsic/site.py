"""The geometry that shade depends on: a cloud's cells, their normals, and how much sky each sees."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from o3d_denoise.arrays import Floats, Indices
from o3d_denoise.intrinsic import shadows
from o3d_denoise.intrinsic.grid import FARTHEST, Grid
from o3d_denoise.intrinsic.sun import sky_directions
from o3d_denoise.ops.neighbours import NeighbourIndex
from o3d_denoise.ops.normals import fit_planes
from o3d_denoise.parallel import map_chunks

CELL = 2.0  # in spacings
SLOTS = 8
SKY_DIRECTIONS = 24
_SPACING_RANK = 8


def spacing_of(points: Floats) -> float:
    """The side of the square that a typical point has to itself."""
    rank = min(_SPACING_RANK, len(points) - 1)
    distances = NeighbourIndex(points).nearest(points[:: len(points) // 20_000 + 1], 1, skip=rank)[1]
    return float(np.median(distances)) * (np.pi / (rank + 0.5)) ** 0.5


@dataclass
class Site:
    """Distinct points with Z up, in spacings. `beyond` (M, 3) holds further casters of shadows."""

    points: Floats
    beyond: Floats | None = None

    @classmethod
    def of(cls, points: Floats, beyond: Floats | None = None) -> "Site":
        return cls.placed(points, np.median(points, axis=0), spacing_of(points), beyond)

    @classmethod
    def placed(cls, points: Floats, centre: Floats, spacing: float, beyond: Floats | None = None) -> "Site":
        scaled = ((points - centre) / spacing).clip(-CELL * FARTHEST, CELL * FARTHEST)
        return cls(scaled, None if beyond is None else (beyond - centre) / spacing)

    @cached_property
    def grid(self) -> Grid:
        return Grid.over(self.points, CELL)

    @cached_property
    def neighbours(self) -> Indices:
        """(SLOTS, M), for the cells."""
        return self.grid.nearest(self.grid.points, SLOTS, skip=1)

    @cached_property
    def casters(self) -> Floats:
        """(3, M)"""
        every = self.grid.points if self.beyond is None else np.r_[self.grid.points, self.beyond]
        return np.ascontiguousarray(every.T, np.float32)

    @cached_property
    def surface(self) -> Floats:
        """(M, 5): each cell's normal on the side that sees more sky, that sky's share, and its roughness."""
        table = np.r_[np.arange(len(self.grid), dtype=np.int32)[None], self.neighbours]
        normals, shares = fit_planes(self.grid.points, table)
        cells, facing = self.casters[:, : len(normals)], np.ascontiguousarray(normals.T)
        directions, seen = sky_directions(SKY_DIRECTIONS), np.zeros((2, 2, len(normals)), np.float32)

        def look(part: slice) -> None:
            front, back = seen[int(part.start > 0)]
            for direction in directions[part]:
                canvas, cosine = (
                    shadows.depth_map(self.casters, direction),
                    np.einsum("d,dn->n", direction.astype("f4"), facing),
                )
                lift = np.copysign(np.float32(shadows.LIFT * canvas.pixel), cosine)
                light = canvas.sees(cells + facing * lift, shadows.BIAS, smooth=False) * cosine
                front += light.clip(0)
                back -= light.clip(None, 0)

        map_chunks(look, SKY_DIRECTIONS, SKY_DIRECTIONS // 2)
        front, back = seen.sum(0) * (2 / SKY_DIRECTIONS)
        # Where neither side sees the sky, up is the better guess.
        normals[front + 0.05 * normals[:, 2] < back] *= -1
        return np.c_[normals, np.maximum(front, back), np.sqrt(3 * abs(shares[:, 0]))]

    def sunlight(self, direction: Floats) -> Floats:
        """(N, 3): each point's cosine to the sun over that of level ground, and both visibilities."""
        normals = np.ascontiguousarray(self.surface[:, :3].T).take(self.grid.parents, 1)
        seen = shadows.sunlit(
            self.casters, np.ascontiguousarray(self.points.T, np.float32), normals, direction
        )
        facing = np.einsum("d,dn->n", (direction / max(direction[2], 0.1)).astype(np.float32), normals)
        return np.c_[facing.clip(-0.5, 2.5), seen.T]
