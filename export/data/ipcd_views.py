"""Training pairs for the IPCD networks. A view keeps one set of colours, because its PLD depends on them."""

import numpy as np
import torch
from torch import Tensor

from export.data.lit_views import StoredViews, photograph
from export.scenes.views import View
from o3d_denoise.arrays import Array
from o3d_denoise.intrinsic.colour import to_srgb
from o3d_denoise.intrinsic.grid import pooled
from o3d_denoise.intrinsic.ipcd import tables_of
from o3d_denoise.intrinsic.pld import pld
from o3d_denoise.intrinsic.site import Site
from o3d_denoise.ops.cpu import CpuOps

Sample = dict[str, Tensor]


def pack(view: View, rng: np.random.Generator) -> dict[str, Array]:
    torch.manual_seed(rng.integers(2**31))
    albedo, light = (
        torch.tensor(values, dtype=torch.float32) for values in (view.shot.albedo, view.shot.lights[0])
    )
    seen, in_sun = (colours.numpy() for colours in photograph(view.kind, albedo, light)[:2])
    site = Site.of(view.shot.points)
    cells = to_srgb(
        pooled(np.c_[seen, in_sun, seen / in_sun.clip(1e-4)], site.grid.parents).clip(0, 1)
    ).astype("f4")
    return {
        "colours": cells[:, :3],
        "truth": cells[:, 3:],
        "pld": pld(CpuOps(), site.points, seen),
        **tables_of(site.grid),
    }


class IpcdSource(StoredViews):
    def mixed(self, count: int) -> list[Sample]:
        return self.of_kind(None, count)

    def of_kind(self, kind: str | None, count: int) -> list[Sample]:
        return [_turned(view) for _, view in self.drawn(kind, count)]


def _turned(view: Sample) -> Sample:
    """About the vertical, by a whole number of the PLD's steps."""
    steps = int(torch.randint(view["pld"].shape[1], ()))
    angle = 2 * np.pi * steps / view["pld"].shape[1]
    turn = view["pld"].new_tensor(
        [[np.cos(angle), -np.sin(angle), 0], [np.sin(angle), np.cos(angle), 0], [0, 0, 1]]
    )
    places = {name: values @ turn for name, values in view.items() if name.startswith("places")}
    return view | places | {"pld": view["pld"].roll(steps, 1)}
