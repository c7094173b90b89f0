"""The projection-based luminance distribution of a whole cloud."""

import numpy as np

from o3d_denoise.arrays import Floats
from o3d_denoise.intrinsic.colour import LUMINANCE, to_srgb
from o3d_denoise.intrinsic.plan import PLD_AZIMUTHS, PLD_ELEVATIONS
from o3d_denoise.metrics import unit_sphere
from o3d_denoise.ops.contract import Ops
from o3d_denoise.ops.projection import IN_VIEW, SIDE

MOST_POINTS = 1_200_000
POINTS_A_PIXEL = 8


def pld(ops: Ops, points: Floats, colours: Floats) -> Floats:
    """(PLD_ELEVATIONS, PLD_AZIMUTHS) from 0 to 1, for finite points with Z up and linear colours.

    The scene, less its strays, fills the view. A small cloud gets fewer pixels, or it would be see-through.
    """
    step = -(-len(points) // MOST_POINTS)
    points, colours = points[::step], colours[::step]
    sample = points[:: len(points) // 20_000 + 1]
    distances = np.linalg.norm(sample - np.median(sample, axis=0), axis=1)
    centre, radius = unit_sphere(sample[distances <= 2 * np.percentile(distances, 98)])
    points = (points - centre) * (IN_VIEW / radius)
    shown = np.flatnonzero(np.einsum("nd,nd->n", points, points) <= IN_VIEW**2)
    luminance = np.rint(255 * to_srgb(np.einsum("nc,c->n", colours, LUMINANCE).take(shown))).astype(np.uint8)
    side = int(np.clip((len(shown) / POINTS_A_PIXEL) ** 0.5, 16, SIDE))
    with ops.job(4 * PLD_ELEVATIONS * PLD_AZIMUTHS * side * side + 16 * len(shown) + (1 << 20)):
        means = ops.luminance_map(
            ops.upload(points.take(shown, 0).astype(np.float32)), ops.upload(luminance), side
        )
        return ops.download(means).reshape(PLD_ELEVATIONS, PLD_AZIMUTHS) / 255
