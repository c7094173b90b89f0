"""Cuts a cloud into overlapping tiles, each of which can be denoised alone."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from o3d_denoise.arrays import Floats, Indices
from o3d_denoise.ops.neighbours import NeighbourIndex
from o3d_denoise.parallel import chunks

CORE_SHARE = 0.7
SMALLEST_CORE = 1 / 12  # a larger one is halved if its halo does not fit; of a smaller, the halo is cut
HALO_HOPS = 6
LANDMARK_STRIDE = 8
LANDMARK_NEIGHBOURS = 16


@dataclass
class Tile:
    core: slice  # the rows of the cloud that take their result from this tile
    members: Indices  # the rows of core and halo, ascending

    @property
    def core_among_members(self) -> slice:
        return slice(*np.searchsorted(self.members, [self.core.start, self.core.stop]))


def tiles(points: Floats, capacity: int, hops: int = HALO_HOPS) -> Iterator[Tile]:
    """Tiles of at most `capacity` rows, for distinct points (N, 3) in spatial order.

    Every point belongs to its nearest landmark, and the halo is counted in hops between landmarks.
    So it suits any density, and holds the outliers that are nobody's neighbour until they have moved.
    """
    landmarks = points[::LANDMARK_STRIDE]
    index, owner = NeighbourIndex(landmarks), np.empty(len(points), np.int32)
    cores = chunks(len(points), capacity if len(points) <= capacity else int(CORE_SHARE * capacity))
    for core in cores:
        owner[core] = index.nearest(points[core], 1)[0][0]
    beyond = hops + 2
    while cores:
        core = cores.pop(0)
        away = np.full(len(landmarks), beyond, np.uint8)
        away[owner[core]] = 1
        for hop in range(1, hops + 1):
            reached = index.nearest(landmarks[away == hop], min(LANDMARK_NEIGHBOURS, len(landmarks)))[0]
            away[reached] = np.minimum(away[reached], hop + 1)
        distance = away[owner]
        distance[core] = 0
        members = np.flatnonzero(distance < beyond)
        if len(members) > capacity and core.stop - core.start > SMALLEST_CORE * capacity:
            middle = (core.start + core.stop) // 2
            cores[:0] = slice(core.start, middle), slice(middle, core.stop)
            continue
        yield Tile(core, np.sort(members[np.argsort(distance[members], kind="stable")[:capacity]]))
