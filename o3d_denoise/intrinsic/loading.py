"""Puts a decomposing network on a device."""

from dataclasses import replace

import numpy as np

from o3d_denoise.backends.contract import Network
from o3d_denoise.gpu.device import Gpu
from o3d_denoise.intrinsic.daylight import DaylightModel
from o3d_denoise.intrinsic.ipcd import IpcdModel
from o3d_denoise.intrinsic.model import Decomposer, Light
from o3d_denoise.intrinsic.plan import DaylightPlan, IpcdPlan
from o3d_denoise.intrinsic.site import Site
from o3d_denoise.models.loader import Family
from o3d_denoise.ops.cpu import CpuOps
from o3d_denoise.ops.cuda import CudaOps

CAPACITY = 2_000_000
GPU_BYTES_A_POINT = 4000


def on_cpu(network: Network, plan: DaylightPlan | IpcdPlan) -> Decomposer:
    return (DaylightModel if isinstance(plan, DaylightPlan) else IpcdModel)(CpuOps(), network, plan, CAPACITY)


def on_gpu(gpu: Gpu, network: Network, plan: DaylightPlan | IpcdPlan) -> Decomposer:
    fits = 1 << int(np.log2(max(1, 0.6 * gpu.free_bytes() / GPU_BYTES_A_POINT)))
    if fits < 1 << 17:
        raise RuntimeError(f"{gpu.name} has too little free memory")
    return replace(on_cpu(network, plan), ops=CudaOps(gpu), capacity=min(CAPACITY, network.points, fits))


def disagreement(first: Decomposer, second: Decomposer) -> float:
    """The RMS difference in log gain, on a plane with a round shadow that darkens it by about 1."""
    points = np.random.default_rng(0).uniform(-30, 30, (3600, 3)) * [1, 1, 0.002]
    colours = np.where(np.hypot(*points.T[:2])[:, None] < 14, [0.05, 0.07, 0.11], 0.3).astype(np.float32)
    site, light = Site(points), Light(np.zeros(3), 1, None, belief=1)
    a, b = (
        model.estimate(site, colours, replace(light), lambda _: None).log_gain for model in (first, second)
    )
    return float(np.sqrt(np.mean((a - b) ** 2)))


DECOMPOSERS = Family((DaylightPlan, IpcdPlan), on_cpu, on_gpu, disagreement)
load = DECOMPOSERS.load
