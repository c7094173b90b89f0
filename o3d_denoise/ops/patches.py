"""The operators that cover a cloud with patches and put their results together."""

from dataclasses import dataclass
from typing import Protocol

from o3d_denoise.arrays import Resident

WELL_INSIDE = 0.2  # the least depth in a patch, as a share of its radius, that a point is content with
WIDEST_GAUGE = 8  # in local units; keeps the scale local where a patch spans a gap or follows a line
WIDEST_RADIUS = 2.5  # in gauges
NEAR_REACH = 2.5  # as a factor either way
FEWEST_MEMBERS = 48  # within the radius; with fewer, the network's graph would cross a gap
LONGEST_MOVE = 6  # in local units
OUT_OF_SIGHT = 100.0  # where a patch's missing and remote points stand, in the network's frame
FIRST_SEED_TOWARDS = (0.48, 0.6, 0.64)


@dataclass
class Cover:
    points: Resident
    unit: Resident
    after: Resident  # each point's result so far
    # (N,) uint64: the float32 bits of each point's greatest depth in any patch, above its slot there
    claims: Resident


@dataclass
class Patches:
    points: Resident  # (M, PATCH_POINTS, 3) float32 in the network's frame, nearest to the seed first
    members: Resident  # (M, PATCH_POINTS) int32, and -1 past the end of a small cloud
    claims: Resident  # (M, PATCH_POINTS) uint64
    scales: Resident  # (M,) float64: from the network's frame to the cloud's, or 0 for no moves


class PatchOps(Protocol):
    def uncovered(self, points: Resident, unit: Resident, strays: Resident) -> Cover:
        """All points but the strays wait for a patch."""

    def count_waiting(self, cover: Cover) -> int:
        """How many points are not yet `WELL_INSIDE` a patch."""

    def farthest(self, cover: Cover, count: int) -> Resident:
        """(count,) int32: farthest-point sampling of the waiting points.

        Distances count in local units, so dense and sparse parts get seeds by their number of points.
        """

    def cut_patches(self, cover: Cover, seeds: Resident, reach: float, scale: float) -> Patches:
        """Each seed's nearest points, and their claims.

        A patch is divided by `scale` if that brings its gauge near `reach`, or else to make them equal.
        """

    def stitch(self, cover: Cover, patches: Patches, results: Resident) -> None:
        """Each point takes its move from the patch that it lies deepest in."""
