"""Clean samplings of a mesh. Each is (N, 6): positions in units of the point spacing, and normals."""

import numpy as np
from numpy.typing import NDArray
from scipy.spatial import KDTree
from scipy.spatial.transform import Rotation

from export.data.meshes import Triangles, areas_and_normals
from o3d_denoise.arrays import Floats, Indices

Samples = NDArray[np.float64]
OVERSAMPLING = 5


def spacing_of(triangles: Triangles, count: int) -> float:
    return float(np.sqrt(areas_and_normals(triangles)[0].sum() / count))


def scattered(triangles: Triangles, count: int, keep: int, rng: np.random.Generator) -> Samples:
    """A connected patch of `keep` points out of `count` independent ones."""
    areas, normals = areas_and_normals(triangles)
    face = np.repeat(np.arange(len(areas)), rng.multinomial(count, areas / areas.sum()))
    points = np.einsum("nc,ncd->nd", rng.dirichlet(np.ones(3), count), triangles[face])
    return _patch(np.c_[points / spacing_of(triangles, count), normals[face]], keep, rng)


def even(triangles: Triangles, count: int, keep: int, rng: np.random.Generator) -> Samples:
    """Poisson-disk points by weighted sample elimination (Yuksel 2015), many points a pass."""
    keep = min(keep, count)
    samples = scattered(triangles, OVERSAMPLING * count, OVERSAMPLING * keep, rng)
    samples[:, :3] /= OVERSAMPLING**0.5
    reach = 2 / (2 * 3**0.5) ** 0.5
    a, b = KDTree(samples[:, :3], balanced_tree=False).query_pairs(reach, output_type="ndarray").T
    distance = np.linalg.norm(samples[a, :3] - samples[b, :3], axis=1)
    closest = reach * 0.5 * (1 - OVERSAMPLING**-1.5)
    push = (1 - np.maximum(distance, closest) / reach) ** 8
    alive, tiebreak = np.ones(len(samples), bool), 1e-12 * (1 + rng.random(len(samples)))
    while (excess := int(alive.sum()) - keep) > 0:
        crowding = np.bincount(a, push, len(alive)) + np.bincount(b, push, len(alive))
        crowding = (crowding + tiebreak) * alive
        rank = len(alive) - min(excess, (excess + keep) // 4)
        doomed = crowding >= np.partition(crowding, rank)[rank]
        doomed[np.where(crowding[a] < crowding[b], a, b)] = False
        alive &= ~doomed
        left = alive[a] & alive[b]
        a, b, push = a[left], b[left], push[left]
    return samples[alive]


def scanned(
    triangles: Triangles, pitch: float, aspect: float, side: int, rng: np.random.Generator
) -> Samples:
    """What parallel rays along +z hit first, from a random side: at most `side`² points.

    Rays are `pitch` apart on average, and `aspect` times further between rows than within one.
    """
    return _seen(_posed(triangles, rng) / pitch, aspect, side)


def overlapped(triangles: Triangles, pitch: float, side: int, rng: np.random.Generator) -> Samples:
    """(N, 9): several scans of one place from different sides. Each point also has its ray's direction."""
    posed, scans = _posed(triangles, rng), []
    pitches = np.exp(rng.normal(0, 0.3, rng.choice([2, 2, 3, 4, 6])))
    pitches *= np.square(1 / pitches).sum() ** 0.5
    seen = _seen(posed / pitch, 1, side // 4)
    if len(seen):
        posed = posed - pitch * seen[np.argmin(np.square(seen[:, :2]).sum(1)), :3]
    widest = rng.choice([0.2, 2.3])
    for own in pitches:
        turn = Rotation.from_euler("xyz", [*rng.normal(0, 0.45, 2), rng.uniform(0, 2 * np.pi)]).as_matrix().T
        scan = _seen(posed @ turn / (pitch * own), np.exp(rng.uniform(0, widest)), int(side / own))
        scans.append(
            np.c_[own * scan[:, :3] @ turn.T, scan[:, 3:] @ turn.T, np.tile(turn[:, 2], (len(scan), 1))]
        )
    return np.concatenate(scans)


def gridded(triangles: Triangles, count: int, keep: int, rng: np.random.Generator) -> Samples:
    """About `count` points on a square grid along the axis that each face most looks along."""
    scaled = (triangles - triangles.min((0, 1))) / spacing_of(triangles, count) + rng.random(3)
    normals, parts = areas_and_normals(scaled)[1], []
    for axis in range(3):
        facing = abs(normals).argmax(1) == axis
        turned = np.roll(scaled[facing], 2 - axis, -1)
        face, ray, depth = _hits(turned[..., :2], turned[..., 2], np.full(2, int(scaled.max()) + 1))
        parts.append(np.c_[np.roll(np.c_[ray, depth], axis - 2, -1), normals[facing][face]])
    return _patch(np.concatenate(parts), keep, rng)


def vertices(triangles: Triangles, keep: int, rng: np.random.Generator) -> Samples:
    corners, first = np.unique(triangles.reshape(-1, 3), axis=0, return_index=True)
    normals = areas_and_normals(triangles)[1][first // 3]
    return _patch(np.c_[corners / spacing_of(triangles, len(corners)), normals], keep, rng)


def _posed(triangles: Triangles, rng: np.random.Generator) -> Triangles:
    """Turned at random, about one of its faces."""
    areas, _ = areas_and_normals(triangles)
    target = triangles[rng.choice(len(areas), p=areas / areas.sum())].mean(0)
    return (triangles - target) @ Rotation.random(None, rng).as_matrix()


def _seen(triangles: Triangles, aspect: float, side: int) -> Samples:
    cell = np.array([aspect**-0.5, aspect**0.5])
    size = (side / cell).astype(int)
    face, ray, depth = _hits(triangles[..., :2] / cell + size / 2, triangles[..., 2], size)
    order = np.argsort(depth)
    seen = order[np.unique(ray[order] @ [size[1], 1], return_index=True)[1]]
    return np.c_[(ray[seen] - size / 2) * cell, depth[seen], areas_and_normals(triangles[face[seen]])[1]]


def _patch(samples: Samples, keep: int, rng: np.random.Generator) -> Samples:
    distance = np.linalg.norm(samples[:, :3] - samples[rng.integers(len(samples)), :3], axis=1)
    return samples[np.sort(np.argsort(distance)[:keep])]


def _hits(pixels: Floats, depths: Floats, size: Indices) -> tuple[Indices, Indices, Floats]:
    """Face, pixel and depth of every whole pixel below `size` that a triangle (T, 3, 2) covers."""
    a, b, c = pixels.swapaxes(0, 1)
    first = np.ceil(np.minimum(np.minimum(a, b), c)).clip(0, size).astype(int)
    span = np.ceil(np.maximum(np.maximum(a, b), c)).clip(0, size).astype(int) - first
    counts = span.prod(1)
    face = np.repeat(np.arange(len(counts)), counts)
    within = np.arange(len(face)) - np.repeat(np.cumsum(counts) - counts, counts)
    ray = first[face] + np.stack(np.divmod(within, span[face, 1]), 1)
    x, y = np.moveaxis(pixels[face] - ray[:, None], -1, 0)
    weights = np.roll(x, 1, 1) * np.roll(y, -1, 1) - np.roll(x, -1, 1) * np.roll(y, 1, 1)
    hit = ((weights >= 0).all(1) | (weights <= 0).all(1)) & weights.any(1)
    face, ray, weights = face[hit], ray[hit], weights[hit]
    return face, ray, (weights * depths[face]).sum(1) / weights.sum(1)
