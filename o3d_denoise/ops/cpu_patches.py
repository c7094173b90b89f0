"""The operators of `patches`, in NumPy and SciPy."""

import numpy as np

from o3d_denoise.arrays import Array, Floats, Indices, Mask
from o3d_denoise.denoising.plan import GAUGE_RANK, PATCH_POINTS
from o3d_denoise.ops import patches as limits
from o3d_denoise.ops.neighbours import NeighbourIndex
from o3d_denoise.ops.patches import Cover, Patches

_BLOCK = 512


class CpuPatchOps:
    def uncovered(self, points: Floats, unit: Floats, strays: Mask) -> Cover:
        return Cover(points, unit, points.copy(), strays * np.uint64(2**64 - 1))

    def count_waiting(self, cover: Cover) -> int:
        return len(_waiting(cover))

    def farthest(self, cover: Cover, count: int) -> Indices:
        """Runs of points in spatial order have small boxes, and a new seed changes only those near it."""
        rows = _waiting(cover)
        rows = np.pad(rows, (0, -len(rows) % _BLOCK), "edge").reshape(-1, _BLOCK)
        points, weights = cover.points[rows], cover.unit[rows].astype(np.float64).clip(1e-150) ** -2
        low, high, lightest = points.min(1), points.max(1), weights.min(1)
        scores, best = np.full(rows.shape, np.inf), np.full(len(rows), np.inf)
        seeds = [rows.flat[(points @ limits.FIRST_SEED_TOWARDS).argmax()]]
        while len(seeds) < count:
            seed = cover.points[seeds[-1]]
            near = np.flatnonzero(np.square(seed.clip(low, high) - seed).sum(1) * lightest < best)
            offsets = points[near] - seed
            scores[near] = np.minimum(
                scores[near], np.einsum("bnd,bnd->bn", offsets, offsets) * weights[near]
            )
            best[near] = scores[near].max(1)
            block = best.argmax()
            seeds.append(rows[block, scores[block].argmax()])
        return np.array(seeds, np.int32)

    def cut_patches(self, cover: Cover, seeds: Indices, reach: float, scale: float) -> Patches:
        centres = cover.points[seeds]
        found = NeighbourIndex(cover.points).nearest(centres, PATCH_POINTS)
        members, distances = np.where(found[0] < len(cover.points), found[0], -1).T, found[1].T
        gauge = np.minimum(distances[:, GAUGE_RANK - 1], limits.WIDEST_GAUGE * cover.unit[seeds])
        radius = np.minimum(distances[:, -1], limits.WIDEST_RADIUS * gauge).clip(1e-37)[:, None]
        scales = gauge.astype(np.float64).clip(1e-37) / reach
        scales[(scales < scale * limits.NEAR_REACH) & (scale < scales * limits.NEAR_REACH)] = scale
        points = (cover.points[members] - centres[:, None]) / scales[:, None, None]
        points = np.where(members[..., None] < 0, np.inf, points).clip(
            -limits.OUT_OF_SIGHT, limits.OUT_OF_SIGHT
        )
        depths = (1 - np.minimum(distances, radius) / radius).astype(np.float32)
        claims = _claim(depths) | np.arange(depths.size, dtype=np.uint64).reshape(depths.shape)
        claims[depths == 0] = 0
        np.maximum.at(cover.claims, members.ravel(), claims.ravel())
        scales[depths[:, limits.FEWEST_MEMBERS - 1] == 0] = 0
        return Patches(points.astype(np.float32, order="C"), members, claims, scales)

    def stitch(self, cover: Cover, patches: Patches, results: Floats) -> None:
        won = np.nonzero((patches.claims > 0) & (cover.claims[patches.members] == patches.claims))
        rows = patches.members[won]
        moves = (results[won] - patches.points[won]) * patches.scales[won[0], None]
        moves[~np.isfinite(moves).all(1)] = 0
        longest = limits.LONGEST_MOVE * cover.unit[rows].astype(np.float64)
        moves *= (longest / np.maximum(np.linalg.norm(moves, axis=1), longest + 1e-300))[:, None]
        cover.after[rows] = cover.points[rows] + moves


def _claim(depths: Array) -> Array:
    return depths.view(np.uint32).astype(np.uint64) << np.uint64(32)


def _waiting(cover: Cover) -> Indices:
    return np.flatnonzero(cover.claims < _claim(np.array([limits.WELL_INSIDE], np.float32)))
