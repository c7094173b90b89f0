"""Clean crops of the library's clouds, on whichever device holds it."""

import math

import torch
from torch import Tensor

from export.data.draws import Draws
from export.data.library import Library

BACKDROP_SHARE = 0.4
THINNED_SHARE = 0.2


class Cuts(Draws):
    def __init__(self, library: Library, device: torch.device) -> None:
        super().__init__(device)
        self.library = {key: torch.as_tensor(value, device=device) for key, value in library.items()}

    def _cut(self, sampling: str, count: int, size: int) -> tuple[Tensor, Tensor, Tensor]:
        """Cut by clean position, so that the noisy and the clean crop hold the same points."""
        chosen = torch.randint(len(self.library[sampling]), (count,), device=self.device)
        clouds = self.library[sampling][chosen]
        if sampling in ("camera", "lidar"):
            backed = self._with_backdrop(clouds, 1.48 if sampling == "lidar" else 1.3)
            clouds = torch.where(self._chance(count, BACKDROP_SHARE), backed, clouds)
        centres = self._one_point_of(clouds)
        offsets = clouds[..., :3] - centres
        distance = offsets.square().sum(-1, keepdim=True)
        if sampling in ("scattered", "camera", "lidar", "overlapped"):
            # Lost returns, and density that falls across the crop.
            lost = 0.7 * (offsets @ (0.3 * self._normal(count, 3, 1)) + self._normal(count, 1, 1)).sigmoid()
            distance += 1e6 * (torch.rand_like(lost) < lost * self._chance(count, THINNED_SHARE))
        nearest = distance.nan_to_num(math.inf).topk(size, 1, largest=False, sorted=False).indices
        crops = clouds.take_along_dim(nearest, 1)
        return crops[..., :3] - centres, crops[..., 3:], chosen

    def _with_backdrop(self, views: Tensor, steepest: float) -> Tensor:
        """Floors and walls fill most real scans, so a plane hides part of the shape, or all of it."""
        count = len(views)
        tilt, turn = self._uniform(count, 0, steepest), self._uniform(count, 0, 2 * math.pi)
        turn = torch.where(
            self._chance(count, 0.4), math.pi / 2 + 0.1 * turn.sin(), turn
        )  # level with the rows
        normal = torch.cat([tilt.sin() * turn.cos(), tilt.sin() * turn.sin(), tilt.cos()], -1)
        behind = (views[..., :3] - self._one_point_of(views)) @ normal.mT + self._uniform(count, 0, 20)
        depth = views[..., 2:3] - behind / normal[..., 2:]
        plane = torch.cat([views[..., :2], depth, normal.expand(-1, views.shape[1], -1)], -1)
        return torch.where(behind > 0, plane, views)

    def _one_point_of(self, clouds: Tensor) -> Tensor:
        filled = clouds[..., :1].isfinite().sum(1, keepdim=True)
        return clouds[..., :3].take_along_dim((self._uniform(len(clouds), 0, 1) * filled).long(), 1)
