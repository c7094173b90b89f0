"""Runs IPCD-Net or its base model on overlapping tiles of a cloud's cells."""

import numpy as np

from o3d_denoise.arrays import Array, Floats
from o3d_denoise.denoising.tiling import tiles
from o3d_denoise.intrinsic.colour import BLACK, to_linear, to_srgb
from o3d_denoise.intrinsic.grid import Grid, nested, pooled
from o3d_denoise.intrinsic.model import Decomposer, Estimate, Light
from o3d_denoise.intrinsic.plan import (
    TRANSFORMER_CELLS,
    TRANSFORMER_LEVELS,
    TRANSFORMER_NEIGHBOURS,
    IpcdPlan,
)
from o3d_denoise.intrinsic.pld import pld
from o3d_denoise.intrinsic.site import Site
from o3d_denoise.ops.neighbours import NeighbourIndex
from o3d_denoise.progress import Advance

BLENDED = 3  # the cells that a point takes its result from


def tables_of(first: Grid) -> dict[str, Array]:
    """The network's inputs that describe the geometry. Places are in the cells of their own level."""
    inputs, centre = dict[str, Array](), np.median(first.points, axis=0)
    for level, grid in enumerate(nested(first, TRANSFORMER_LEVELS)):
        inputs[f"places{level}"] = ((grid.points - centre) / grid.size).astype(np.float32)
        inputs[f"neighbours{level}"] = grid.nearest(grid.points, TRANSFORMER_NEIGHBOURS)
        if level:
            inputs |= {f"children{level}": grid.children, f"parents{level}": grid.parents}
    return inputs


class IpcdModel(Decomposer):
    plan: IpcdPlan

    def estimate(self, site: Site, colours: Floats, light: Light, advance: Advance) -> Estimate:
        """Albedo and shade have a head each, so their product is only near the input."""
        grid, ops = site.grid, self.ops
        seen, order = pooled(colours, grid.parents), NeighbourIndex(grid.points).spatial_order
        if self.plan.uses_pld and light.context is None:
            light.context = pld(ops, site.points, colours)
        found, parts = (
            np.empty((len(grid), 6), np.float32),
            list(tiles(grid.points[order], TRANSFORMER_CELLS, hops=1)),
        )
        for tile in parts:
            cells = order[tile.members]
            inputs = {"colours": to_srgb(seen[cells]).astype(np.float32)}
            inputs |= {} if light.context is None else {"pld": light.context}
            inputs |= tables_of(Grid(grid.size, grid.indices[cells], cells, grid.points[cells]))
            with ops.job(2 * sum(array.nbytes for array in inputs.values()) + (1 << 20)):
                result = ops.zeros((len(cells), 6), np.float32)
                self.network.run(
                    {name: ops.upload(array) for name, array in inputs.items()}, {"parts": result}
                )
                found[order[tile.core]] = to_linear(ops.download(result)[tile.core_among_members].clip(0, 1))
            advance(1 / len(parts))
        found[:, :3] = np.log((found[:, :3] + BLACK) / (seen + BLACK))
        found = found[grid.nearest(site.points, BLENDED)].mean(0)
        return Estimate(found[:, :3], found[:, 3:])
