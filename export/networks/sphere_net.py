"""SphereNet (Coors et al., 2018) over a PLD map: 3 x 3 taps, placed by gnomonic projection."""

from itertools import pairwise

import numpy as np
import torch
from torch import Tensor, nn

from export.networks.base import Linear
from o3d_denoise.intrinsic.plan import PLD_AZIMUTHS, PLD_ELEVATIONS

Shape = tuple[int, int]  # rows from the horizon to the zenith, and columns all round

SHAPES = (PLD_ELEVATIONS, PLD_AZIMUTHS), (5, 18), (3, 9)
CHANNELS = 1, 8, 16


class Taps(nn.Module):
    """From values (source cells, C) to the nine around each target cell (target cells, 9, C)."""

    cells: Tensor
    shares: Tensor

    def __init__(self, source: Shape, target: Shape) -> None:
        super().__init__()
        row, column = np.indices(target).reshape(2, -1, 1)
        elevation, azimuth = (row + 0.5) * np.pi / 2 / target[0], column * 2 * np.pi / target[1]
        north, east = (np.indices((3, 3)).reshape(2, 9) - 1) * np.tan(np.pi / 2 / source[0])
        outward, up = (
            np.cos(elevation) - north * np.sin(elevation),
            np.sin(elevation) + north * np.cos(elevation),
        )
        row = (np.arctan2(up, np.hypot(outward, east)) * 2 / np.pi * source[0] - 0.5).clip(0, source[0] - 1)
        column = (azimuth + np.arctan2(east, outward)) / (2 * np.pi) * source[1]
        corners = [(np.floor(row) + down, np.floor(column) + right) for down, right in np.ndindex(2, 2)]
        cells = np.array([r.clip(0, source[0] - 1) * source[1] + c % source[1] for r, c in corners])
        shares = np.array([(1 - abs(r - row)) * (1 - abs(c - column)) for r, c in corners])
        self.register_buffer("cells", torch.tensor(cells, dtype=torch.int32), False)
        self.register_buffer("shares", torch.tensor(shares[..., None], dtype=torch.float32), False)

    def forward(self, values: Tensor) -> Tensor:
        return (values.index_select(0, self.cells.flatten()).view(*self.cells.shape, -1) * self.shares).sum(0)


class SphereNet(nn.Module):
    def __init__(self, outputs: int) -> None:
        super().__init__()
        self.taps = nn.ModuleList(Taps(shape, shape) for shape in SHAPES[:-1])
        self.filters = nn.ModuleList(Linear(9 * a, b, 1.4) for a, b in pairwise(CHANNELS))
        self.pools = nn.ModuleList(Taps(a, b) for a, b in pairwise(SHAPES))
        self.last = Linear(SHAPES[-1][0] * SHAPES[-1][1] * CHANNELS[-1], outputs, 0.5)

    def forward(self, views: Tensor) -> Tensor:
        """(1, outputs) from (1, all views)."""
        values = views.t()
        for taps, convolve, pool in zip(self.taps, self.filters, self.pools, strict=True):
            values = pool(convolve(taps(values).flatten(1)).float().relu()).amax(1)
        return self.last(values.reshape(1, -1))
