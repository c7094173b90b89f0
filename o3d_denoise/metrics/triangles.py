"""Exact distances between points and triangles, in both directions."""

from collections.abc import Iterator
from itertools import chain

import numpy as np
from scipy.spatial import cKDTree

from o3d_denoise.arrays import Array, Floats, Indices
from o3d_denoise.parallel import chunks, map_chunks

PAIRS_AT_ONCE = 1 << 14
QUERIES_AT_ONCE = 1 << 12


class Triangles:
    """Those with an area below `hollow_below` count as their edges alone."""

    def __init__(self, corners: Floats, hollow_below: float = 0) -> None:
        self.centres = (corners.min(1) + corners.max(1)) / 2
        self.radii = np.linalg.norm(corners - self.centres[:, None], axis=2).max(1)
        edges = np.roll(corners, -1, 1) - corners
        normals = np.cross(edges[:, 0], edges[:, 1])
        areas = np.linalg.norm(normals, axis=1) / 2
        # A sliver has no reliable plane, and is as near as its edges.
        self._is_solid = (areas >= hollow_below) & (areas > 1e-12 * self.radii**2)
        normals /= np.maximum(2 * areas, 1e-300)[:, None]
        lengths = np.maximum(np.square(edges).sum(2), 1e-300)
        parts = corners, edges, np.cross(normals[:, None], edges), normals[:, None], lengths[:, None]
        self._packed = np.concatenate(parts, 1)

    def squared_distances(self, points: Floats, chosen: Indices) -> Floats:
        """(N,): from each point to the triangle that is chosen for it."""
        result = np.empty(len(points))
        for rows in chunks(len(points), PAIRS_AT_ONCE):
            packed = self._packed[chosen[rows]].transpose(1, 2, 0).copy()
            corners, edges, inward, (normal, lengths) = np.split(packed, [3, 6, 9])
            offsets = np.ascontiguousarray(points[rows].T) - corners
            along = _dot(offsets, edges)
            misses = offsets - edges * (along.clip(0, lengths) / lengths)[:, None]
            is_above = (_dot(offsets, inward) >= 0).all(0) & self._is_solid[chosen[rows]]
            result[rows] = np.where(is_above, (offsets[0] * normal).sum(0) ** 2, _dot(misses, misses).min(0))
        return result

    def from_points(self, points: Floats) -> Floats:
        """(N,): each point's squared distance to the mesh.

        A first guess bounds it. Every triangle whose enclosing ball comes nearer than that is then tried.
        """
        best = self.squared_distances(points, cKDTree(self.centres).query(points, workers=-1)[1])
        sizes = np.log2(np.maximum(self.radii, np.median(self.radii) + 1e-300)).round()
        for size in np.unique(sizes):
            group = np.flatnonzero(sizes == size)
            self._improve(best, points, group)
        return best

    def to_points(self, points: Floats) -> Floats:
        """(T,): each triangle's squared distance to the nearest point."""
        tree = cKDTree(points)
        best = self.squared_distances(
            points[tree.query(self.centres, workers=-1)[1]], np.arange(len(self.radii))
        )

        def search(rows: slice) -> None:
            for own, found in _within(tree, self.centres, self.radii + np.sqrt(best), rows):
                np.minimum.at(best, own, self.squared_distances(points[found], own))

        map_chunks(search, len(best), max(QUERIES_AT_ONCE, len(best) // 16))
        return best

    def _improve(self, best: Floats, points: Floats, group: Indices) -> None:
        tree, bound = cKDTree(self.centres[group]), np.sqrt(best)
        reach = bound + self.radii[group].max()

        def search(rows: slice) -> None:
            for own, found in _within(tree, points, reach, rows):
                found = group[found]
                offsets = points[own] - self.centres[found]
                may_win = np.einsum("nd,nd->n", offsets, offsets) <= (bound[own] + self.radii[found]) ** 2
                own, found = own[may_win], found[may_win]
                np.minimum.at(best, own, self.squared_distances(points[own], found))

        map_chunks(search, len(points), QUERIES_AT_ONCE)


def _within(tree: cKDTree, queries: Floats, radii: Floats, rows: slice) -> Iterator[tuple[Indices, Indices]]:
    """The pairs of a query among `rows` and a point of the tree within its radius, in bounded batches."""
    counts = tree.query_ball_point(queries[rows], radii[rows], return_length=True)
    batch = np.cumsum(counts) // (32 * PAIRS_AT_ONCE)
    for part in np.split(np.arange(len(counts)), np.flatnonzero(np.diff(batch)) + 1):
        own = rows.start + part[counts[part] > 0]
        if len(own):
            found = tree.query_ball_point(queries[own], radii[own], return_sorted=False)
            yield own.repeat(counts[own - rows.start]), np.fromiter(chain.from_iterable(found), np.int64)


def _dot(a: Array, b: Array) -> Array:
    return np.einsum("edn,edn->en", a, b)
