"""Renders a cloud from all round, and keeps each view's mean luminance: the PLD of the IPCD paper."""

from functools import cache

import numpy as np

from o3d_denoise.arrays import Array, Floats
from o3d_denoise.intrinsic.plan import PLD_AZIMUTHS, PLD_ELEVATIONS
from o3d_denoise.intrinsic.sun import Sun
from o3d_denoise.parallel import chunks, map_chunks

DISTANCE, SIDE = 60.0, 256
IN_VIEW = 0.999 * DISTANCE / 2**0.5  # the radius of the ball that fills a view whose focal length is SIDE / 2
_CHUNK = 1 << 15


@cache
def cameras(side: int) -> Floats:
    """(views, 3, 4): from a point to its column and row, both times its depth, and that depth."""
    matrices = []
    for row, column in np.ndindex(PLD_ELEVATIONS, PLD_AZIMUTHS):
        back, right = Sun(10 * column, 10 * row + 5).direction, Sun(10 * column - 90, 0).direction
        depth = np.r_[-back, DISTANCE]
        matrices.append(
            [*(side / 2 * (np.r_[axis, 0] + depth) for axis in (right, np.cross(back, right))), depth]
        )
    return np.array(matrices, np.float32)


def luminance_map(points: Floats, luminance: Array, side: int) -> Floats:
    """A pixel keeps the float bits of its nearest point's nearness, with the luminance in the last byte."""
    means, homogeneous = (
        np.zeros(len(cameras(side)), np.float32),
        np.c_[points, np.ones(len(points), np.float32)],
    )
    parts = [
        (homogeneous[rows].T.copy(), luminance[rows].astype(np.int32)) for rows in chunks(len(points), _CHUNK)
    ]

    def render(views: slice) -> None:
        for view in range(views.start, views.stop):
            image = np.zeros(side * side, np.int32)
            for places, shades in parts:
                seen = cameras(side)[view] @ places
                nearness = np.reciprocal(seen[2], out=seen[2])
                seen[:2] *= nearness
                row = np.floor(seen[1], out=seen[1])
                row *= side
                row += np.floor(seen[0], out=seen[0])
                keys = nearness.view(np.int32)
                keys &= ~255
                keys |= shades
                np.maximum.at(image, row.astype(np.intp), keys)
            means[view] = (image & 255).sum() / max(1, np.count_nonzero(image))

    map_chunks(render, len(means), 6)
    return means
