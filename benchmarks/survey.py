"""Time and memory of the commands on large LAZ files, beside the same work in memory."""

import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np

import o3d_denoise
from benchmarks.common import machine, parser, print_table, python, terrain
from o3d_denoise.cli.painting import Painting
from o3d_denoise.intrinsic.colour import to_linear
from o3d_denoise.intrinsic.pld import pld
from o3d_denoise.io import files
from o3d_denoise.ops.cpu import CpuOps
from o3d_denoise.timing import seconds

_WITH_PEAK = """
import sys, o3d_denoise.cli, benchmarks.common
assert o3d_denoise.cli.main(sys.argv[1:]) == 0
print(benchmarks.common.peak_bytes())
"""


def command(*arguments: object) -> tuple[float, float]:
    """Its seconds, and its peak memory in GB."""
    start = time.perf_counter()
    peak = python("-c", _WITH_PEAK, *arguments, "-q").split()[-1]
    return time.perf_counter() - start, int(peak) / 1e9


def denoising(folder: Path, sizes: list[int]) -> Iterator[list[str]]:
    points, source, target = terrain(sizes[0]).round(3), folder / "in.laz", folder / "out.laz"
    start, whole, in_memory = time.perf_counter(), o3d_denoise.denoise(points), time.perf_counter()
    rate = sizes[0] / (in_memory - start)
    yield [f"{sizes[0]:,} in memory", f"{in_memory - start:.0f}", "100%", "", ""]
    for count in sizes:
        files.write_columns(source, dict(zip("xyz", terrain(count).round(3).T, strict=True)), 0.001)
        (taken, peak), seam = command("denoise", source, target), ""
        if count == sizes[0]:
            apart = np.linalg.norm(files.read(target).points - whole, axis=1) / np.median(
                np.linalg.norm(whole - points, axis=1)
            )
            seam = f"{np.sqrt(np.mean(apart**2)):.1%} RMS, 99.9% within {np.percentile(apart, 99.9):.1%}"
        yield [f"{count:,}, LAZ to LAZ", f"{taken:.0f}", f"{count / taken / rate:.0%}", f"{peak:.2f}", seam]


def colouring(folder: Path, scan: Path) -> Iterator[list[str]]:
    rows, out = Painting(scan).rows, folder / f"out{scan.suffix}"
    yield ["PLD", f"{seconds(lambda: pld(CpuOps(), rows[:, :3], to_linear(rows[:, 3:])), 3):.1f}", ""]
    yield ["`decompose`, in Python", f"{seconds(lambda: o3d_denoise.decompose(rows), 1):.1f}", ""]
    middle = np.median(rows[:, :2], axis=0)
    for name, arguments in {
        "decompose": ("--albedo", out),
        "relight": (out, "--azimuth", 100, "--elevation", 30),
        "edit": (out, "--colour", "red", "--box", *(middle - 9), *(middle + 9)),
        "register": (scan,),
    }.items():
        yield [
            f"`o3d-denoise {name}`",
            *(
                f"{figure:.{digits}f}"
                for figure, digits in zip(command(name, scan, *arguments), (1, 2), strict=True)
            ),
        ]


if __name__ == "__main__":
    options = parser(__doc__, model=False)
    options.add_argument("--sizes", type=int, nargs="*", default=[2_000_000, 20_000_000])
    options.add_argument("--coloured", type=Path, metavar="SCAN", help="also time the commands on colour")
    arguments = options.parse_args()
    print(machine())
    with tempfile.TemporaryDirectory() as scratch:
        if arguments.coloured:
            print_table(
                [arguments.coloured.name, "Seconds", "Peak GB"], colouring(Path(scratch), arguments.coloured)
            )
        if arguments.sizes:
            header = ["Points", "Seconds", "Rate", "Peak GB", "Apart from the result in memory"]
            print_table(header, denoising(Path(scratch), arguments.sizes))
