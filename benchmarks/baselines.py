"""Classical filters: Open3D's at their best settings, and plain forms of jet fitting and WLOP."""

from collections.abc import Callable
from functools import partial

import numpy as np
from scipy import sparse
from scipy.spatial import KDTree

from benchmarks.common import tensor_cloud
from o3d_denoise.arrays import Floats
from o3d_denoise.parallel import map_chunks

Filter = Callable[[Floats], Floats]
Settings = dict[str, float]


def jet(points: Floats, neighbours: int) -> Floats:
    """Projects each point on the quadratic height field that fits its neighbours (Cazals and Pouget)."""
    tree, result = KDTree(points), np.empty_like(points)

    def project(rows: slice) -> None:
        offsets = points[tree.query(points[rows], neighbours)[1]] - points[rows, None]
        centred = offsets - offsets.mean(1, keepdims=True)
        axes = np.linalg.eigh(centred.swapaxes(1, 2) @ centred)[1]
        height, u, v = np.moveaxis(offsets @ axes, 2, 0)
        terms = np.stack([np.ones_like(u), u, v, u * u, u * v, v * v], 1)
        fit = np.linalg.solve(terms @ terms.swapaxes(1, 2) + 1e-14 * np.eye(6), terms @ height[..., None])
        result[rows] = points[rows] + fit[:, 0] * axes[..., 0]

    map_chunks(project, len(points), 512)
    return result


def wlop(points: Floats, radius: float, iterations: int = 8, repulsion: float = 0.35) -> Floats:
    """Draws each point to the local median of the input, and pushes it from the others (Huang et al.)."""
    source = KDTree(points)

    def kernel(a: KDTree, b: KDTree) -> tuple[sparse.coo_array, sparse.coo_array]:
        """The weights of all pairs, and those weights over the distance."""
        pairs = a.sparse_distance_matrix(b, 0.75 * radius, output_type="ndarray")
        pairs = pairs[pairs["v"] > 0]
        weights, where = np.exp(-((4 * pairs["v"] / radius) ** 2)), (pairs["i"], pairs["j"])
        by_distance = weights / np.maximum(pairs["v"], radius / 4)  # else each point clings to its source
        return sparse.coo_array((weights, where), (a.n, b.n)), sparse.coo_array(
            (by_distance, where), (a.n, b.n)
        )

    def mean_offset(weights: sparse.coo_array, scale: Floats, others: Floats, own: Floats) -> Floats:
        total = (weights @ scale)[:, None]
        return (weights @ (scale[:, None] * others) - total * own) / (total + 1e-30)

    weights = kernel(source, source)[0]
    sparseness = 1 / (1 + weights.sum(1))
    moved = points + mean_offset(weights, np.ones(len(points)), points, points)
    for _ in range(iterations):
        tree = KDTree(moved)
        weights, apart = kernel(tree, tree)
        pull = mean_offset(kernel(tree, source)[1], sparseness, points, moved)
        moved = moved + pull - repulsion * mean_offset(apart, 1 + weights.sum(1), moved, moved)
    return moved


def open3d_filter(name: str, points: Floats, **settings: float) -> Floats:
    cloud = tensor_cloud(points)
    if name == "smooth_bilateral":
        cloud.estimate_normals(max_nn=settings["max_nn"])
    return np.asarray(getattr(cloud, name)(**settings).point.positions.numpy(), np.float64)


def first_guesses(count: int, noise: float) -> dict[str, tuple[Callable[..., Floats], Settings]]:
    """Each filter with the settings that its search starts from, for a shape of radius 1."""
    near = {"radius": 0.04 + 4 * noise, "max_nn": int(noise * 25 * count**0.5)}
    sigmas = {"sigma_s": 0.03 + 2 * noise, "sigma_r": 4 * noise}
    return {
        "mls": (partial(open3d_filter, "smooth_mls"), near),
        "bilateral": (partial(open3d_filter, "smooth_bilateral"), near | sigmas),
        "jet": (jet, {"neighbours": int(noise * 40 * count**0.5)}),
        "wlop": (wlop, {"radius": 10 / count**0.5 + 4 * noise}),
    }


def tuned(method: Callable[..., Floats], first: Settings, score: Callable[[Filter], float]) -> Filter:
    """Scales one setting at a time by √2 for as long as the score falls."""
    scores: dict[tuple[int, ...], float] = {}

    def with_steps(steps: tuple[int, ...]) -> Filter:
        scaled = zip(first.items(), steps, strict=True)
        return partial(method, **{key: type(value)(value * 2 ** (n / 2)) for (key, value), n in scaled})

    def measure(steps: tuple[int, ...]) -> float:
        if steps not in scores:
            scores[steps] = score(with_steps(steps))
        return scores[steps]

    best, improved = (0,) * len(first), True
    while improved:
        improved = False
        for axis, step in ((axis, step) for axis in range(len(first)) for step in (1, -1)):
            while measure(trial := (*best[:axis], best[axis] + step, *best[axis + 1 :])) < 0.995 * measure(
                best
            ):
                best, improved = trial, True
    return with_steps(best)
