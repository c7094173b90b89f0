"""Exact nearest neighbours on the CPU."""

import numpy as np
from scipy.spatial import cKDTree

from o3d_denoise.arrays import Floats, Indices
from o3d_denoise.parallel import map_chunks

QUERY_CHUNK = 2560
PROBE_STRIDE = 64


class NeighbourIndex:
    def __init__(self, points: Floats) -> None:
        self._tree = cKDTree(points, leafsize=24, balanced_tree=False)

    @property
    def spatial_order(self) -> Indices:
        """(N,): the points arranged so that every stretch of them is compact in space."""
        return np.asarray(self._tree.indices)

    def nearest(self, queries: Floats, count: int, skip: int = 0) -> tuple[Indices, Floats]:
        """Indices and distances, each (count, Q), nearest first, after the `skip` nearest."""
        table = np.empty((count, len(queries)), np.int32)
        distances = np.empty(table.shape, np.float32)

        def search(rows: slice) -> None:
            lengths, found = self._query(queries[rows], range(skip + 1, skip + count + 1))
            table[:, rows], distances[:, rows] = found.T, lengths.T

        map_chunks(search, len(queries), QUERY_CHUNK)
        return table, distances

    def _query(self, queries: Floats, ranks: range) -> tuple[Floats, Indices]:
        """A bound that suits most queries saves a quarter of the time. The others are searched again."""
        probes = np.sort(self._tree.query(queries[::PROBE_STRIDE], ranks[-1:])[0][:, 0])
        bound = probes[len(probes) * 15 // 16]
        lengths, found = self._tree.query(queries, ranks, distance_upper_bound=bound)
        missed = np.flatnonzero(np.isinf(lengths[:, -1]))
        lengths[missed], found[missed] = self._tree.query(queries[missed], ranks)
        return lengths, found
