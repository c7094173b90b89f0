"""An IPCD network as one graph over a tile's cells."""

import numpy as np
import torch
from torch import Tensor, nn

from export.graphs.graph import Graph
from export.networks.ipcd import Ipcd
from o3d_denoise.intrinsic.grid import Grid
from o3d_denoise.intrinsic.ipcd import tables_of
from o3d_denoise.intrinsic.plan import PLD_AZIMUTHS, PLD_ELEVATIONS, IpcdPlan


class Tile(nn.Module):
    def __init__(self, network: Ipcd, names: list[str]) -> None:
        super().__init__()
        self.weights, self._names = network, names

    def forward(self, *inputs: Tensor) -> Tensor:
        return self.weights(dict(zip(self._names, inputs, strict=True)))[-1]


def graph_of(network: Ipcd) -> Graph:
    examples = [_example(count, network.settings.pld) for count in (900, 70)]
    axes: dict[str, dict[int, str]] = {}
    for name in examples[0]:
        level = int(name[-1]) - name.startswith("parents") if name[-1].isdigit() else 0
        axes[name] = (
            {} if name == "pld" else {int(name.startswith(("neighbours", "children"))): f"cells{level}"}
        )
    inputs = [tuple(example.values()) for example in examples]
    return Graph(
        Tile(network, list(axes)),
        IpcdPlan(network.settings.pld),
        axes,
        {"parts": {0: "cells0"}},
        inputs,
        1e-3,
    )


def _example(count: int, with_pld: bool) -> dict[str, Tensor]:
    rng = np.random.default_rng(count)
    grid = Grid.over(rng.normal(size=(count, 3)) * [15, 15, 1], 2)
    inputs = {"colours": rng.random((len(grid), 3), np.float32)}
    inputs |= {"pld": rng.random((PLD_ELEVATIONS, PLD_AZIMUTHS), np.float32)} if with_pld else {}
    return {name: torch.tensor(array) for name, array in (inputs | tables_of(grid)).items()}
