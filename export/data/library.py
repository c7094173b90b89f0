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
CLOUDS_PER_MESH = {"even": 3, "scattered": 2, "gridded": 1, "vertices": 1, "camera": 4, "lidar": 1}


def build(paths: Sequence[Path], generated: int, seed: int) -> Library:
    """For each sampling, clouds (C, CLOUD_SIZE, 6) padded with NaN, and "even_radius" (C,) in spacings."""
    sources = [*paths, *[None] * generated]
    seeds = np.random.SeedSequence(seed).spawn(len(sources))
    with ProcessPoolExecutor(mp_context=get_context("spawn")) as pool:
        jobs = pool.map(_sample, sources, seeds)
        parts = list(tqdm(jobs, "Sampling meshes", len(sources), leave=False, disable=None))
    return {key: np.concatenate([part[key] for part in parts]) for key in parts[0]}


def _sample(path: Path | None, seed: np.random.SeedSequence) -> Library:
    rng = np.random.default_rng(seed)
    original = meshes.load(path) if path else meshes.generate(rng)
    part, radii = {}, []
    for kind, wanted in CLOUDS_PER_MESH.items():
        clouds = np.full((wanted, CLOUD_SIZE, 6), np.nan, np.float32)
        for index, cloud in enumerate(clouds):
            stretch = np.exp(rng.normal(0, 0.25, 3)) if index % 2 else 1
            shape = meshes.in_unit_sphere(original * stretch)
            if kind == "even":
                total = int((10_000, 11_000, 45_000)[index] * np.exp(rng.normal(0, 0.25)))
                if index == 1 and rng.random() < COARSE_SHARE:
                    total = int(rng.integers(FEWEST_POINTS, 6000))
                samples = sampling.even(shape, total, CLOUD_SIZE, rng)
                radii.append(1 / sampling.spacing_of(shape, total))
            elif kind in ("camera", "lidar"):
                samples = _scan(shape, kind == "lidar", rng)
            else:
                samples = _all_round(shape, kind, rng)
            cloud[: len(samples)] = samples
        part[kind] = clouds
    return {**part, "even_radius": np.array(radii, np.float32)}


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


def _scan(shape: meshes.Triangles, in_rows: bool, rng: np.random.Generator) -> sampling.Samples:
    """Zooms in until the view holds enough points."""
    pitch = sampling.spacing_of(shape, int(np.exp(rng.uniform(np.log(15_000), np.log(600_000)))))
    aspect = np.exp(rng.uniform(0, 2.3)) if in_rows else 1
    views = (sampling.scanned(shape, pitch * 0.8**zoom, aspect, SIDE, rng) for zoom in count())
    return next(view for view in views if len(view) >= FEWEST_POINTS)
