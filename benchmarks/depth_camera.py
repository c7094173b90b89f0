"""Flatness and edges on real Kinect and stereo frames, beside Open3D's MLS with 60 neighbours."""

from collections.abc import Callable
from functools import partial
from itertools import combinations

import numpy as np
import open3d
from scipy.spatial import KDTree

import o3d_denoise
from benchmarks.baselines import mls_60
from benchmarks.common import finite_points, parser, print_table, rms
from o3d_denoise.arrays import Floats, Indices
from o3d_denoise.ops.normals import fit_normals

Plane = tuple[Floats, Indices]  # coefficients (4,) and members

CREASE_REACH = 0.006  # metres
HANDLE = [0.11, 0, 0.65], [0.15, 0.15, 0.85]  # a box round the mug's


def planes(points: Floats, rows: Indices, count: int, tolerance: float) -> list[Plane]:
    """The largest planes among the rows, by seeded RANSAC and a least-squares fit."""
    rng, found = np.random.default_rng(0), []
    for _ in range(count):
        sample = points[rng.choice(rows, 4000)]
        a, b, c = sample[rng.integers(len(sample), size=(3, 3000))]
        normals = np.cross(b - a, c - a)
        normals /= np.linalg.norm(normals, axis=1, keepdims=True) + 1e-30
        support = (abs(sample @ normals.T - (normals * a).sum(1)) < tolerance).sum(0) * normals.any(1)
        normal, centre = normals[support.argmax()], a[support.argmax()]
        for _ in range(3):
            members = rows[abs((points[rows] - centre) @ normal) < tolerance]
            centre, normal = points[members].mean(0), np.linalg.eigh(np.cov(points[members].T))[1][:, 0]
        found.append((np.r_[normal, -normal @ centre], members))
        rows = rows[abs((points[rows] - centre) @ normal) > 4 * tolerance]
    return found


def roughness(points: Floats) -> float:
    """The median RMS distance of 200 neighbouring points from their own plane."""
    patches = points[KDTree(points).query(points[:: len(points) // 3000], 200)[1]]
    patches -= patches.mean(1, keepdims=True)
    return float(np.median(np.sqrt(np.linalg.eigvalsh(patches.transpose(0, 2, 1) @ patches / 200)[:, 0])))


def creases(points: Floats, table: Plane) -> list[tuple[Floats, Indices]]:
    """Where the carton's two faces meet each other and the table: both planes (2, 4), and the points."""
    height = abs(points @ table[0][:3] + table[0][3])
    standing = np.flatnonzero(
        (height > 0.01) & (height < 0.19) & (abs(points[:, 0]) < 0.3) & (abs(points[:, 2]) < 1)
    )
    cloud = open3d.geometry.PointCloud(open3d.utility.Vector3dVector(points[standing]))
    objects = np.asarray(cloud.cluster_dbscan(0.01, 10))
    large = [standing[objects == label] for label in np.argsort(np.bincount(objects[objects >= 0]))[-3:]]
    carton = max(
        large, key=lambda rows: sum(len(face) for _, face in planes(points, rows, 2, 0.003)) / len(rows)
    )
    distance = KDTree(points[carton]).query(points, distance_upper_bound=0.04)[0]
    (foot,) = planes(points, table[1][distance[table[1]] < 0.04], 1, 0.003)
    found: list[tuple[Floats, Indices]] = []
    for (first, _), (second, _) in combinations([*planes(points, carton, 2, 0.003), foot], 2):
        pair = np.stack([first, second])
        close = (abs(points @ pair[:, :3].T + pair[:, 3]) < CREASE_REACH).all(1)
        found.append((pair, np.flatnonzero(close & (distance < 0.015))))
    return found


def corner_cut(points: Floats, raw: Floats, found: list[tuple[Floats, Indices]]) -> float:
    """How far the creases have shifted. Noise cancels in the mean, and rounding does not."""
    shifts = [
        (points - raw)[rows].mean(0) @ np.linalg.pinv(pair[:, :3]) @ pair[:, :3] for pair, rows in found
    ]
    return float(np.linalg.norm(shifts, axis=1).mean())


def blunt_share(points: Floats, found: list[tuple[Floats, Indices]]) -> float:
    """The share of the points along the creases whose normal is over 20° from both faces'."""
    tree, blunt = KDTree(points), []
    for pair, rows in found:
        normals = fit_normals(points, tree.query(points[rows], 9)[1].T)[:, :3]
        blunt.append(abs(normals @ pair[:, :3].T).max(1) < np.cos(np.radians(20)))
    return float(np.concatenate(blunt).mean())


def carton_measures(raw: Floats, floor: Plane) -> dict[str, Callable[[Floats], str]]:
    edges = creases(raw, floor)
    return {
        "The carton's corner cut, mm": lambda points: f"{1e3 * corner_cut(points, raw, edges):.2f}",
        "Crease points on neither face": lambda points: f"{blunt_share(points, edges):.0%}",
    }


def mug_measures(raw: Floats, table: Plane) -> dict[str, Callable[[Floats], str]]:
    rows = ((raw > HANDLE[0]) & (raw < HANDLE[1])).all(1) & (abs(raw @ table[0][:3] + table[0][3]) > 0.015)
    return {
        "The handle's shift, mm": lambda points: f"{1e3 * np.linalg.norm((points - raw)[rows].mean(0)):.2f}",
        "The handle's size": lambda points: f"{rms(points[rows].std(0)) / rms(raw[rows].std(0)):.1%}",
    }


if __name__ == "__main__":
    options = parser(__doc__, scans="the folder of real scans").parse_args()
    filters = np.asarray, mls_60, partial(o3d_denoise.denoise, model=options.model)
    for name, measures in (
        ("pcl_milk_kinect.pcd", carton_measures),
        ("pcl_table_mug_stereo.pcd", mug_measures),
    ):
        raw = finite_points(options.scans / name)
        (largest,), results = planes(raw, np.arange(len(raw)), 1, 0.01), [run(raw) for run in filters]
        rows = [
            ["Plane roughness, mm", *(f"{1e3 * roughness(points[largest[1]]):.2f}" for points in results)]
        ]
        rows += [[label, *map(measure, results)] for label, measure in measures(raw, largest).items()]
        print_table([name, "Raw", "MLS", f"`{options.model}`"], rows)
