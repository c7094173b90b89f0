"""What must survive denoising: edges, close plates, wires, poles and foliage, beside Open3D's MLS."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import trimesh
from scipy.spatial import KDTree

import o3d_denoise
from benchmarks import baselines
from benchmarks.baselines import Filter
from benchmarks.common import finite_points, parser, print_table, rms
from o3d_denoise.arrays import Floats

OUTDOORS = ("ign_village_shadows.las", "autzen_trim.las", "kitti_000000.bin", "pcl_street_mincut.pcd")
NEIGHBOURS = 24


def tuned_mls(noisy: Floats, sigma: float, error: Filter) -> Filter:
    first = {"radius": 8 * sigma, "max_nn": 40}
    mls = partial(baselines.open3d_filter, "smooth_mls")
    return baselines.tuned(mls, first, lambda clean_up: rms(error(clean_up(noisy))))


def box_edges(ours: Filter, sigma: float = 0.015) -> list[str]:
    clean = np.asarray(trimesh.sample.sample_surface(trimesh.creation.box((2, 2, 2)), 30_000, seed=0)[0])
    noisy = clean + np.random.default_rng(0).normal(0, sigma, clean.shape)
    on_edge = np.sort(abs(clean), axis=1)[:, 1] > 1 - 3 * sigma

    def error(points: Floats) -> Floats:
        beyond = abs(points[on_edge]) - 1
        return (np.linalg.norm(beyond.clip(0), axis=1) - beyond.max(1).clip(max=0)) / sigma

    filters = np.asarray, tuned_mls(noisy, sigma, error), ours
    return [
        "A box: RMS error at the edges, over the noise",
        *(f"{rms(error(f(noisy))):.2f}" for f in filters),
    ]


def plates(ours: Filter, sigma: float) -> list[str]:
    """Two planes of random points, a unit apart within each, with four times the noise between them."""
    rng = np.random.default_rng(0)
    clean = np.c_[rng.uniform(0, 70, (9800, 2)), rng.choice([-2 * sigma, 2 * sigma], 9800)]
    noisy = clean + rng.normal(0, sigma, clean.shape)

    def error(points: Floats) -> Floats:
        return abs(abs(points[:, 2]) / sigma - 2)

    filters = np.asarray, tuned_mls(noisy, sigma, error), ours
    label = f"Two plates, noise of {sigma} spacings: points within half the noise of one"
    return [label, *(f"{(error(f(noisy)) < 0.5).mean():.0%}" for f in filters)]


def outdoors(ours: Filter, scans: Path) -> Iterator[list[str]]:
    """Parts are told by the shape of each raw neighbourhood, whose extents are then measured again."""
    kept: dict[str, list[Floats]] = {
        "Foliage: thickness": [],
        "Poles: width": [],
        "Wires and rings: length": [],
    }
    for name in OUTDOORS:
        raw = np.unique(finite_points(scans / name), axis=0)
        near = KDTree(raw).query(raw[:: len(raw) // 20_000 + 1], NEIGHBOURS)[1]
        patches = np.stack([clean_up(raw)[near] for clean_up in (np.asarray, baselines.mls_60, ours)])
        patches -= patches.mean(2, keepdims=True)
        variances, axes = np.linalg.eigh(patches.swapaxes(2, 3) @ patches)
        thin, middle, long = np.moveaxis(np.sqrt(variances.clip(1e-20)), 2, 0)
        is_line, is_upright = middle[0] < 0.45 * long[0], abs(axes[0, :, 2, 2]) > 0.95
        parts = thin[0] > 0.5 * long[0], is_line & is_upright, (middle[0] < 0.2 * long[0]) & ~is_upright
        for found, rows, extents in zip(kept.values(), parts, (thin, middle, long), strict=True):
            found.append(extents[:, rows] / extents[0, rows])
    for label, found in kept.items():
        yield [f"{label} kept", *(f"{share:.0%}" for share in np.median(np.concatenate(found, 1), axis=1))]


if __name__ == "__main__":
    options = parser(__doc__, scans="the folder of real scans").parse_args()
    denoise = partial(o3d_denoise.denoise, model=options.model)
    made = [box_edges(denoise), *(plates(denoise, sigma) for sigma in (0.3, 0.6, 1.2))]
    print_table(["", "Raw", "MLS", f"`{options.model}`"], [*made, *outdoors(denoise, options.scans)])
