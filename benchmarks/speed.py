"""Time and memory, as ratios to Open3D's MLS in the same run. Keep the machine otherwise idle."""

import json
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np

import o3d_denoise
from benchmarks.common import load, machine, parser, print_table, tensor_cloud
from o3d_denoise.arrays import Floats
from o3d_denoise.io import files
from o3d_denoise.timing import seconds

# Run in a new process, which has loaded nothing and whose peak memory is its own.
_FRESH = """
import json, sys, time, numpy, o3d_denoise
points, times = numpy.load(sys.argv[1]), []
for _ in range(int(sys.argv[3])):
    start = time.perf_counter()
    o3d_denoise.denoise(points, model=sys.argv[2])
    times.append(time.perf_counter() - start)
peak = next(line for line in open("/proc/self/status") if line.startswith("VmHWM"))
print(json.dumps([times, int(peak.split()[1]) * 1024]))
"""


def python(*arguments: object) -> str:
    return subprocess.check_output([sys.executable, *map(str, arguments)], text=True)


def fresh(points: Floats, folder: Path, model: str, calls: int) -> tuple[list[float], int]:
    """The time of each call, and the process's peak memory in bytes."""
    np.save(folder / "points.npy", points)
    times, peak = json.loads(python("-c", _FRESH, folder / "points.npy", model, calls))
    return times, peak


def terrain(count: int) -> Floats:
    """Rolling ground in UTM coordinates, in random order, with a hundred points a square metre."""
    rng = np.random.default_rng(0)
    x, y = rng.uniform(0, count**0.5 / 10, (2, count))
    return np.c_[x + 5e5, y + 4e6, np.sin(x / 3) * np.cos(y / 2)] + rng.normal(0, 0.03, (count, 3))


def against_mls(camel: Floats, folder: Path, model: str) -> Iterator[list[str]]:
    cloud = tensor_cloud(camel)
    mls = seconds(lambda: cloud.smooth_mls(radius=0.06, max_nn=120), 9)
    ours = seconds(lambda: o3d_denoise.denoise(cloud, model=model), 9)
    calls = np.median([fresh(camel, folder, model, 4)[0] for _ in range(5)], axis=0)
    yield ["`smooth_mls(radius=0.06, max_nn=120)`", f"{mls:.2f}", ""]
    yield ["`denoise`", f"{ours:.2f}", f"{ours / mls:.1f} of MLS"]
    yield [
        "First call in a new process",
        f"{calls[0]:.2f}",
        f"{calls[0] / np.median(calls[1:]):.2f} of later ones",
    ]
    yield ["`import o3d_denoise`", f"{seconds(lambda: python('-c', 'import o3d_denoise')):.2f}", ""]
    yield ["`o3d-denoise --help`", f"{seconds(lambda: python('-m', 'o3d_denoise', '--help')):.2f}", ""]


def scaling(folder: Path, model: str, sizes: list[int]) -> Iterator[list[str]]:
    for count in sizes:
        times, peak = fresh(terrain(count), folder, model, 3 if count < 500_000 else 1)
        yield [f"{count:,}", f"{min(times):.2f}", f"{1e6 * min(times) / count:.1f}", f"{peak / 1e9:.2f}"]


def command_line(folder: Path, model: str, sizes: tuple[int, ...]) -> Iterator[list[str]]:
    for suffix in (".ply", ".pcd", ".laz", ".csv"):
        row, source = [suffix], folder / f"in{suffix}"
        for count in sizes:
            files.write_columns(source, dict(zip("xyz", terrain(count).T, strict=True)), 0.01)
            command = ("-m", "o3d_denoise", "denoise", source, source.with_stem("out"), "--model", model)
            row.append(f"{seconds(lambda: python(*command), 1):.2f}")  # noqa: B023
        yield row


if __name__ == "__main__":
    command = parser(__doc__, punet="the folder that holds PUNet/ and examples/")
    command.add_argument(
        "--sizes", type=int, nargs="*", default=[1000, 100_000, 500_000, 1_000_000, 2_000_000]
    )
    options = command.parse_args()
    camel = load(options.punet / "examples" / "PUNet_50000_poisson_0.02", "camel")
    print(machine())
    with tempfile.TemporaryDirectory() as scratch:
        print_table(
            ["`camel`, 50K points", "Seconds", "Ratio"], against_mls(camel, Path(scratch), options.model)
        )
        if options.sizes:
            print_table(
                ["Points", "Seconds", "µs a point", "Peak GB"],
                scaling(Path(scratch), options.model, options.sizes),
            )
            print_table(
                ["Command, seconds", "1,000 points", "1,000,000 points"],
                command_line(Path(scratch), options.model, (1000, 1_000_000)),
            )
