"""Reading and writing each format, as a ratio to the fastest library for it in the same run."""

import os
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Any

import laspy
import numpy as np
import open3d
import pye57
import pypcd4
import trimesh

from benchmarks.common import machine, parser, print_table, terrain
from o3d_denoise.arrays import Floats
from o3d_denoise.io import files
from o3d_denoise.timing import seconds

Peers = dict[str, tuple[Callable[[str], Any], Callable[[str], Any]]]  # how each reads, and how it writes


def peers_for(suffix: str, points: Floats) -> Peers:
    cloud, columns = open3d.t.geometry.PointCloud(points), dict(zip("xyz", points.T.copy(), strict=True))

    def write_las(path: str) -> None:
        las = laspy.create(point_format=6)
        las.header.scales, las.header.offsets = [0.001] * 3, points.min(0)
        las.xyz = points
        las.write(path)

    def write_e57(path: str) -> None:
        with pye57.E57(path, "w") as file:
            file.write_scan_raw({f"cartesian{axis.upper()}": values for axis, values in columns.items()})

    with_open3d: Peers = {
        "Open3D": (open3d.t.io.read_point_cloud, lambda path: open3d.t.io.write_point_cloud(path, cloud))
    }
    if suffix == ".ply":
        return with_open3d | {
            "trimesh": (lambda path: trimesh.load(path, process=False), trimesh.PointCloud(points).export)
        }
    if suffix == ".pcd":
        return with_open3d | {
            "pypcd4": (
                lambda path: pypcd4.PointCloud.from_path(path).numpy(),
                lambda path: pypcd4.PointCloud.from_xyz_points(points).save(path, pypcd4.Encoding.BINARY),
            )
        }
    if suffix in (".las", ".laz"):
        return {"laspy": (lambda path: laspy.read(path).xyz, write_las)}
    if suffix == ".e57":
        return {
            "pye57": (
                lambda path: pye57.E57(path).read_scan(0, ignore_missing_fields=True, transform=False),
                write_e57,
            )
        }
    if suffix == ".npy":
        return {"NumPy": (np.load, lambda path: np.save(path, points))}
    csv, arrow = import_module("pyarrow.csv"), import_module("pyarrow")
    return {"Arrow": (csv.read_csv, lambda path: csv.write_csv(arrow.table(columns), path))}


def safely(write: Callable[[str], Any], path: Path) -> None:
    """Peers get their file on the disk as we do, so that both wait for it alike."""
    write(str(path))
    with path.open("rb") as file:
        os.fsync(file.fileno())


def rows(folder: Path, count: int) -> Iterator[list[str]]:
    points = terrain(count).round(3)
    columns = dict(zip("xyz", points.T, strict=True))
    for suffix in (".ply", ".pcd", ".las", ".laz", ".e57", ".npy", ".csv"):
        path, peers, row = folder / f"ours{suffix}", peers_for(suffix, points), [suffix]
        writing = seconds(partial(files.write_columns, path, columns, 0.01 if suffix != ".csv" else 0.1), 3)
        for ours, theirs in (
            (
                seconds(partial(files.read, path), 3),
                {name: partial(peer[0], str(path)) for name, peer in peers.items()},
            ),
            (
                writing,
                {name: partial(safely, peer[1], path.with_stem("peer")) for name, peer in peers.items()},
            ),
        ):
            best, name = min((seconds(work, 3), name) for name, work in theirs.items())
            row += [f"{1e3 * ours:.0f}", f"{ours / best:.1f} of {name}"]
        yield row


if __name__ == "__main__":
    command = parser(f"{__doc__} Needs pyarrow.", model=False)
    command.add_argument("--points", type=int, default=2_000_000)
    print(machine())
    with tempfile.TemporaryDirectory() as scratch:
        print_table(
            ["Format", "Read, ms", "Ratio", "Write, ms", "Ratio"],
            rows(Path(scratch), command.parse_args().points),
        )
