"""A set of the IPCD paper's size and shape: 30 scenes, each at three times of day in Tokyo."""

import json
from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import asdict
from datetime import datetime, timedelta, timezone
from functools import partial
from multiprocessing import get_context
from pathlib import Path

import numpy as np
from tqdm import tqdm

from export.scenes import scanners
from export.scenes.assets import Assets
from export.scenes.lighting import shade
from export.scenes.scanners import Shot, Window
from export.scenes.world import World
from o3d_denoise.arrays import Floats
from o3d_denoise.intrinsic.colour import Encoding
from o3d_denoise.intrinsic.sun import Sun
from o3d_denoise.io import files
from o3d_denoise.io.atomic import replacing

NUMBERS, TEST_NUMBERS = range(1, 31), range(4, 29, 4)
PLACE, DAY = (35.41, 139.45), datetime(2026, 4, 20, tzinfo=timezone(timedelta(hours=9)))
WINDOW = Window(np.zeros(2), 55.0)
POINTS = 1_000_000
_SEED = 2025  # training scenes take 0 and 1


def name_of(number: int) -> str:
    return f"{'city' if number <= 26 else 'forest'}{number:02}"


def times_of(number: int) -> list[datetime]:
    """Table C of the supplement: runs of scenes, each ten minutes later than the one before."""
    runs = {
        1: (7, 11, 15),
        7: (7, 12, 16),
        13: (8, 13, 16),
        17: (7, 11, 15),
        23: (7, 12, 16),
        29: (8, 13, 17),
    }
    first = max(start for start in runs if start <= number)
    return [DAY + timedelta(hours=hour, minutes=10 * (number - first)) for hour in runs[first]]


def suns_of(number: int) -> list[Sun]:
    return [Sun.at(*PLACE, time) for time in times_of(number)]


def world_of(folder: Path, number: int) -> World:
    """The paper's city scenes range from high-rise blocks to houses, and so do ours."""
    kind = "forest" if number > 26 else ("suburb", "city", "suburb", "park", "city")[number % 5]
    return World(kind, Assets(folder, number in TEST_NUMBERS), np.random.default_rng([_SEED, number]))


def shoot(world: World, number: int, points: int, scanner: str | None = None) -> Shot:
    """With exactly that many points all round, or about as many from a scanner with its faults."""
    rng, suns = np.random.default_rng([_SEED, number, 1]), [sun.direction for sun in suns_of(number)]
    if scanner:
        taken = scanners.capture(scanner, world, WINDOW, 2 * WINDOW.half / points**0.5, rng)
        return scanners.shoot(world, scanners.with_gaps(taken, world, rng), suns, True, rng)
    area = len(scanners.all_round(world, WINDOW, 1.0, rng).points)
    taken = scanners.all_round(world, WINDOW, (area / (1.03 * points + 5 * points**0.5)) ** 0.5, rng)
    return scanners.shoot(world, taken[rng.permutation(len(taken.points))[:points]], suns, False, rng)


def write(folder: Path, output: Path, numbers: Sequence[int], points: int) -> None:
    Assets(folder, for_test=True)  # fails here, and not in a worker
    with ProcessPoolExecutor(mp_context=get_context("spawn")) as pool:
        jobs = pool.map(partial(_write_scene, folder, output, points), numbers)
        list(tqdm(jobs, "Rendering scenes", len(numbers), leave=False, disable=None))


def _write_scene(folder: Path, output: Path, points: int, number: int) -> None:
    shot = shoot(world_of(folder, number), number, points)
    for index, (time, sun, light) in enumerate(
        zip(times_of(number), suns_of(number), shot.lights, strict=True), 1
    ):
        place = output / ("test" if number in TEST_NUMBERS else "train") / f"{name_of(number)}-light{index}"
        place.mkdir(parents=True, exist_ok=True)
        shading = shade(light, sun.sky_share)
        for name, colours in {"lit": shot.albedo * shading, "albedo": shot.albedo, "shade": shading}.items():
            _write_cloud(place / f"{name}.ply", shot.points, colours)
        with replacing(place / "sun.json") as file:
            file.write(json.dumps({**asdict(sun), "time": time.isoformat()}).encode())


def _write_cloud(path: Path, points: Floats, colours: Floats) -> None:
    values = *points.T.astype(np.float32), *Encoding(np.dtype("u1"), 255, 1).encode(colours).T
    files.write_columns(path, dict(zip(("x", "y", "z", "red", "green", "blue"), values, strict=True)))
