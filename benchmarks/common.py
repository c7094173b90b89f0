"""What the benchmarks share."""

import argparse
import platform
import subprocess
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from scipy.spatial import KDTree

from o3d_denoise.arrays import Floats
from o3d_denoise.io import files
from o3d_denoise.parallel import core_count


def parser(description: str | None, model: bool = True, **folders: str) -> argparse.ArgumentParser:
    result = argparse.ArgumentParser(description=description)
    for name, about in folders.items():
        result.add_argument(name, type=Path, help=about)
    if model:
        result.add_argument("--model", default="fast", help="a shipped model or an ONNX file")
    return result


def load(folder: Path, name: str) -> Floats:
    """The benchmark is published as .xyz, and is also passed around as .ply."""
    path = folder / f"{name}.ply"
    return files.read(path if path.exists() else path.with_suffix(".xyz")).points


def finite_points(path: Path) -> Floats:
    points = files.read(path).points
    return points[np.isfinite(points).all(1)]


def tensor_cloud(points: Floats) -> Any:
    import open3d

    return open3d.t.geometry.PointCloud(points.astype(np.float32))


def spacing(points: Floats) -> float:
    """The mean distance to the nearest neighbour."""
    return float(KDTree(points).query(points, [2], workers=-1)[0].mean())


def rms(values: Floats) -> float:
    return float(np.sqrt(np.mean(np.square(values))))


def terrain(count: int, seed: int = 0) -> Floats:
    """Rolling ground in UTM coordinates, in random order, with a hundred points a square metre."""
    rng = np.random.default_rng(seed)
    x, y = rng.uniform(0, count**0.5 / 10, (2, count))
    return np.c_[x + 5e5, y + 4e6, np.sin(x / 3) * np.cos(y / 2)] + rng.normal(0, 0.03, (count, 3))


def python(*arguments: object) -> str:
    return subprocess.check_output([sys.executable, *map(str, arguments)], text=True)


def peak_bytes() -> int:
    """Of this process. Unlike `getrusage`, it does not start from its parent's."""
    return 1024 * int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0])


def machine() -> str:
    return f"{platform.machine()}, {core_count()} cores, Python {platform.python_version()}"


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Markdown, a row at a time as each is measured."""
    for number, row in enumerate(rows):
        if not number:
            print("\n| " + " | ".join(header) + " |\n" + "|---" * len(header) + "|")
        print("| " + " | ".join(map(str, row)) + " |", flush=True)
