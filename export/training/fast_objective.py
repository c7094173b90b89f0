"""Runs `fast` on a batch of crops, and scores the result."""

from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor
from torch.nn import functional as F

from export.data.crops import Crops
from export.networks.fast import Fast, Weights, hear, move, run_round
from export.training.matching import match
from export.training.objective import Objective
from export.training.tensor_ops import gather
from o3d_denoise.denoising.graphs import Graphs
from o3d_denoise.denoising.plan import ANCHOR, MOVED, UNIT
from o3d_denoise.ops.graph import local_unit, widened_row

ERROR_FLOOR = 0.02  # in squared spacings; without it, clean crops would drown the others' gradients
EARLY_WEIGHT = 0.01
NUDGE = 0.006  # in spacings; breaks a grid's ties in one direction, as the runtime does


class FastObjective(Objective[Fast]):
    def __init__(self, network: Fast, device: torch.device, compiled: bool = False) -> None:
        super().__init__(network, device, compiled)
        self._round: Callable[..., tuple[Tensor, Tensor]] = _plain_round
        self._feature_type = torch.float32
        if compiled and device.type == "cpu":
            from export.fusion.fused import Fused  # GPU hosts need not have llvmlite

            self._feature_type = torch.bfloat16 if self.bfloat16 else torch.float32
            steps = Fused(hear, self._feature_type, gathers=True), Fused(move, self._feature_type)
            self._round = partial(run_round, steps=steps)
        elif compiled:
            self._round = torch.compile(_plain_round, dynamic=False)

    def loss(self, crops: Crops) -> tuple[Tensor, Tensor]:
        """The earth mover's error. Its logarithm makes all crops count alike."""
        trail, near = self.trail(crops.noisy, NUDGE * torch.randn_like(crops.noisy[:, :1]))
        partner = match(trail[-1].detach(), crops.clean, self.ops)[..., None]
        clean, normals = (part.take_along_dim(partner, 1).mT.contiguous() for part in crops[1:3])
        miss = trail.mT - clean
        height = (miss * normals).sum(-2, keepdim=True)
        squared = (miss.square().sum(-2) + height[:, :, 0].square()).mean(-1)
        across = height[-1] * F.normalize(normals, dim=1)
        drift = across.mean(-1).square().sum(-1)
        flat = across.transpose(0, 1).flatten(1)
        ripple = (self.ops.gather(flat, near) - flat[:, None]).square().mean((0, 1)).view(len(clean), -1)
        extra = crops.emphasis[:, 0] * 1.5 * ripple.mean(1) + crops.emphasis[:, 1] * drift
        error = (squared[-1] + extra + ERROR_FLOOR).log().mean()
        return error + EARLY_WEIGHT * (squared[:-1] + ERROR_FLOOR).log().mean(1).sum(), error.detach()

    def trail(self, noisy: Tensor, nudge: Tensor | float = 0) -> tuple[Tensor, Tensor]:
        """(R, B, N, 3): the crops (B, N, 3) at each later search and at the end; and the last table."""
        plan, points = self.network.plan, noisy.flatten(0, 1)
        graphs = Graphs(plan, self._neighbours(noisy, nudge), _widened)
        state = points.new_zeros(plan.state_size, len(points))
        state[ANCHOR] = points.T
        state[UNIT] = local_unit(graphs.near, (points[graphs.near] - points).norm(dim=-1))
        # With gradients like those of later rounds, one compiled graph serves all.
        state.requires_grad_()
        features = points.new_zeros(
            plan.feature_size, len(points), dtype=self._feature_type, requires_grad=True
        )
        weights = {name: stacked.unbind() for name, stacked in self.network.stacked().items()}
        trail: list[Tensor] = []
        for index in range(len(plan.levels)):
            if index in plan.searches:
                graphs.near = self._neighbours(trail[-1])
            own = {name: rounds[index] for name, rounds in weights.items()}
            with self.autocast():
                state, features = self._round(own, state, features, graphs.for_round(index))
            if index + 1 in (*plan.searches, len(plan.levels)):
                trail.append(state[MOVED].T.view_as(noisy) + noisy)
        return torch.stack([crops.mT for crops in trail]).mT, graphs.near

    def _neighbours(self, crops: Tensor, nudge: Tensor | float = 0) -> Tensor:
        count, size, _ = crops.shape
        table: Tensor = self.ops.nearest(crops + nudge, crops, self.network.plan.neighbours + 1)[..., 1:]
        starts = size * torch.arange(count, device=self.device)[:, None, None]
        return (table + starts).flatten(0, 1).T.contiguous()


def _plain_round(weights: Weights, state: Tensor, features: Tensor, table: Tensor) -> tuple[Tensor, Tensor]:
    return run_round(weights, state, features, gather(state, table))


def _widened(table: Tensor, factor: int, shift: int) -> Tensor:
    return torch.stack([widened_row(table, factor, shift, slot) for slot in range(len(table))])
