"""Albedo, shade, the sun, relighting and registration on the seven test scenes."""

from argparse import Namespace
from collections import defaultdict
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from itertools import combinations
from multiprocessing import get_context

import numpy as np
import torch
from scipy.spatial.transform import Rotation

from benchmarks.common import parser, print_table
from benchmarks.retinex import retinex
from export.scenes import camera, paper_set
from export.scenes.lighting import shade
from export.scenes.scanners import Shot
from o3d_denoise import Parts, Sun, decompose, register, relight
from o3d_denoise.arrays import Floats
from o3d_denoise.intrinsic.colour import to_linear, to_srgb
from o3d_denoise.parallel import core_count

Scores = dict[tuple[str, str], list[list[float]]]  # for a table and a row, the figures of each case

CLEAN, FAULTS, MISSING = "Clean", "With scan faults", "With regions missing"
HOLES, HOLE_RADIUS = 12, 9.0
ALIGNED_WITHIN = 0.25  # metres, RMS


def errors(found: Floats, truth: Floats) -> list[float]:
    """MSE times 100, MAE times 10 and PSNR, of the colours in sRGB."""
    misses = found[:, 3:].clip(0, 1) - truth[:, 3:]
    squared = float(np.mean(misses**2))
    return [100 * squared, 10 * float(abs(misses).mean()), -10 * np.log10(max(squared, 1e-10))]


def clouds(shot: Shot, index: int, sun: Sun, lens: camera.Camera | None = None) -> list[Floats]:
    """Lit, albedo and shade, each (N, 6) with colours in eight bits."""
    shading = shade(shot.lights[index], sun.sky_share)
    lit, albedo = shot.albedo * shading, shot.albedo
    if lens:
        lit, albedo = (
            lens.record(torch.tensor(lit).float()).numpy(),
            lens.develop(torch.tensor(albedo)).numpy(),
        )
        shading = lit / albedo
    return [
        np.c_[shot.points, np.rint(255 * to_srgb(colours.clip(0, 1))) / 255]
        for colours in (lit, albedo, shading)
    ]


def score_methods(scores: Scores, table: str, case: list[Floats], sun: Sun, models: list[str]) -> Parts:
    """Returns the first model's parts. Only it looks for the sun, which the paper's networks do not use."""
    lit, white = case[0], np.c_[case[0][:, :3], np.ones((len(case[0]), 3))]
    albedo, shading = (
        np.c_[lit[:, :3], to_srgb(part)] for part in retinex(lit[:, :3], to_linear(lit[:, 3:]))
    )
    found = {
        "Input as albedo": Parts(lit, white),
        "Input as shade": Parts(white, lit),
        "Retinex": Parts(albedo, shading),
    }
    found |= {
        f"`{m}`": decompose(lit, model=m, sun=sun if "ipcd" in m else None, progress=False)
        for m in models[::-1]
    }
    for label, parts in found.items():
        pairs = zip(errors(parts.albedo, case[1]), errors(parts.shade, case[2]), strict=True)
        scores[table, label].append([figure for pair in pairs for figure in pair])
    first = found[f"`{models[0]}`"]
    miss = np.degrees(np.arccos(np.clip(first.sun.direction @ sun.direction, -1, 1))) if first.sun else 180
    scores["Sun", table].append([float(miss)])
    return first


def misalignment(source: Floats, target: Floats, rng: np.random.Generator) -> float:
    """The scans have their own points, and share half the scene. One is turned 10° and shifted 4 m."""
    source, target = source[::4], target[1::4]
    source, target, heading = source[source[:, 0] > -27], target[target[:, 0] < 27], rng.uniform(0, 7)
    turn = Rotation.from_euler("zx", [rng.choice([-10, 10]), rng.normal()], degrees=True)
    moved = np.c_[
        turn.apply(source[:, :3]) + 4 * np.array([np.cos(heading), np.sin(heading), 0.1]), source[:, 3:]
    ]
    matrix = register(Parts(moved, None), Parts(target, None)).transformation
    return float(
        np.sqrt(np.square(moved[:, :3] @ matrix[:3, :3].T + matrix[:3, 3] - source[:, :3]).sum(1).mean())
    )


