"""Puts a model on a device."""

import warnings
from dataclasses import replace
from functools import lru_cache
from pathlib import Path

import numpy as np

from o3d_denoise.arrays import Floats
from o3d_denoise.backends.contract import Network
from o3d_denoise.backends.onnx_runtime import OnnxNetwork
from o3d_denoise.denoising.fast import FastModel
from o3d_denoise.denoising.model import Model
from o3d_denoise.denoising.options import Options
from o3d_denoise.denoising.patched import PatchedModel
from o3d_denoise.denoising.pipeline import denoise_arrays
from o3d_denoise.denoising.plan import PatchPlan, Plan
from o3d_denoise.gpu import device, requirements
from o3d_denoise.models import locate
from o3d_denoise.models.metadata import plan_from
from o3d_denoise.ops.cpu import CpuOps
from o3d_denoise.ops.cuda import CudaOps

CPU_CAPACITY = 600_000
# The RMS difference from the CPU that a GPU may show, as a share of the noise. Rounding gives far less.
TOLERANCE = 0.1


def load(options: Options) -> Model:
    """Networks are loaded once, and again only if their file changes. Memory for jobs is not shared."""
    path = locate(options.model).resolve()
    file = path, path.stat().st_mtime_ns
    reference = on_cpu(*_cpu_network(*file))
    if options.device_kind == "cpu" or (options.device_kind == "auto" and requirements.first_gap()):
        return reference
    try:
        gpu = usable_gpu(options.gpu_index)
        folder = Path(options.engines).resolve() if options.engines else None
        network = _verified_engine(*file, gpu, options.precision, folder)
        if isinstance(network, RuntimeError):
            raise network.with_traceback(None)
        return on_gpu(gpu, network, reference.plan)
    except RuntimeError as error:
        if options.device_kind == "cuda":
            raise RuntimeError(f"cannot use device {options.device!r}: {error}") from error
        warnings.warn(f"using the CPU, because the GPU path failed: {error}", stacklevel=2)
        return reference


def usable_gpu(index: int) -> device.Gpu:
    if gap := requirements.first_gap():
        raise RuntimeError(f"{gap}; run `o3d-denoise doctor`")
    return device.open_gpu(index)


def on_cpu(network: Network, plan: Plan | PatchPlan) -> Model:
    return (FastModel if isinstance(plan, Plan) else PatchedModel)(CpuOps(), network, plan, CPU_CAPACITY)


def on_gpu(gpu: device.Gpu, network: Network, plan: Plan | PatchPlan) -> Model:
    """A power of two as the capacity keeps the tiles the same while free memory wavers."""
    model = on_cpu(network, plan)
    fits = 0.6 * gpu.free_bytes() / model.bytes_a_point()
    if fits < 4096:
        raise RuntimeError(f"{gpu.name} has too little free memory")
    return replace(model, ops=CudaOps(gpu), capacity=min(network.points, 1 << int(np.log2(fits))))


def trial_cloud(count: int) -> tuple[Floats, float]:
    """A noisy ellipsoid, and the standard deviation of its noise."""
    rng, noise = np.random.default_rng(0), count**-0.5
    points = rng.normal(size=(count, 3))
    points = points / np.linalg.norm(points, axis=1, keepdims=True) * [1, 0.8, 0.6]
    return points + rng.normal(0, noise, points.shape), noise


def disagreement(first: Model, second: Model, count: int = 3000) -> float:
    """The RMS difference of two models' results on a trial cloud, as a share of its noise."""
    points, noise = trial_cloud(count)
    a, b = (denoise_arrays(model, points, None, Options(progress=False))[0] for model in (first, second))
    return float(np.sqrt(np.mean((a - b) ** 2)) / noise)


@lru_cache(maxsize=4)
def _cpu_network(path: Path, modified: int) -> tuple[Network, Plan | PatchPlan]:
    try:
        network = OnnxNetwork(path.read_bytes())
        return network, plan_from(network.metadata, Plan, PatchPlan)
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from error


@lru_cache(maxsize=4)
def _verified_engine(
    path: Path, modified: int, gpu: device.Gpu, precision: str, folder: Path | None
) -> Network | RuntimeError:
    """A failure is returned and so remembered, which spares every later call a build that fails."""
    from o3d_denoise.backends import engine_store

    reference = on_cpu(*_cpu_network(path, modified))
    try:
        network = engine_store.load(path, precision, gpu, folder)
        trial = replace(reference, ops=CudaOps(gpu), network=network, capacity=network.points)
        difference = disagreement(trial, reference)
        trial.ops.close()
        if not difference < TOLERANCE:
            raise RuntimeError(
                f"the engine was refused: it differs from ONNX Runtime by {difference:.0%} of the noise"
            )
    except RuntimeError as error:
        return error
    return network
