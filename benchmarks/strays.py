"""`remove_strays` with no settings, beside Open3D's statistical filter at its usual and its best ones."""

import time
from collections.abc import Callable, Iterator
from functools import partial
from itertools import product

import numpy as np
import open3d
from scipy.spatial import KDTree

from benchmarks import punet
from benchmarks.common import parser, print_table
from o3d_denoise import remove_strays
from o3d_denoise.arrays import Floats, Indices
from o3d_denoise.io import files

STRAY_SHARE = 0.02
Case = tuple[Floats, int]  # the cloud, and the row at which the strays begin


def with_strays(points: Floats, rng: np.random.Generator) -> Case:
    """Each is thrown from a point of the scan, and kept if it lands over four local spacings from it."""
    tree, starts = KDTree(points), points[rng.integers(len(points), size=int(STRAY_SHARE * len(points)))]
    spacing = tree.query(starts, [8])[0] * (np.pi / 8) ** 0.5
    strays = starts + rng.normal(size=starts.shape) * spacing * np.exp(rng.uniform(1.5, 3.5, spacing.shape))
    return np.r_[points, strays[tree.query(strays)[0] > 4 * spacing[:, 0]]], len(points)


def statistical(neighbours: int, ratio: float, cloud: open3d.geometry.PointCloud) -> Indices:
    return np.asarray(cloud.remove_statistical_outlier(neighbours, ratio)[1])


def score(keep: Callable[[open3d.geometry.PointCloud], Indices], cases: list[Case]) -> list[float]:
    """F1, the share of strays removed, the share of the scan removed, and the seconds."""
    found = []
    for points, first in cases:
        cloud = open3d.geometry.PointCloud(open3d.utility.Vector3dVector(points))
        start, kept, seconds = time.perf_counter(), keep(cloud), time.perf_counter()
        caught, lost = len(points) - first - (kept >= first).sum(), first - (kept < first).sum()
        found.append(
            [
                2 * caught / (caught + lost + len(points) - first),
                caught / (len(points) - first),
                lost / first,
                seconds - start,
            ]
        )
    return np.mean(found, axis=0).tolist()


def rows(groups: dict[str, list[Case]]) -> Iterator[list[str]]:
    for name, cases in groups.items():
        tuned = max(
            (score(partial(statistical, *s), cases) for s in product((6, 20), (0.5, 1, 2, 3, 5))),
            key=lambda s: s[0],
        )
        methods = {"`remove_strays`": score(lambda cloud: remove_strays(cloud)[1], cases)}
        methods |= {"Open3D, 20 and 2.0": score(partial(statistical, 20, 2.0), cases), "Open3D, tuned": tuned}
        for label, (f1, caught, lost, seconds) in methods.items():
            yield [name, label, f"{f1:.2f}", f"{caught:.0%}", f"{lost:.2%}", f"{seconds:.2f}"]


if __name__ == "__main__":
    options = parser(__doc__, model=False, punet="the benchmark's folder", kitti="a KITTI frame").parse_args()
    generator = np.random.default_rng(0)
    shapes = [
        with_strays(case.noisy, generator) for case in punet.cases(options.punet, "gaussian", 10_000, 0.01)
    ]
    frame = [with_strays(files.read(options.kitti).points, generator)]
    print_table(
        ["Cloud", "Method", "F1", "Strays removed", "Scan removed", "Seconds"],
        rows({"PU-Net, 10K, 1%": shapes, "KITTI": frame}),
    )
