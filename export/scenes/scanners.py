"""How a scene becomes a cloud: sampled all round, or with the faults of a real survey."""

from dataclasses import dataclass

import numpy as np
from scipy.spatial import cKDTree

from export.scenes.lighting import Lighting
from export.scenes.world import Hits, World
from o3d_denoise.arrays import Floats, Indices, Mask
from o3d_denoise.intrinsic.sun import Sun, sky_directions

LEAF_SHARE = 0.35  # of the leaves' area that is sampled, or crowns would hold most of the points
ALTITUDE = 70.0


@dataclass
class Window:
    centre: Floats
    half: float

    def holds(self, points: Floats) -> Mask:
        return abs(points[..., :2] - self.centre).max(-1) < self.half


@dataclass
class Capture:
    """Where the points are, and the places that their colours were taken from."""

    points: Floats
    coloured_from: Hits
    spacing: float

    def __getitem__(self, rows: Indices) -> "Capture":
        return Capture(self.points[rows], self.coloured_from[rows], self.spacing)


@dataclass
class Shot:
    points: Floats
    albedo: Floats
    materials: Indices
    lights: list[Floats]  # (N, 8) for each sun


def all_round(world: World, window: Window, spacing: float, rng: np.random.Generator) -> Capture:
    """Every surface that some part of the sky can see, at random."""
    low, high = world.triangles[..., :2].min(1), world.triangles[..., :2].max(1)
    near = ((high > window.centre - window.half) & (low < window.centre + window.half)).all(1)
    faces = np.flatnonzero(near)
    faces = faces.repeat(
        rng.poisson(world.areas[faces] * np.where(world.is_leafy[faces], LEAF_SHARE, 1) / spacing**2)
    )
    weights = rng.dirichlet(np.ones(3), len(faces)).astype(np.float32)
    hits = Hits(np.einsum("nc,ncd->nd", weights, world.triangles[faces]), world.normals[faces], faces)
    hits = hits[window.holds(hits.points)]
    is_leaf = world.is_leafy[hits.faces]
    hits.normals[is_leaf & (hits.normals[:, 2] < 0)] *= -1
    is_hidden = ~is_leaf
    for direction in sky_directions(13)[::-1][[0, 5, 6, 7, 10, 11, 12]]:
        rows = np.flatnonzero(is_hidden & (hits.normals @ direction > 0.05))
        is_hidden[rows] = ~world.rays.is_open(hits.points[rows] + 0.02 * hits.normals[rows], direction)
    return Capture(hits.points[~is_hidden], hits[~is_hidden], spacing)


def drone(world: World, window: Window, spacing: float, rng: np.random.Generator) -> Capture:
    """Only what shows from the air. Crowns are often lost, and leave holes and shadows behind."""
    loses_trees, leaves_holes, obliqueness = rng.random() < 0.65, rng.random() < 0.65, rng.uniform(0.05, 0.45)
    targets = _pattern(world, window, spacing, rng)
    views = np.c_[rng.normal(0, obliqueness, (len(targets), 2)), np.ones(len(targets))]
    views /= np.linalg.norm(views, axis=1, keepdims=True)
    hits, met = (world.rays_past_trees if loses_trees else world.rays).cast(
        targets + ALTITUDE * views, -views
    )
    hits = hits[met & window.holds(hits.points)]
    if loses_trees and leaves_holes:
        hits = hits[
            world.rays.is_open(hits.points + np.array([0, 0, 0.05]), np.array([*rng.normal(0, 0.1, 2), 1]))
        ]
    shift = rng.normal(0, 0.4 * spacing, 3) * [1, 1, 0]
    return Capture(hits.points + shift, hits, spacing)


def lidar(world: World, window: Window, spacing: float, rng: np.random.Generator) -> Capture:
    """Few walls, returns from inside crowns, and colours from a separate photograph that leans."""
    targets, beam = _pattern(world, window, spacing, rng), np.array([*rng.normal(0, 0.12, 2), 1])
    hits, met = world.rays.cast(targets + ALTITUDE * beam, -beam / np.linalg.norm(beam))
    for _ in range(4):
        rows = np.flatnonzero(met & world.is_leafy[hits.faces] & (rng.random(len(hits)) < 0.55))
        deeper, met[rows] = world.rays.cast(hits.points[rows] - 0.3 * beam, -beam / np.linalg.norm(beam))
        hits.points[rows], hits.faces[rows] = deeper.points, deeper.faces
    points, lean = hits.points[met & window.holds(hits.points)], np.array([*rng.normal(0, 0.08, 2), 1])
    below = np.c_[points[:, :2] + rng.normal(0, 0.8 * spacing, 2), world.ground.height(points)]
    seen, met = world.rays.cast(below + ALTITUDE * lean, -lean / np.linalg.norm(lean))
    return Capture(points[met], seen[met], spacing)


