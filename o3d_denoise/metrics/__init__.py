"""The measures of the denoising papers.

Distances are squared, add the means of both directions, and are taken with the reference scaled into
the unit sphere. They are multiplied by 1e5, as published tables are.
"""

import numpy as np
from numpy.typing import ArrayLike
from scipy.spatial import cKDTree

from o3d_denoise.arrays import Floats
from o3d_denoise.metrics.triangles import Triangles
from o3d_denoise.ops.cpu import CpuOps
from o3d_denoise.parallel import map_chunks

__all__ = ["chamfer", "papers_p2m", "point_to_mesh", "uniformity"]

TIMES = 1e5
PAPERS_SMALLEST_AREA = 5e-3
UNIFORMITY_SEEDS = 50
UNIFORMITY_SHARES = (0.004, 0.006, 0.008, 0.010, 0.012)


def chamfer(result: ArrayLike, reference: ArrayLike) -> float:
    """The Chamfer distance between two clouds (N, 3)."""
    clouds = _in_frame(finite_rows(result), finite_rows(reference))
    trees = [cKDTree(cloud, balanced_tree=False) for cloud in clouds]
    # In their own tree's order, queries find most of what they need in the cache.
    both = (a.query(b.data[b.indices], workers=-1)[0] for a, b in (trees, trees[::-1]))
    return TIMES * sum(float(np.mean(distances**2)) for distances in both)


def point_to_mesh(result: ArrayLike, triangles: ArrayLike) -> float:
    """The exact distance between a cloud (N, 3) and a mesh, given as its triangles' corners (T, 3, 3)."""
    return _to_mesh(result, triangles, 0)


def papers_p2m(result: ArrayLike, triangles: ArrayLike) -> float:
    """P2M as it is published: a triangle with an area below 0.005 counts as its edges, which inflates it."""
    return _to_mesh(result, triangles, PAPERS_SMALLEST_AREA)


def uniformity(result: ArrayLike, reference: ArrayLike | None = None) -> float:
    """PU-GAN's measure of uneven sampling, summed over 50 seeds and averaged over five sizes of ball."""
    points = finite_rows(result)
    points, _ = _in_frame(
        points, points if reference is None else finite_rows(np.reshape(reference, (-1, 3)))
    )
    ops, tree = CpuOps(), cKDTree(points, balanced_tree=False)
    cover = ops.uncovered(points, np.ones(len(points)), np.zeros(len(points), bool))
    seeds = points[ops.farthest(cover, min(UNIFORMITY_SEEDS, len(points)))]
    sums = np.zeros(len(seeds))

    def measure(one: slice) -> None:
        widest = points[tree.query_ball_point(seeds[one][0], max(UNIFORMITY_SHARES) ** 0.5)]
        squares = np.square(widest - seeds[one]).sum(1)
        for share in UNIFORMITY_SHARES:
            if len(ball := widest[squares <= share]) > 1:
                expected, even = len(points) * share, np.sqrt(2 * np.pi * share / (len(ball) * np.sqrt(3)))
                gaps = cKDTree(ball, balanced_tree=False).query(ball, [2])[0]
                sums[one] += (len(ball) - expected) ** 2 / expected * np.square(gaps - even).sum() / even

    map_chunks(measure, len(seeds), 1)
    return float(sums.sum()) / len(UNIFORMITY_SHARES)


def finite_rows(values: ArrayLike, shape: tuple[int, ...] = (3,)) -> Floats:
    array = np.asarray(values, np.float64)
    if array.shape[1:] != shape:
        raise ValueError(f"expected an array of shape {('N', *shape)}, got {array.shape}".replace("'", ""))
    array = array[np.isfinite(array).all(tuple(range(1, array.ndim)))]
    if not len(array):
        raise ValueError("holds no finite point to measure")
    return array


def unit_sphere(points: Floats) -> tuple[Floats, float]:
    """The centre of the bounding box, and the distance from there to the farthest point."""
    points = points.reshape(-1, 3)
    centre = (points.min(0) + points.max(0)) / 2
    if not (radius := float(np.linalg.norm(points - centre, axis=1).max())):
        raise ValueError("the reference is a single point, which gives no scale")
    return centre, radius


def _in_frame(result: Floats, reference: Floats) -> tuple[Floats, Floats]:
    centre, radius = unit_sphere(reference)
    return (result - centre) / radius, (reference - centre) / radius


def _to_mesh(result: ArrayLike, triangles: ArrayLike, hollow_below: float) -> float:
    points, corners = _in_frame(finite_rows(result), finite_rows(triangles, (3, 3)))
    mesh = Triangles(corners, hollow_below)
    return TIMES * float(mesh.from_points(points).mean() + mesh.to_points(points).mean())
