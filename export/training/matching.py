"""The earth mover's matching between a denoised crop and its clean points."""

from types import ModuleType

import torch
from torch import Tensor

CANDIDATES = 12


def match(points: Tensor, clean: Tensor, ops: ModuleType) -> Tensor:
    """(B, N): a clean partner for each point. Its own is a candidate, so a matching exists."""
    near = ops.nearest(points, clean, CANDIDATES + 1)
    own = torch.arange(points.shape[1], device=points.device)
    near[..., -1] = torch.where((near == own[:, None]).any(-1), near[..., -1], own)
    rows = torch.arange(len(points), device=points.device)[:, None, None]
    costs = (clean[rows, near] - points[:, :, None]).square().sum(-1).nan_to_num(1e6, 1e6)
    return ops.auction(costs, near)