def handheld(world: World, window: Window, spacing: float, rng: np.random.Generator) -> Capture:
    """One frame of a depth camera that looks at the window from close by."""
    aim, side = np.array([*window.centre, 1]), int(2 * window.half / spacing)
    back = Sun(rng.uniform(0, 360), rng.uniform(15, 70)).direction
    right = np.cross([0, 0, 1], back) / np.hypot(*back[:2])
    u, v = np.indices((side, side)).reshape(2, -1, 1) / side - 0.5
    rays = u * right + v * np.cross(back, right) - back
    hits, met = world.rays.cast(
        aim + 2 * window.half * back, rays / np.linalg.norm(rays, axis=1, keepdims=True)
    )
    return Capture(hits.points[met], hits[met], spacing)


def capture(scanner: str, world: World, window: Window, spacing: float, rng: np.random.Generator) -> Capture:
    return {"all round": all_round, "drone": drone, "lidar": lidar, "handheld": handheld}[scanner](
        world, window, spacing, rng
    )


def with_gaps(taken: Capture, world: World, rng: np.random.Generator) -> Capture:
    """Holes with ragged edges, and a density that varies."""
    (x, y, _), metres = taken.points.T, taken.spacing * rng.uniform(600, 3000)
    is_kept = world.palette.noise(0, x, y, metres) > rng.uniform(-3.5, -0.8)
    thinning = rng.uniform(0, 0.8) * rng.random() / (1 + np.exp(2 * world.palette.noise(2, x, y, metres)))
    return taken[np.flatnonzero(is_kept & (rng.random(len(x)) > thinning))]


def shoot(
    world: World, taken: Capture, suns: list[Floats], has_faults: bool, rng: np.random.Generator
) -> Shot:
    hits, spacing = taken.coloured_from, taken.spacing
    lighting, materials = Lighting(world, hits, spacing, rng), world.materials(hits)
    softness = np.exp(rng.uniform(0, 2.2) * rng.random()) if has_faults else 1
    lights = [lighting.under(sun, softness, 1 + (softness * 0.05 > spacing / 2) * 3) for sun in suns]
    shot = Shot(
        taken.points.astype(np.float64), world.albedo(hits, materials, spacing / 2), materials, lights
    )
    if has_faults:
        _smear(shot, hits.points, spacing, rng)
    return shot


def _smear(shot: Shot, colour_places: Floats, spacing: float, rng: np.random.Generator) -> None:
    """Blurs the colours, rounds the shapes off, and adds noise to the positions."""
    distances, near = cKDTree(colour_places, 24, balanced_tree=False).query(colour_places, 7, eps=0.5)
    weights = np.exp(-0.5 * (distances / (spacing * rng.uniform(0.3, 1.3))) ** 2).astype(np.float32)
    weights /= weights.sum(1, keepdims=True)

    def blurred(values: Floats) -> Floats:
        return np.einsum("nk,nkc->nc", weights, values[near])

    shot.albedo, shot.lights = blurred(shot.albedo), [blurred(light) for light in shot.lights]
    rounding = (blurred(shot.points - shot.points[0]) + shot.points[0] - shot.points).clip(-spacing, spacing)
    shot.points += rng.uniform(0, 0.6) * rounding + rng.normal(
        0, spacing * rng.uniform(0.02, 0.3), shot.points.shape
    )


def _pattern(world: World, window: Window, spacing: float, rng: np.random.Generator) -> Floats:
    """Places on the ground, in rows that are more or less regular."""
    aspect = np.exp(rng.normal(0, 0.2))
    axes = (np.arange(-window.half, window.half, step) for step in (spacing * aspect, spacing / aspect))
    places = np.stack(np.meshgrid(*axes), -1).reshape(-1, 2) + window.centre
    places += rng.normal(0, spacing * rng.uniform(0.05, 0.7), places.shape)
    return np.c_[places, world.ground.height(places)]
