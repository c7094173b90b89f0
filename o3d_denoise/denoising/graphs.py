"""The graphs that the `fast` network passes messages on."""

from collections.abc import Callable

from o3d_denoise.arrays import Resident
from o3d_denoise.denoising.plan import Plan


class Graphs:
    """The table for each round: the nearest neighbours at level 0, and above it their neighbours.

    Each level reaches √2 times as far as the one below, with no search. Unlike a subsample, such a
    walk depends only on nearby points, so not on the order of the cloud or on how it is tiled.
    """

    def __init__(self, plan: Plan, near: Resident, widen: Callable[[Resident, int, int], Resident]) -> None:
        self.near, self._plan, self._widen = near, plan, widen
        # Walks stay on the input's graph. On later ones they would amplify rounding errors.
        self._ladder = [near]
        for level in range(max(plan.levels) - 1):
            self._ladder.append(self._widened(self._ladder[level], level))

    def for_round(self, index: int) -> Resident:
        level = self._plan.levels[index]
        return self._widened(self._ladder[level - 1], index + 4) if level else self.near

    def _widened(self, table: Resident, variant: int) -> Resident:
        """Each variant pairs the two hops differently, so that no two rounds take the same walks."""
        slots = self._plan.neighbours
        return self._widen(table, (2 * variant - 1) % slots, (3 * variant - 1) % slots)
