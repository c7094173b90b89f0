"""Runs `fast` on a batch of crops, and scores the result."""

import torch
from torch import Tensor
from torch.nn import functional as F

from export.data.crops import Crops
from export.networks.fast import Fast, State, run_round
from export.training.matching import match
from export.training.objective import Objective
from o3d_denoise.denoising.graphs import Graphs
from o3d_denoise.denoising.plan import ANCHOR, UNIT
from o3d_denoise.ops.graph import local_unit, widened_rows

ERROR_FLOOR = 0.02  # in squared spacings; without it, clean crops would drown the others' gradients
EARLY_WEIGHT = 0.004
NUDGE = 0.006  # in spacings; breaks a grid's ties in one direction, as the runtime does


class FastObjective(Objective[Fast]):
    def __init__(self, network: Fast, device: torch.device, compiled: bool = False) -> None:
        super().__init__(network, device, compiled)
        self.run_round = torch.compile(run_round, dynamic=False) if compiled else run_round

    def loss(self, crops: Crops) -> tuple[Tensor, Tensor]:
        errors = self.errors(crops)
        return errors[-1] + EARLY_WEIGHT * errors[:-1].sum(), errors[-1].detach()

    def errors(self, crops: Crops) -> Tensor:
        """(R,): the earth mover's error after each round. Its logarithm makes all crops count alike."""
        trail, near = self.trail(crops.noisy, NUDGE * torch.randn_like(crops.noisy[:, :1]))
        rows = torch.arange(len(crops.clean), device=self.device)[:, None]
        partner = match(trail[-1].detach(), crops.clean, self.ops)
        miss = trail - crops.clean[rows, partner]
        normals = crops.normals[rows, partner]
        height = (miss * normals).sum(-1, keepdim=True)
        squared = (miss.square().sum(-1) + height[..., 0].square()).mean(-1)
        across = height * F.normalize(normals, dim=-1)
        drift = crops.emphasis[:, 1] * across.mean(-2).square().sum(-1)
        last = across[-1].flatten(0, 1).T
        ripple = (self.ops.gather(last, near) - last[:, None]).square().sum(0).mean(0) / 2
        ripple = crops.emphasis[:, 0] * ripple.view(len(rows), -1).mean(1)
        ripple = F.pad(ripple[None], (0, 0, len(trail) - 1, 0))
        return (squared + drift + ripple + ERROR_FLOOR).log().mean(-1)

    def trail(self, noisy: Tensor, nudge: Tensor | float = 0) -> tuple[Tensor, Tensor]:
        """(R, B, N, 3): the crops (B, N, 3) after each round, and the last neighbour table."""
        plan, points = self.network.plan, noisy.flatten(0, 1)
        graphs = Graphs(plan, self._neighbours(noisy, nudge), lambda *walk: torch.stack(widened_rows(*walk)))
        state = points.new_zeros(plan.state_size, len(points))
        state[ANCHOR] = points.T
        state[UNIT] = local_unit(graphs.near, (points[graphs.near] - points).norm(dim=-1))
        # With gradients like those of later rounds, one compiled graph serves all.
        state.requires_grad_()
        features = points.new_zeros(plan.feature_size, len(points), requires_grad=True)
        weights = {name: stacked.unbind() for name, stacked in self.network.stacked().items()}
        trail: list[Tensor] = []
        for index in range(len(plan.levels)):
            if index in plan.searches:
                graphs.near = self._neighbours(trail[-1])
            around = self.ops.gather(state, graphs.for_round(index))
            own = {name: rounds[index] for name, rounds in weights.items()}
            with self.autocast():
                state, features = self.run_round(own, state, features, around)
            trail.append(noisy + State.of(state).moved.T.view_as(noisy))
        return torch.stack(trail), graphs.near

    def _neighbours(self, crops: Tensor, nudge: Tensor | float = 0) -> Tensor:
        count, size, _ = crops.shape
        table: Tensor = self.ops.nearest(crops + nudge, crops, self.network.plan.neighbours + 1)[..., 1:]
        starts = size * torch.arange(count, device=self.device)[:, None, None]
        return (table + starts).flatten(0, 1).T.contiguous()
