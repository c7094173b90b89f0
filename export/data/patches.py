"""Crops as the patch pipeline cuts them: a noisy seed at the origin, then its nearest points in order."""

import torch

from export.data.crops import Crops, CropSource
from export.data.library import FEWEST_POINTS

SHARES = {"even": 0.59, "dense": 0.29, "scattered": 0.04, "camera": 0.04, "lidar": 0.04}
MARGIN = 1.5
MERGES = {1: 0.5, 2: 0.5}


class PatchSource(CropSource):
    kinds, merges = SHARES, MERGES

    def of_kind(self, kind: str, count: int, merged: int = 1) -> Crops:
        size = merged * self.size
        wide = self._pairs(kind, count, min(int(MARGIN * size), FEWEST_POINTS))
        seeds = wide.noisy.take_along_dim(
            wide.clean.square().sum(-1, keepdim=True).argmin(1, keepdim=True), 1
        )
        members = (wide.noisy - seeds).square().sum(-1, keepdim=True).topk(size, 1, largest=False).indices
        turn, triangle = torch.linalg.qr(self._normal(count, 3, 3))
        turn = turn * triangle.diagonal(0, 1, 2).sign()[:, None]  # makes all rotations equally likely
        parts = wide.noisy - seeds, wide.clean - seeds, wide.normals
        noisy, clean, normals = (part.take_along_dim(members, 1) @ turn for part in parts)
        return Crops(noisy, clean, normals, wide.emphasis)
