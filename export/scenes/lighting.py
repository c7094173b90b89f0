"""Ray-traced sun, sky and one bounce. All light is relative to that on open, level ground."""

from typing import Any

import numpy as np
from scipy.spatial import cKDTree

from export.scenes.world import Hits, World
from o3d_denoise.arrays import Floats

SUN_RADIUS = 0.0047  # radians
PROBE_RAYS, POINTS_A_PROBE = 24, 10
LIFT = 0.02
THROUGH_LEAVES = 0.35
SKY_AT_HITS = 0.55
# The columns of a point's light.
DIRECT, SKY, SUN_BOUNCE, SKY_BOUNCE = slice(0, 1), slice(1, 2), slice(2, 5), slice(5, 8)


def shade(light: Any, sky_share: Any) -> Any:
    """(N, 3) from light (N, 8), for arrays and tensors alike."""
    from_sun, from_sky = light[:, DIRECT] + light[:, SUN_BOUNCE], light[:, SKY] + light[:, SKY_BOUNCE]
    return (1 - sky_share) * from_sun + sky_share * (from_sky + 0.03)


class Lighting:
    """The sky and the bounce vary slowly, so they are traced at a sample of the points and spread."""

    def __init__(self, world: World, hits: Hits, spacing: float, rng: np.random.Generator) -> None:
        self._world, self._hits, self._rng = world, hits, rng
        chosen = rng.permutation(len(hits))[: max(4, len(hits) // POINTS_A_PROBE)]
        probes = hits[chosen]
        # Leaves face every way, so only their place counts.
        places = np.c_[hits.points / spacing, 8 * hits.normals * ~world.is_leafy[hits.faces, None]]
        self._near = cKDTree(places[chosen], 24, balanced_tree=False).query(places, 4, eps=1)[1]
        directions = self._cosine_directions(probes.normals)
        origins = (probes.points + LIFT * probes.normals).repeat(PROBE_RAYS, 0)
        seen, self._met = world.rays.cast(origins, directions)
        self._seen, self._sky = seen[self._met], ~self._met & (directions[:, 2] > 0)

    def under(self, sun: Floats, softness: float = 1, rays: int = 3) -> Floats:
        """(N, 8). `softness` widens the sun, as haze and wind do."""
        gathered = np.zeros((len(self._met), 7), np.float32)
        colours = self._world.face_colours[self._seen.faces]
        gathered[:, 0] = self._sky
        gathered[self._met, 1:] = np.c_[
            colours * self._direct(self._seen, sun, 0, 1)[:, None], SKY_AT_HITS * colours
        ]
        probes = gathered.reshape(-1, PROBE_RAYS, 7).mean(1)
        direct = self._direct(self._hits, sun, SUN_RADIUS * softness, rays)
        return np.c_[direct, sum(probes[column] for column in self._near.T) / 4]

    def _direct(self, hits: Hits, sun: Floats, radius: float, rays: int) -> Floats:
        cosine = hits.normals @ sun / sun[2]
        cosine = np.where(cosine < 0, -THROUGH_LEAVES * cosine * self._world.is_leafy[hits.faces], cosine)
        rows, light = np.flatnonzero(cosine), np.zeros(len(hits), np.float32)
        origins = hits.points[rows] + LIFT * sun
        for _ in range(rays):
            directions = sun + 0.5 * radius * self._rng.standard_normal(origins.shape, np.float32)
            light[rows] += self._world.rays.is_open(origins, directions) * cosine[rows] / rays
        return light

    def _cosine_directions(self, normals: Floats) -> Floats:
        """A normal plus an even spread over the sphere, turned a little differently for each probe."""
        z = 1 - 2 * (np.arange(PROBE_RAYS) + self._rng.random((len(normals), 1))) / PROBE_RAYS
        angle = np.arange(PROBE_RAYS) * np.pi * (3 - 5**0.5) + self._rng.uniform(0, 7, (len(normals), 1))
        spread = np.stack([np.sqrt(1 - z * z) * np.cos(angle), np.sqrt(1 - z * z) * np.sin(angle), z], -1)
        directions = (normals[:, None] + 0.999 * spread).reshape(-1, 3)
        return directions / np.linalg.norm(directions, axis=1, keepdims=True)
