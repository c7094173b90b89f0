"""Turns a cloud so that its up axis is Z."""

from typing import Any

import numpy as np

from o3d_denoise.arrays import Floats

_AXES = {
    sign + name: factor * axis
    for name, axis in zip("xyz", np.eye(3), strict=True)
    for sign, factor in (("", 1), ("+", 1), ("-", -1))
}


def turn_for(up: Any) -> Floats:
    """(3, 3): the shortest rotation that takes `up` to +Z. With Y up, north is -Z."""
    try:
        axis = _AXES[up.lower()] if isinstance(up, str) else np.array(up, np.float64).reshape(3)
    except (KeyError, TypeError, ValueError):
        axis = np.zeros(3)
    if not 0 < np.linalg.norm(axis) < np.inf:
        raise ValueError(f"up must be x, y, z, -x, -y, -z or a direction of three numbers, got {up!r}")
    x, y, z = axis / np.linalg.norm(axis)
    if z < -1 + 1e-12:
        return np.diag([1.0, -1, -1])
    cross = np.array([[0, 0, -x], [0, 0, -y], [x, y, 0]])
    return np.eye(3) + cross + cross @ cross / (1 + z)


def upright(points: Floats, turn: Floats) -> Floats:
    """In float64. A row with any coordinate that is not finite becomes NaN."""
    with np.errstate(all="ignore"):
        return np.einsum("ij,nj->ni", turn, points, dtype=np.float64)
