"""The PU-Net test shapes under the five kinds of noise that the papers score."""

import zlib
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from benchmarks.common import load
from o3d_denoise import metrics
from o3d_denoise.arrays import Floats
from o3d_denoise.io.meshes import read_triangles

NOISES = ("gaussian", "discrete", "laplace", "anisotropic", "uniform")
COUNTS, LEVELS = (10_000, 50_000), (0.01, 0.02, 0.025)
COVARIANCE = [[1, -0.5, -0.25], [-0.5, 1, -0.25], [-0.25, -0.25, 1]]


@dataclass
class Case:
    noisy: Floats
    clean: Floats
    triangles: Floats


def unit_noise(kind: str, count: int, rng: np.random.Generator) -> Floats:
    if kind == "laplace":
        return rng.laplace(size=(count, 3))
    if kind == "anisotropic":
        return rng.multivariate_normal(np.zeros(3), COVARIANCE, count)
    if kind == "discrete":
        return np.r_[np.eye(3), -np.eye(3), np.zeros((4, 3))][rng.integers(10, size=count)]
    directions = rng.normal(size=(count, 3))
    return directions / np.linalg.norm(directions, axis=1, keepdims=True) * np.cbrt(rng.random((count, 1)))


def cases(folder: Path, kind: str, count: int, level: float) -> list[Case]:
    """The Gaussian clouds are the published ones. The others are drawn here, from fixed seeds."""
    found = []
    for mesh in sorted((folder / "PUNet" / "meshes" / "test").iterdir()):
        clean = load(folder / "PUNet" / "pointclouds" / "test" / f"{count}_poisson", mesh.stem)
        if kind == "gaussian":
            noisy = load(folder / "examples" / f"PUNet_{count}_poisson_{level}", mesh.stem)
        else:
            rng = np.random.default_rng(zlib.crc32(f"{mesh.stem} {kind} {count} {level}".encode()))
            noisy = clean + level * metrics.unit_sphere(clean)[1] * unit_noise(kind, len(clean), rng)
        found.append(Case(noisy, clean, read_triangles(mesh)))
    return found
