"""Training pairs, cut from the library and given noise on whichever device holds it.

Lengths are in point spacings. Scans look along +z.
"""

import math
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import torch
from torch import Tensor

from export.data.library import Library

BACKDROP_SHARE = 0.4
THINNED_SHARE = 0.2
RELIEF_SHARE = 0.4
WAVES = 64


class Crops(NamedTuple):
    noisy: Tensor  # (B, N, 3)
    clean: Tensor  # (B, N, 3)
    normals: Tensor  # (B, N, 3), scaled by how much more than other errors one along them counts
    # (B, 2): the extra weight of ripples, and of the error that a whole crop shares, which shrinks curves
    emphasis: Tensor


class Kind(NamedTuple):
    share: float
    clean_share: float  # of its crops, which teach the network to do no harm
    make: Callable[[int, int], Crops]


class CropSource:
    def __init__(self, library: Library, size: int, device: torch.device) -> None:
        self.library = {key: torch.as_tensor(value, device=device) for key, value in library.items()}
        self.size, self.device = size, device
        self.kinds = {
            "even": Kind(0.59, 0.05, self._even),
            "scattered": Kind(0.09, 0.35, partial(self._white, "scattered", 3)),
            "gridded": Kind(0.05, 0.5, partial(self._white, "gridded", 1)),
            "vertices": Kind(0.02, 1, partial(self._white, "vertices", 1)),
            "camera": Kind(0.155, 0.07, self._camera),
            "lidar": Kind(0.07, 0.1, self._lidar),
            "foliage": Kind(0.025, 0.07, self._foliage),
        }

    def mixed(self, count: int) -> Crops:
        """Every kind in its share, as nearly as `count` allows.

        Half the batches hold half as many crops of twice the size, which strong noise needs.
        """
        merged = 2 if count % 2 == 0 and torch.rand(()) < 0.5 else 1
        count //= merged
        ends = torch.tensor([kind.share for kind in self.kinds.values()]).cumsum(0)[:-1]
        counts = torch.bucketize((torch.arange(count) + torch.rand(())) / count, ends).bincount()
        parts = [
            self.of_kind(kind, n, merged) for kind, n in zip(self.kinds, counts.tolist(), strict=False) if n
        ]
        return Crops(*map(torch.cat, zip(*parts, strict=True)))

    def of_kind(self, kind: str, count: int, merged: int = 1) -> Crops:
        return self._pairs(kind, count, merged * self.size)

    def _pairs(self, kind: str, count: int, size: int) -> Crops:
        crops = self.kinds[kind].make(count, size)
        return crops._replace(
            noisy=torch.where(self._chance(count, self.kinds[kind].clean_share), crops.clean, crops.noisy)
        )

    def _even(self, count: int, size: int) -> Crops:
        """White noise of 0.5% to 2.8% of the shape's radius, and now and then much less."""
        clean, normals, chosen = self._cut("even", count, size)
        sigma = self._uniform(count, 0.005, 0.028) * self.library["even_radius"][chosen, None, None]
        sigma = torch.where(self._chance(count, 0.07), self._log_uniform(count, 0.04, 0.5), sigma)
        return Crops(
            clean + sigma.clamp(max=4.5) * torch.randn_like(clean),
            clean,
            0.7 * normals,
            self._constant(count, 0, 12),
        )

    def _white(self, sampling: str, strongest: float, count: int, size: int) -> Crops:
        clean, normals, _ = self._cut(sampling, count, size)
        sigma = self._log_uniform(count, 0.08, strongest)
        return Crops(
            clean + sigma * torch.randn_like(clean), clean, 2.5 * normals, self._constant(count, 1, 12)
        )

    def _camera(self, count: int, size: int) -> Crops:
        """A depth camera errs along the ray: waves of mixed lengths and white noise, often in steps."""
        clean, normals, _ = self._cut("camera", count, size)
        height, white = self._log_uniform(count, 0.15, 1.8), self._uniform(count, 0, 0.4)
        depth = clean[..., 2:] + height * (
            self._waves(clean, 0.6, 2.6) + white * torch.randn_like(clean[..., 2:])
        )
        # With neither steps nor grain, waves are no different from the relief of a good scan.
        in_steps = (white < 0.15) | self._chance(count, 0.4)
        depth = torch.where(in_steps, self._rounded(depth, height * self._uniform(count, 0.8, 5)), depth)
        return Crops(torch.cat([clean[..., :2], depth], -1), clean, normals, self._constant(count, 4, 1))

    def _lidar(self, count: int, size: int) -> Crops:
        """Rows with range noise and pointing error. Some are stored on a grid, some show fine relief."""
        clean, normals, _ = self._cut("lidar", count, size)
        relief = self._log_uniform(count, 0.1, 0.7) * self._chance(count, RELIEF_SHARE)
        clean[..., 2:] += relief * self._waves(clean, 1.8, 4)
        sigma = torch.where(
            relief > 0, self._log_uniform(count, 0.02, 0.2), self._log_uniform(count, 0.06, 2)
        )
        error = sigma * torch.randn_like(clean)
        error[..., :2] *= self._uniform(count, 0, 1) ** 3
        turn = torch.linalg.qr(self._normal(count, 3, 3)).Q
        stored = self._rounded((clean + error) @ turn, self._uniform(count, 0.1, 0.6)) @ turn.mT
        noisy = torch.where(self._chance(count, 0.3) & (relief == 0), stored, clean + error)
        return Crops(noisy, clean, 1.5 * normals, self._constant(count, 1, 12))

    def _foliage(self, count: int, size: int) -> Crops:
        """Returns from inside a tree's crown lie on no surface, and must stay where they are."""
        ground, normals, _ = self._cut("camera", count, size)
        ground[..., :2] += self._uniform(count, 0, 0.5) * torch.randn_like(ground[..., :2])
        radius = self._uniform(count, 4, 24)
        centre = 7 * self._normal(count, 1, 2)
        dome = 1 - ((ground[..., :2] - centre) / radius).square().sum(-1, keepdim=True)
        leaf = (dome > 0) & (torch.rand_like(dome) < self._uniform(count, 0.4, 1))
        inward = torch.rand_like(dome) ** self._uniform(count, 1, 3)
        height = radius * (self._uniform(count, 0, 1) + 1.5 * dome.abs().sqrt() * (1 - inward))
        ground[..., 2:] -= leaf * height
        error = self._log_uniform(count, 0.03, 0.3) * torch.randn_like(ground)
        return Crops(ground + error, ground, 1.5 * normals * ~leaf, self._constant(count, 0, 0))

    def _cut(self, sampling: str, count: int, size: int) -> tuple[Tensor, Tensor, Tensor]:
        """Cut by clean position, so that the noisy and the clean crop hold the same points."""
        chosen = torch.randint(len(self.library[sampling]), (count,), device=self.device)
        clouds = self.library[sampling][chosen]
        if sampling in ("camera", "lidar"):
            clouds = torch.where(self._chance(count, BACKDROP_SHARE), self._with_backdrop(clouds), clouds)
        centres = self._one_point_of(clouds)
        offsets = clouds[..., :3] - centres
        distance = offsets.square().sum(-1, keepdim=True)
        if sampling in ("scattered", "camera", "lidar"):
            # Lost returns, and density that falls across the crop.
            lost = 0.7 * (offsets @ (0.3 * self._normal(count, 3, 1)) + self._normal(count, 1, 1)).sigmoid()
            distance += 1e6 * (torch.rand_like(lost) < lost * self._chance(count, THINNED_SHARE))
        nearest = distance.nan_to_num(math.inf).topk(size, 1, largest=False, sorted=False).indices
        crops = clouds.take_along_dim(nearest, 1)
        return crops[..., :3] - centres, crops[..., 3:], chosen

    def _with_backdrop(self, views: Tensor) -> Tensor:
        """Floors and walls fill most real scans, so a plane hides part of the shape, or all of it."""
        count = len(views)
        tilt, turn = self._uniform(count, 0, 1.3), self._uniform(count, 0, 2 * math.pi)
        normal = torch.cat([tilt.sin() * turn.cos(), tilt.sin() * turn.sin(), tilt.cos()], -1)
        behind = (views[..., :3] - self._one_point_of(views)) @ normal.mT + self._uniform(count, 0, 20)
        depth = views[..., 2:3] - behind / normal[..., 2:]
        plane = torch.cat([views[..., :2], depth, normal.expand(-1, views.shape[1], -1)], -1)
        return torch.where(behind > 0, plane, views)

    def _one_point_of(self, clouds: Tensor) -> Tensor:
        filled = clouds[..., :1].isfinite().sum(1, keepdim=True)
        return clouds[..., :3].take_along_dim((self._uniform(len(clouds), 0, 1) * filled).long(), 1)

    def _waves(self, points: Tensor, shortest: float, longest: float) -> Tensor:
        """(B, N, 1): a field over x and y with variance 1, and a correlation length in the bounds."""
        count = len(points)
        length = self._uniform(count, shortest, longest) * self._uniform(count, 1, 2) ** self._normal(
            count, 1, WAVES
        )
        frequency = self._normal(count, 2, WAVES) * (0.25 * self._normal(count, 2, 1)).exp() / length
        phase = 2 * math.pi * torch.rand(count, 1, WAVES, device=self.device)
        return (points[..., :2] @ frequency + phase).cos().sum(-1, keepdim=True) * (2 / WAVES) ** 0.5

    def _rounded(self, values: Tensor, step: Tensor) -> Tensor:
        offset = self._uniform(len(values), 0, 1)
        return ((values / step + offset).round() - offset) * step

    def _uniform(self, count: int, low: float, high: float) -> Tensor:
        return low + (high - low) * torch.rand(count, 1, 1, device=self.device)

    def _log_uniform(self, count: int, low: float, high: float) -> Tensor:
        return self._uniform(count, math.log(low), math.log(high)).exp()

    def _chance(self, count: int, probability: float) -> Tensor:
        return self._uniform(count, 0, 1) < probability

    def _normal(self, *shape: int) -> Tensor:
        return torch.randn(shape, device=self.device)

    def _constant(self, count: int, *row: float) -> Tensor:
        return torch.tensor(row, dtype=torch.float32, device=self.device).expand(count, -1)
