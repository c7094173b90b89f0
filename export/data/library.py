"""Clean clouds of every sampling, made once from meshes and kept with the training run."""

from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor
from itertools import count
from multiprocessing import get_context
from pathlib import Path

import numpy as np
from tqdm import tqdm

from export.data import meshes, sampling
from o3d_denoise.arrays import Array

Library = dict[str, Array]

SIDE = 100
CLOUD_SIZE = SIDE * SIDE
FEWEST_POINTS = 2048
COARSE_SHARE = 0.2
POINTS_ON_A_SHAPE = {"even": 10_500, "dense": 48_000}
CLOUDS_PER_MESH = {
    "even": 3,
    "dense": 2,
    "scattered": 2,
    "gridded": 1,
    "vertices": 1,
    "camera": 2,
    "lidar": 2,
    "overlapped": 1,
}


def build(paths: Sequence[Path], generated: int, seed: int) -> Library:
    """For each sampling, clouds (C, CLOUD_SIZE, 6 or 9) padded with NaN.

    "even_radius" and "dense_radius" (C,) give the size of those clouds' shapes, in spacings.
    """
    sources = [*paths, *[None] * generated]
    seeds = np.random.SeedSequence(seed).spawn(len(sources))
    with ProcessPoolExecutor(mp_context=get_context("spawn")) as pool:
        jobs = pool.map(_sample, sources, seeds)
        parts = list(tqdm(jobs, "Sampling meshes", len(sources), leave=False, disable=None))
    return {key: np.concatenate([part[key] for part in parts]) for key in parts[0]}


def _sample(path: Path | None, seed: np.random.SeedSequence) -> Library:
    rng = np.random.default_rng(seed)
    original = meshes.in_unit_sphere(meshes.load(path) if path else meshes.generate(rng))
    part: Library = {
        f"{kind}_radius": np.zeros(CLOUDS_PER_MESH[kind], np.float32) for kind in POINTS_ON_A_SHAPE
    }
    for kind, wanted in CLOUDS_PER_MESH.items():
        part[kind] = np.full((wanted, CLOUD_SIZE, 9 if kind == "overlapped" else 6), np.nan, np.float32)
        for index, cloud in enumerate(part[kind]):
            shape = meshes.in_unit_sphere(original * np.exp(rng.normal(0, 0.25, 3))) if index else original
            if kind in POINTS_ON_A_SHAPE:
                total = int(POINTS_ON_A_SHAPE[kind] * np.exp(rng.normal(0, 0.2)))
                if index == 2 and rng.random() < COARSE_SHARE:
                    total = int(rng.integers(FEWEST_POINTS, 6000))
                samples = sampling.even(shape, total, CLOUD_SIZE, rng)
                part[f"{kind}_radius"][index] = 1 / sampling.spacing_of(shape, total)
            elif kind in ("camera", "lidar", "overlapped"):
                samples = _scan(shape, kind, rng)
            else:
                samples = _all_round(shape, kind, rng)
            cloud[: len(samples)] = samples
    return part


def _all_round(shape: meshes.Triangles, kind: str, rng: np.random.Generator) -> sampling.Samples:
    """A mesh with too few vertices is sampled at random instead."""
    total = int(np.exp(rng.uniform(np.log(2 * FEWEST_POINTS), np.log(80_000))))
    if kind == "gridded":
        samples = sampling.gridded(shape, total, CLOUD_SIZE, rng)
    elif kind == "vertices":
        samples = sampling.vertices(shape, CLOUD_SIZE, rng)
    if kind == "scattered" or len(samples) < FEWEST_POINTS:
        samples = sampling.scattered(shape, total, CLOUD_SIZE, rng)
    return samples


def _scan(shape: meshes.Triangles, kind: str, rng: np.random.Generator) -> sampling.Samples:
    """Zooms in until the view holds enough points."""
    pitch = sampling.spacing_of(shape, int(np.exp(rng.uniform(np.log(15_000), np.log(600_000)))))
    aspect = np.exp(3.3 * rng.random() ** 2) if kind == "lidar" else 1
    pitches = (pitch * 0.8**zoom for zoom in count())
    if kind == "overlapped":
        views = (sampling.overlapped(shape, finer, SIDE, rng) for finer in pitches)
    else:
        views = (sampling.scanned(shape, finer, aspect, SIDE, rng) for finer in pitches)
    return next(view for view in views if len(view) >= FEWEST_POINTS)