def score_scene(options: Namespace, number: int) -> Scores:
    """All three times clean. Faults and holes get one time each, in turn."""
    scores: Scores = defaultdict(list)
    world, suns, turn = paper_set.world_of(options.assets, number), paper_set.suns_of(number), number // 4
    shot, rng = paper_set.shoot(world, number, options.points), np.random.default_rng(number)
    cases = [clouds(shot, index, sun) for index, sun in enumerate(suns)]
    parts = [
        decompose(case[0], model=options.model[0], progress=False)
        if options.applications
        else score_methods(scores, CLEAN, case, sun, options.model)
        for case, sun in zip(cases, suns, strict=True)
    ]
    for a, b in combinations(range(3), 2):
        start, end = (a, b) if (a + b + turn) % 2 else (b, a)
        relit = relight(parts[start], suns[end].azimuth, suns[end].elevation)
        for label, rows in {"Input": cases[start][0], "Relit": relit}.items():
            scores["Relighting", label].append(errors(rows, cases[end][0]))
        pairs = {"Lit colours": (cases[a][0], cases[b][0]), "Our albedo": (parts[a].albedo, parts[b].albedo)}
        for label, pair in (pairs | {"True albedo": (cases[a][1], cases[b][1])}).items():
            scores["Registration", label].append(
                [misalignment(pair[0], pair[1], np.random.default_rng([number, a, b]))]
            )
    if options.applications:
        return dict(scores)
    unlit = decompose(cases[0][1], model=options.model[0], progress=False).albedo
    scores["True albedo as input", f"`{options.model[0]}`"].append(errors(unlit, cases[0][1]))

    kept = np.ones(len(shot.points), bool)
    for centre in rng.uniform(-paper_set.WINDOW.half, paper_set.WINDOW.half, (HOLES, 2)):
        kept &= np.hypot(*(shot.points[:, :2] - centre).T) > HOLE_RADIUS
    score_methods(scores, MISSING, [rows[kept] for rows in cases[turn % 3]], suns[turn % 3], options.model)
    torch.manual_seed(number)
    for index, scanner, share in ((turn % 3, "drone", 2), ((turn + 1) % 3, "lidar", 8)):
        shot = paper_set.shoot(world, number, options.points // share, scanner)
        case = clouds(shot, index, suns[index], camera.Camera.drawn(torch.tensor(shot.albedo)))
        score_methods(scores, FAULTS, case, suns[index], options.model)
    return dict(scores)


def rows(scores: Scores, table: str) -> Iterator[list[str]]:
    for (_, label), cases in (item for item in scores.items() if item[0][0] == table):
        if table in ("Sun", "Registration"):
            within = int((np.array(cases) < (5 if table == "Sun" else ALIGNED_WITHIN)).sum())
            yield [label, f"{within} of {len(cases)}", f"{np.median(cases):.3g}", f"{np.max(cases):.3g}"]
        else:
            yield [label, *(f"{figure:.2f}" for figure in np.mean(cases, axis=0))]


if __name__ == "__main__":
    command = parser(__doc__, model=False, assets="the folder that holds textures/ and props/")
    command.add_argument("--model", nargs="+", default=["daylight", "ipcd", "ipcd-base"])
    command.add_argument("--points", type=int, default=paper_set.POINTS)
    command.add_argument("--applications", action="store_true", help="only relighting and registration")
    every: Scores = defaultdict(list)
    with ProcessPoolExecutor(min(core_count(), 4), get_context("spawn")) as pool:
        for part in pool.map(partial(score_scene, command.parse_args()), paper_set.TEST_NUMBERS):
            for key, found in part.items():
                every[key] += found
    figures = ["MSE x 1e-2", "MAE x 1e-1", "PSNR"]
    for name in (CLEAN, FAULTS, MISSING):
        print_table(
            [name, *(f"{part} {figure}" for figure in figures for part in ("Albedo", "Shade"))],
            rows(every, name),
        )
    for name in ("True albedo as input", "Relighting"):
        print_table([name, *figures], rows(every, name))
    print_table(["Sun", "Within 5°", "Median error, °", "Worst"], rows(every, "Sun"))
    print_table(
        ["Registration on", f"Within {ALIGNED_WITHIN} m", "Median error, m", "Worst"],
        rows(every, "Registration"),
    )
