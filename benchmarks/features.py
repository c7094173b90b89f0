"""Seconds for every feature, as a call and as a whole command. Keep the machine otherwise idle."""

import tempfile
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from pathlib import Path

import numpy as np

from benchmarks.common import machine, parser, peak_bytes, print_table, python, terrain
from o3d_denoise import Parts, decompose, denoise, edit, metrics, register, relight, remove_strays
from o3d_denoise.arrays import Floats
from o3d_denoise.io import files
from o3d_denoise.io.scan import COLOUR, POSITION
from o3d_denoise.timing import seconds

BOX = [[5e5, 4e6], [5e5 + 20, 4e6 + 20]]

# What makes the call for a town and a second scan of it, and the command for the same on PLY files.
FEATURES: dict[str, tuple[Callable[[Floats, Floats], Callable[[], object]], str]] = {
    "denoise": (lambda a, _: partial(denoise, a[:, :3]), "denoise a.ply out.ply"),
    "remove_strays": (
        lambda a, _: partial(remove_strays, a[:, :3]),
        "denoise a.ply out.ply --remove-strays --strength 0",
    ),
    "decompose": (lambda a, _: partial(decompose, a), "decompose a.ply --albedo out.ply"),
    "relight": (
        lambda a, _: partial(relight, Parts(a, a), 100, 35),
        "relight a.ply out.ply --azimuth 100 --elevation 35",
    ),
    "edit": (
        lambda a, _: partial(edit, Parts(a, a), BOX, colour="red"),
        f"edit a.ply out.ply --colour red --box {' '.join(map(str, np.ravel(BOX)))}",
    ),
    "register": (lambda a, b: partial(register, Parts(b, b), Parts(a, a)), "register b.ply a.ply"),
    "chamfer": (
        lambda a, b: partial(metrics.chamfer, b[:, :3], a[:, :3]),
        "evaluate b.ply --reference a.ply",
    ),
}


def town(count: int, seed: int = 0) -> Floats:
    """(N, 6): the terrain from the air, with flat-roofed houses, patchy ground and shadows."""
    points = terrain(count, seed)
    is_house, is_shaded = (
        np.any([((points[:, :2] + way) % [17, 13] < [7, 5]).all(1) for way in ways], 0)
        for ways in ([0], np.linspace(0, [2, 3], 4))
    )
    points[:, 2] = np.where(is_house, 4 + points[:, 2] / 20, points[:, 2] / 3)
    patches = np.sin(points[:, :1] / 2 + 2 * np.sin(points[:, 1:2] / 3))
    albedo = np.where(is_house[:, None], [0.7, 0.4, 0.3], [0.45, 0.55, 0.35] + 0.1 * patches)
    return np.c_[points, albedo * np.where(is_shaded & ~is_house, 0.5, 1)[:, None]]


def time_call(feature: str, folder: Path) -> tuple[float, int]:
    """After a small call has loaded the libraries. Also the peak memory, with the input's."""
    prepare = FEATURES[feature][0]
    prepare(town(1000), town(1000, 1))()
    first, second = (np.load(folder / f"{name}.npy", mmap_mode="r") for name in "ab")
    return seconds(prepare(first, second), 1 if len(first) > 200_000 else 3), peak_bytes()


def rows(features: list[str], sizes: list[int], root: Path) -> Iterator[list[str]]:
    folders = [root / str(size) for size in sizes]
    for size, folder in zip(sizes, folders, strict=True):
        folder.mkdir()
        for name, scan in (("a", town(size)), ("b", town(size, 1) + np.r_[0.1, 0.05, [0] * 4])):
            np.save(folder / f"{name}.npy", scan)
            columns = [*scan[:, :3].T, *(255 * scan[:, 3:].T).astype(np.uint8)]
            files.write_columns(folder / f"{name}.ply", dict(zip(POSITION + COLOUR, columns, strict=True)))
    for feature in features:
        row = [f"`{feature}`"]
        for folder in folders:
            with ProcessPoolExecutor(1, get_context("spawn")) as fresh:
                call, peak = fresh.submit(time_call, feature, folder).result()
            words = (
                folder / word if word.endswith(".ply") else word for word in FEATURES[feature][1].split()
            )
            row.append(f"{call:.3g} / {seconds(partial(python, '-m', 'o3d_denoise', *words), 1):.3g}")
        yield [*row, f"{peak / 1e9:.1f}"]


if __name__ == "__main__":
    command = parser(__doc__, model=False)
    command.add_argument("--features", nargs="+", choices=FEATURES, default=list(FEATURES))
    command.add_argument("--sizes", nargs="+", type=int, default=[1000, 100_000, 5_000_000])
    options = command.parse_args()
    print(machine())
    with tempfile.TemporaryDirectory() as scratch:
        header = ["Seconds: call / command", *(f"{size:,}" for size in options.sizes), "Last call's peak, GB"]
        print_table(header, rows(options.features, options.sizes, Path(scratch)))
