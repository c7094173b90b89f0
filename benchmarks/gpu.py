"""Neighbour search, denoising and PLD on an NVIDIA GPU. With no TensorRT, PyTorch runs the network."""

import sys
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks.common import parser, print_table
from o3d_denoise.arrays import Floats
from o3d_denoise.denoising import loading
from o3d_denoise.denoising.options import Options
from o3d_denoise.denoising.pipeline import denoise_arrays
from o3d_denoise.gpu import device, requirements
from o3d_denoise.ops import projection
from o3d_denoise.ops.cuda import CudaOps
from o3d_denoise.placement import PRECISIONS
from o3d_denoise.timing import seconds

NEIGHBOURS = 16


def search_seconds(gpu: device.Gpu, points: Floats) -> float:
    """From unsorted points on the GPU: sorting, building the tree and searching."""
    ops, repeats = CudaOps(gpu), 10
    with ops.job((repeats + 2) * 200 * len(points) + (1 << 20)):
        resident = ops.upload(points)

        def search() -> None:
            ops.nearest(ops.distinct(resident)[0], NEIGHBOURS)
            gpu.synchronize()

        search()
        taken = seconds(search, repeats)
    ops.close()
    return taken


def cdist_seconds(points: Floats) -> float:
    import torch

    resident = torch.tensor(points, dtype=torch.float32, device="cuda")

    def search(queries: torch.Tensor) -> None:
        for chunk in queries.split(max(1, (1 << 28) // len(points))):
            torch.cdist(chunk, resident).topk(NEIGHBOURS + 1, largest=False)
        torch.cuda.synchronize()

    search(resident[:1000])
    return seconds(partial(search, resident), 3 if len(points) < 500_000 else 1)


def searches(gpu: device.Gpu, kitti: Path | None) -> Iterator[list[str]]:
    rng = np.random.default_rng(0)
    clouds: dict[str, Floats] = {f"{n:,} uniform": rng.random((n, 3)) for n in (50_000, 200_000, 1_000_000)}
    if kitti:
        frame = np.fromfile(kitti, "<f4").reshape(-1, 4)[:, :3].astype(np.float64)
        clouds |= {f"{len(frame):,} uniform": rng.random(frame.shape), f"{len(frame):,} KITTI": frame}
    for name, points in clouds.items():
        ours = search_seconds(gpu, points)
        yield [
            name,
            f"{1e3 * ours:.2f}",
            f"{1e9 * ours / len(points):.1f}",
            f"{cdist_seconds(points) / ours:.1f}",
        ]


def pld_milliseconds(gpu: device.Gpu) -> float:
    """Of a million points that are on the GPU already."""
    ops, repeats, points = CudaOps(gpu), 5, loading.trial_cloud(1_000_000)[0].astype(np.float32)
    with ops.job(200 << 20):
        resident = ops.upload(40 * points), ops.upload((100 + 99 * points[:, 0]).astype(np.uint8))

        def render() -> None:
            with ops.scratch():
                ops.download(ops.luminance_map(*resident, projection.SIDE))

        render()
        return 1e3 * seconds(render, repeats)


def denoising(gpu: device.Gpu, name: str) -> Iterator[list[str]]:
    if requirements.first_gap():
        from export.torch_backend import torch_model

        models = {"PyTorch": torch_model(name, gpu)}
    else:
        models = {
            f"TensorRT {p}": loading.load(Options(name, device="cuda", precision=p)) for p in PRECISIONS
        }
    for label, model in models.items():
        row = [label]
        for count in (50_000, 640 * 480):
            run = partial(denoise_arrays, model, loading.trial_cloud(count)[0], None, Options(progress=False))
            run()
            row.append(f"{1e3 * seconds(run, 10):.1f}")
        yield row


if __name__ == "__main__":
    command = parser(__doc__)
    command.add_argument("--kitti", type=Path, help="a Velodyne frame of KITTI, as a .bin file")
    options = command.parse_args()
    for check in requirements.KERNEL_CHECKS:
        if not (finding := check()).found:
            print(f"Skipped: needs a GPU ({finding})")
            sys.exit()
    gpu = device.open_gpu(0)
    print(gpu.name)
    print_table(
        ["16 neighbours of", "ms", "ns a point", "`cdist` and `topk` / ours"], searches(gpu, options.kitti)
    )
    print_table(["Host to host, ms", "50,000 points", "307,200 points"], denoising(gpu, options.model))
    print(f"\nPLD of 1,000,000 points: {pld_milliseconds(gpu):.1f} ms")
