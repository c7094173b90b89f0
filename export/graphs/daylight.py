"""`daylight` as one graph that runs any round on any slice of a level."""

import torch
from torch import Tensor, nn

from export.graphs.graph import Graph
from export.networks.daylight import Daylight, describe, listen, update
from export.training import tensor_ops
from o3d_denoise.intrinsic.plan import FACTS, ROUND_INPUTS, ROUND_OUTPUTS, DaylightPlan
from o3d_denoise.intrinsic.site import SLOTS


class Round(nn.Module):
    def __init__(self, network: Daylight) -> None:
        super().__init__()
        self.weights = nn.ParameterDict({name: w.detach().clone() for name, w in network.stacked().items()})

    def forward(
        self,
        index: Tensor,
        context: Tensor,
        around: Tensor,
        greetings: Tensor,
        facts: Tensor,
        state: Tensor,
        table: Tensor,
    ) -> tuple[Tensor, Tensor, Tensor]:
        weights = {name: w.index_select(0, index).squeeze(0) for name, w in self.weights.items()}
        there = around.index_select(0, table.flatten()).t().reshape(FACTS, SLOTS, -1)
        own, edges = describe(facts.t(), there, context[:, :3].t(), weights["zoom"])
        seen = torch.cat([state, own], 1)
        heard = listen(weights, seen, edges, greetings, table, tensor_ops)
        return update(weights, seen, heard, context @ weights["context"].t())


def graph_of(network: Daylight) -> Graph:
    points, rows = {0: "points"}, {0: "rows"}
    inputs = dict(zip(ROUND_INPUTS, ({}, {}, points, points, rows, rows, {1: "rows"}), strict=True))
    examples = [
        _example(network.plan, index, 90 + index, 41 - 2 * index % 41)
        for index in range(len(network.plan.levels))
    ]
    return Graph(Round(network), network.plan, inputs, dict.fromkeys(ROUND_OUTPUTS, rows), examples, 1e-3)


def _example(plan: DaylightPlan, index: int, points: int, rows: int) -> tuple[Tensor, ...]:
    rng = torch.Generator().manual_seed(index)
    shapes = (
        (1, 3 + plan.state_size),
        (points, FACTS),
        (points, plan.greeting_size),
        (rows, FACTS),
        (rows, plan.state_size),
    )
    table = torch.randint(points, (SLOTS, rows), generator=rng, dtype=torch.int32)
    return torch.tensor([index], dtype=torch.int32), *(torch.rand(s, generator=rng) for s in shapes), table
