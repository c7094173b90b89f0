"""What `daylight` knows about a cloud at each of its resolutions, and who listens to whom."""

from typing import Any

import numpy as np

from o3d_denoise.arrays import Floats, Indices
from o3d_denoise.intrinsic.grid import nested, pooled
from o3d_denoise.intrinsic.plan import COLOUR, NORMAL, OPENNESS, POSITION, SUNLIGHT
from o3d_denoise.intrinsic.site import SLOTS, Site
from o3d_denoise.intrinsic.sun import Sun


class Pyramid:
    """Level 0 is the points, and each level above is a grid."""

    def __init__(self, site: Site, top: int) -> None:
        self.site, self.grids = site, nested(site.grid, top)

    def geometry(self, sun: Sun | None) -> Floats:
        """Each point's facts before `COLOUR`. With no sun, those about it are zero."""
        site = self.site
        facts = np.zeros((len(site.points), COLOUR.start), np.float32)
        facts[:, POSITION], facts[:, NORMAL.start : OPENNESS.stop] = (
            site.points,
            site.surface[site.grid.parents],
        )
        if sun:
            light = site.sunlight(sun.direction)
            facts[:, SUNLIGHT] = np.c_[light, light[:, :1].clip(0) * light[:, 1:]]
        return facts

    def levels_of(self, values: Floats) -> list[Floats]:
        levels = [values]
        for grid in self.grids:
            levels.append(pooled(levels[-1], grid.parents))
        return levels

    def table(self, level: int, source: int, rows: Any = slice(None)) -> Indices:
        """(SLOTS, Q): for the rows of one level, those of the same or the next that they listen to."""
        if source < level:
            return self.grids[level - 1].children[:, rows]
        if source == level == 1:
            return self.site.neighbours[:, rows]
        points = self.grids[level - 1].points if level else self.site.points
        return self.grids[source - 1].nearest(points[rows], SLOTS, skip=int(source == level))


def colour_facts(log_colours: Any) -> list[Any]:
    """The columns of `COLOUR`, for arrays and tensors alike. A cell's mean square tells its contrast."""
    logs = log_colours + 2
    return [logs, logs[:, 1:2] ** 2]


def sources(levels: tuple[int, ...]) -> list[tuple[int, int]]:
    """Each round's level, and that of the round before, which it listens to."""
    return list(zip(levels, levels[:1] + levels[:-1], strict=True))
