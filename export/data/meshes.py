"""Triangle soups, (T, 3, 3): from files, and generated."""

from pathlib import Path

import numpy as np
import trimesh
from numpy.typing import NDArray
from scipy.spatial import ConvexHull

from export.data import solids
from o3d_denoise.io.meshes import read_triangles
from o3d_denoise.metrics import unit_sphere

Triangles = NDArray[np.float64]
CAST_SHARE = 0.5
CELLS = 90


def load(path: Path) -> Triangles:
    triangles = read_triangles(path)
    if not len(triangles) or not 0 < areas_and_normals(triangles)[0].sum() < np.inf:
        raise ValueError(f"{path}: has no faces with a finite area; training needs meshes")
    return triangles


def areas_and_normals(triangles: Triangles) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    cross = np.cross(triangles[:, 1] - triangles[:, 0], triangles[:, 2] - triangles[:, 0])
    length = np.linalg.norm(cross, axis=1)
    return length / 2, cross / np.maximum(length, 1e-300)[:, None]


def in_unit_sphere(triangles: Triangles) -> Triangles:
    centre, radius = unit_sphere(triangles)
    return (triangles - centre) / radius


def generate(rng: np.random.Generator) -> Triangles:
    """A casting, a machined part with thin walls, a polyhedron or a round solid."""
    if rng.random() < CAST_SHARE:
        return _surface_of(solids.generate(rng))
    draw = rng.random()
    if draw < 0.72:
        return _part(rng, turned=draw < 0.4)
    if draw < 0.84:
        corners = rng.normal(size=(rng.integers(5, 24), 3))
        corners /= np.linalg.norm(corners, axis=1, keepdims=True)
        return corners[ConvexHull(corners).simplices]
    if draw < 0.93:
        return np.asarray(trimesh.creation.icosphere(5).triangles)
    return np.asarray(trimesh.creation.torus(1, rng.uniform(0.04, 0.5), 160, 64).triangles)


def _part(rng: np.random.Generator, turned: bool) -> Triangles:
    """Plates, ribs and pockets on a grid of thin and wide cells, straight or bent round an axis."""
    walls = rng.integers(2, 5, 3)
    thickness = rng.uniform(0.03, 0.16)
    widths = [
        np.where(np.arange(2 * n - 1) % 2, rng.uniform(0.1, 0.7, 2 * n - 1), thickness)
        * rng.uniform(0.7, 1.4, 2 * n - 1)
        for n in walls
    ]
    solid = np.zeros([len(w) for w in widths], bool)
    for _ in range(rng.integers(3, 7)):
        box = [slice(rng.integers(n // 2), n - rng.integers(n // 2)) for n in solid.shape]
        across = rng.choice([0, 0, 2, 2, 1]) if turned else rng.integers(3)
        layer = 2 * rng.integers(walls[across])
        box[across] = slice(layer, layer + (1 if rng.random() < 0.85 else 3))
        if turned and across != 1:
            box[1] = slice(None)
        solid[tuple(box)] = True
    pierced = solid & (rng.random(solid.shape) > rng.uniform(0, 0.12))
    solid = pierced if pierced.any() else solid
    if turned:
        solid, widths[1] = solid.repeat(16, 1), (widths[1] / 16).repeat(16)
    x, y, z = np.moveaxis(_boundary(solid, widths), -1, 0)
    x = x + (rng.normal(0, 0.4) * z if rng.random() < 0.4 else 0)
    if turned:
        angle = y / widths[1].sum() * np.pi * rng.choice([2, 2, 1])
        radius = x - x.min() + rng.uniform(0.05, 0.5)
        x, y = radius * np.cos(angle), radius * np.sin(angle)
    return np.stack([x, y, z], -1)


def _surface_of(distance: solids.Field) -> Triangles:
    """The faces of a grid's filled cells, with their corners drawn onto the true surface."""
    step = 2 * solids.EXTENT / CELLS
    centres = (np.moveaxis(np.indices((CELLS,) * 3, np.float32), 0, -1) + 0.5) * step
    faces = _boundary(distance(centres - solids.EXTENT) < 0, [np.full(CELLS, step)] * 3)
    corners, places = np.unique(faces.reshape(-1, 3).view("V24"), return_inverse=True)
    points = corners.view(np.float64).reshape(-1, 3) - solids.EXTENT
    for _ in range(3):
        here = distance(points)[:, None]
        slope = (distance(points[:, None] + 1e-4 * np.eye(3)) - here) / 1e-4
        points -= here.clip(-step, step) * slope / np.maximum(np.square(slope).sum(1, keepdims=True), 0.5)
    return points[places.reshape(-1, 3)]


def _boundary(solid: NDArray[np.bool_], widths: list[NDArray[np.float64]]) -> Triangles:
    """The faces between filled and empty cells, facing out."""
    planes = [np.r_[0, np.cumsum(w)] for w in widths]
    faces = []
    for axis in range(3):
        _, u, v = np.roll(np.eye(3, dtype=int), -axis, 0)
        changes = np.diff(solid.astype(np.int8), axis=axis, prepend=0, append=0)
        quad = np.array([0 * u, u, u + v, 0 * u, u + v, v])
        for change in (1, -1):
            faces.append((np.argwhere(changes == change)[:, None] + quad[::-change]).reshape(-1, 3, 3))
    corners = np.concatenate(faces)
    return np.stack([planes[axis][corners[..., axis]] for axis in range(3)], -1)
