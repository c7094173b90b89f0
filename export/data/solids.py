"""Random solids as signed distances: shells, plates, bars and rings, blended and then drilled."""

from collections.abc import Callable

import numpy as np
from scipy.spatial.transform import Rotation

from o3d_denoise.arrays import Floats

Field = Callable[[Floats], Floats]  # from points (..., 3) to their distances (...), negative inside
EXTENT = 1.05  # every solid lies within this of the origin, along each axis


def generate(rng: np.random.Generator) -> Field:
    wall, fillet = rng.uniform(0.022, 0.07), max(1e-4, rng.uniform(-0.1, 0.15))
    is_square, is_frame = rng.random() < 0.6, rng.random() < 0.3
    forms = rng.choice(
        ["body", "shell", "plate", "bar", "ring"],
        rng.integers(6, 13) if is_frame else rng.integers(2, 6),
        p=[0.03, 0, 0.12, 0.7, 0.15] if is_frame else [0.2, 0.3, 0.25, 0.15, 0.1],
    )
    parts = [_placed(_form(form, wall, rng), is_square, rng) for form in forms]
    holes = [_placed(_drill(rng), is_square, rng) for _ in range(0 if is_frame else rng.integers(6))]

    def distance(points: Floats) -> Floats:
        found = parts[0](points)
        for part in parts[1:]:
            other = part(points)
            found = np.minimum(found, other) - np.maximum(fillet - abs(found - other), 0) ** 2 / (4 * fillet)
        for hole in holes:
            found = np.maximum(found, -hole(points))
        x, y, z = abs(np.moveaxis(points, -1, 0))
        return np.maximum(found, np.maximum(np.maximum(x, y), z) - 1)

    return distance


def _form(name: str, wall: float, rng: np.random.Generator) -> Callable[..., Floats]:
    a, b, c = rng.uniform(0.25, 0.75, 3).tolist()
    is_round, is_ball = rng.random() < 0.55, rng.random() < 0.25
    thin = wall * rng.uniform(1, 1.5)
    if name == "bar":
        a, b, c = thin, thin * rng.uniform(1, 2), c + 0.25
    if name == "plate":
        c = wall

    def distance(x: Floats, y: Floats, z: Floats) -> Floats:
        outline = (
            np.sqrt(x * x + y * y) - a if is_round or name == "ring" else np.maximum(abs(x) - a, abs(y) - b)
        )
        if name == "ring":
            return np.sqrt(outline * outline + z * z) - 1.3 * thin
        if is_ball and name in ("body", "shell"):
            outline = np.sqrt(x * x + y * y + z * z) - a
        return np.maximum(abs(outline) - wall if name == "shell" else outline, abs(z) - c)

    return distance


def _drill(rng: np.random.Generator) -> Callable[..., Floats]:
    radius = rng.uniform(0.05, 0.2)
    return lambda x, y, z: np.sqrt(x * x + y * y) - radius


def _placed(form: Callable[..., Floats], is_square: bool, rng: np.random.Generator) -> Field:
    turn = np.eye(3)[rng.permutation(3)] if is_square else Rotation.random(None, rng).as_matrix()
    centre = rng.uniform(-0.45, 0.45, 3) * (rng.random(3) < 0.7)

    def distance(points: Floats) -> Floats:
        axes = turn.astype(points.dtype) @ points.reshape(-1, 3).T - centre.astype(points.dtype)[:, None]
        return form(*axes).reshape(points.shape[:-1])

    return distance
