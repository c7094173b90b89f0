"""Classical filters: Open3D's at their best settings, and plain forms of jet fitting and WLOP."""

from collections.abc import Callable
from functools import partial

import numpy as np
from scipy.spatial import KDTree

from benchmarks.common import tensor_cloud
from o3d_denoise.arrays import Floats, Indices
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


def wlop(points: Floats, neighbours: int, iterations: int = 5, repulsion: float = 0.35) -> Floats:
    """Draws each point to the local median of the input, and pushes it from the others (Huang et al.)."""
    source = KDTree(points)
    distances, near = source.query(points, neighbours, workers=-1)
    radius = 1.5 * np.median(distances[:, -1])

    def kernel(distances: Floats) -> Floats:
        return np.exp(-((4 * distances / radius) ** 2))

    def mean_offset(others: Floats, own: Floats, distances: Floats, near: Indices, scale: Floats) -> Floats:
        # Without a floor under the distance, each point would cling to its own source.
        weights = kernel(distances) / np.maximum(distances, radius / 4) * scale[near] + 1e-30
        return np.einsum("nk,nkd->nd", weights, others[near]) / weights.sum(1, keepdims=True) - own

    sparseness, moved = 1 / kernel(distances).sum(1), points
    for _ in range(iterations):
        distances, near = source.query(moved, neighbours, workers=-1)
        pull = mean_offset(points, moved, distances, near, sparseness)
        distances, near = KDTree(moved).query(moved, range(2, neighbours + 1), workers=-1)
        moved = (
            moved
            + pull
            - repulsion * mean_offset(moved, moved, distances, near, 1 + kernel(distances).sum(1))
        )
    return moved


def open3d_filter(name: str, points: Floats, **settings: float) -> Floats:
    cloud = tensor_cloud(points)
    if name == "smooth_bilateral":
        cloud.estimate_normals(max_nn=settings["max_nn"])
    if "iterations" in settings:  # a search in every pass would make tuning ten times slower
        settings["use_fixed_neighborhoods"] = True
    return np.asarray(getattr(cloud, name)(**settings).point.positions.numpy(), np.float64)


def mls_60(points: Floats) -> Floats:
    """Open3D's MLS on the 60 nearest points, which needs no unit of length."""
    import open3d

    cloud = open3d.geometry.PointCloud(open3d.utility.Vector3dVector(points - points[0]))
    return np.asarray(cloud.smooth_mls(open3d.geometry.KDTreeSearchParamKNN(60)).points) + points[0]


def first_guesses(count: int, noise: float) -> dict[str, tuple[Callable[..., Floats], Settings]]:
    """Each filter with the settings that its search starts from, for a shape of radius 1."""
    near = {"radius": 0.04 + 4 * noise, "max_nn": int(noise * 25 * count**0.5)}
    sigmas = {"sigma_s": 0.03 + 2 * noise, "sigma_r": 4 * noise}
    return {
        "mls": (partial(open3d_filter, "smooth_mls"), near),
        "bilateral": (partial(open3d_filter, "smooth_bilateral"), near | sigmas),
        "jet": (jet, {"neighbours": int(noise * 40 * count**0.5)}),
        "wlop": (wlop, {"neighbours": int(16 + noise * 10 * count**0.5)}),
    }


def tuned(method: Callable[..., Floats], first: Settings, score: Callable[[Filter], float]) -> Filter:
    """Scales one setting at a time by √2 for as long as the score falls, up to eightfold."""
    scores: dict[tuple[int, ...], float] = {}

    def with_steps(steps: tuple[int, ...]) -> Filter:
        scaled = zip(first.items(), steps, strict=True)
        return partial(
            method,
            **{
                key: type(value)(max(value * 2 ** (n / 2), isinstance(value, int)))
                for (key, value), n in scaled
            },
        )

    def measure(steps: tuple[int, ...]) -> float:
        if max(map(abs, steps)) > 6:
            return np.inf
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
