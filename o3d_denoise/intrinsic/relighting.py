"""The shade that another sun would give a cloud."""

import numpy as np

from o3d_denoise.arrays import Floats
from o3d_denoise.intrinsic.grid import pooled
from o3d_denoise.intrinsic.loading import CAPACITY
from o3d_denoise.intrinsic.pipeline import Patch, boxes_of
from o3d_denoise.intrinsic.site import Site
from o3d_denoise.intrinsic.sun import Sun

SURROUNDINGS_LIT = 0.55  # the shade of whatever hides the sky, which bounces light back


def shade_under(sun: Sun, points: Floats, albedo: Floats) -> Floats:
    """(N, 3), and 1 on open, level ground. Rows that cannot be used get 1 too."""
    shade = np.ones_like(albedo)
    for rows, owned in boxes_of(points, CAPACITY):
        if patch := Patch(points[rows], albedo[rows]):
            found = np.ones((len(rows), 3), np.float32)
            found[patch.rows] = _shade(sun, Site.of(patch.points), patch.colours.mean(0))[patch.places]
            shade[rows[owned]] = found[owned]
    return shade


def _shade(sun: Sun, site: Site, usual_albedo: Floats) -> Floats:
    facing, deep, _ = site.sunlight(sun.direction).T
    direct, parents = facing.clip(0) * deep, site.grid.parents
    sky, roughness = site.surface[:, 3:].T
    sky = (sky + sky[site.neighbours].sum(0)).clip(0) / (1 + len(site.neighbours))
    # In foliage the normals mean little, so a point takes the light of those around it.
    around = pooled(direct[:, None], parents)[:, 0][site.neighbours].mean(0)
    direct += (roughness.clip(0, 0.6) / 0.6)[parents] ** 2 * (around[parents] - direct)
    share, sky = sun.sky_share.astype(np.float32), sky[parents, None].clip(0, 1)
    return (1 - share) * direct[:, None] + share * sky + SURROUNDINGS_LIT * usual_albedo * (1 - sky)
