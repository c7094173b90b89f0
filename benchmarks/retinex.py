"""Colour Retinex on a cloud: a gentle step with no change of hue is shade, and any other is albedo."""

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import cg

from o3d_denoise.arrays import Floats
from o3d_denoise.intrinsic.colour import BLACK, LUMINANCE
from o3d_denoise.intrinsic.grid import pooled
from o3d_denoise.intrinsic.site import Site

LARGEST_STEP, LARGEST_HUE_STEP = 0.25, 0.08
ANCHOR = 0.01  # draws the shade towards 1, which fixes the level that steps leave open


def retinex(points: Floats, colours: Floats) -> tuple[Floats, Floats]:
    """Albedo and shade, from and in linear light."""
    site = Site.of(points)
    logs, table = pooled(np.log(colours + BLACK), site.grid.parents), site.neighbours
    own, edges = np.tile(np.arange(len(logs)), len(table)), np.arange(table.size)
    where = np.r_[edges, edges], np.r_[own, table.ravel()]
    difference = sparse.csr_array((np.repeat([1.0, -1.0], table.size), where))
    steps = difference @ logs
    brightness = steps @ LUMINANCE
    is_shade = (abs(brightness) < LARGEST_STEP) & (abs(steps - brightness[:, None]).max(1) < LARGEST_HUE_STEP)
    system = difference.T @ difference + ANCHOR * sparse.eye_array(len(logs))
    log_shade = cg(system, difference.T @ (brightness * is_shade), rtol=1e-3, maxiter=150)[0]
    shade = np.exp((log_shade - np.percentile(log_shade, 80)).clip(None, 0))[site.grid.parents, None].repeat(
        3, 1
    )
    return colours / shade, shade
