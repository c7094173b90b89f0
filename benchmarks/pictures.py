"""Draws the middle of each scan before and after denoising."""

from pathlib import Path

import numpy as np
from scipy.spatial import KDTree

import o3d_denoise
from benchmarks.common import finite_points, parser
from o3d_denoise.picture import side_by_side

SHOWN_POINTS = 40_000

if __name__ == "__main__":
    command = parser(__doc__, output="the folder for the pictures")
    command.add_argument("scans", nargs="+", type=Path)
    options = command.parse_args()
    options.output.mkdir(parents=True, exist_ok=True)
    for path in options.scans:
        raw = np.unique(finite_points(path), axis=0)
        result = o3d_denoise.denoise(raw, model=options.model)
        shown = KDTree(raw).query(np.median(raw, axis=0), min(SHOWN_POINTS, len(raw)))[1]
        axes = np.linalg.eigh(np.cov(raw[shown].T))[1][:, ::-1]  # look along the thinnest direction
        axes[:, 2] *= np.copysign(1, axes[2, 2])
        axes[:, 0] *= np.linalg.det(axes)
        panels = {path.name: raw[shown] @ axes, "Denoised": result[shown] @ axes}
        side_by_side(panels).save(options.output / f"{path.name}.png")
