"""Normals from fitted planes."""

import numpy as np

from o3d_denoise.arrays import Floats, Indices
from o3d_denoise.ops.contract import NARROWEST_PLANE
from o3d_denoise.parallel import map_chunks


def fit_normals(points: Floats, table: Indices) -> Floats:
    """(Q, 4) for the neighbourhoods (K, Q): a unit normal, and 1 if the points are more than a line."""
    normals, shares = fit_planes(points, table)
    return np.c_[normals, shares[:, 1] > NARROWEST_PLANE * shares[:, 2]]


def fit_planes(points: Floats, table: Indices) -> tuple[Floats, Floats]:
    """Each neighbourhood's normal (Q, 3), and the shares of its variance along its axes, least first."""
    normals, shares = np.empty((2, table.shape[1], 3), np.float32)

    def fit(rows: slice) -> None:
        around = points.take(table[:, rows].T, axis=0)
        around -= np.einsum("qkd->qd", around)[:, None] / len(table)
        variances, axes = np.linalg.eigh(around.transpose(0, 2, 1) @ around)
        normals[rows], shares[rows] = axes[..., 0], variances / variances.sum(1, keepdims=True).clip(1e-300)

    map_chunks(fit, len(normals), 2048)
    return normals, shares
