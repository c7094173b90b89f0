"""A lawn, a path and two sheds, lit by exact geometry. It shares no code with the scene generator."""

from functools import cache

import numpy as np

from o3d_denoise import Sun
from o3d_denoise.intrinsic.colour import to_srgb

SUN = Sun(230, 38)
SHEDS = np.array([[[-7, -6, 0], [-2, -2, 4]], [[1, 2, 0], [4, 8, 3]]], float)
SKY_SHARE = np.array([0.15, 0.25, 0.42])


@cache
def surfaces(count=30_000, half=13.0):
    """Points, normals and linear albedo."""
    rng, density = np.random.default_rng(0), count / (4 * half * half + 160)
    ground = np.c_[
        rng.uniform(-half, half, (int(density * 4 * half * half), 2)),
        np.zeros(int(density * 4 * half * half)),
    ]
    ground = ground[~((ground[:, None] >= SHEDS[:, 0]) & (ground[:, None] <= SHEDS[:, 1])).all(2).any(1)]
    colours = np.where(
        abs(ground[:, :1] - 0.3 * ground[:, 1:2] - 5) < 2, [0.36, 0.35, 0.33], [0.14, 0.24, 0.06]
    )
    parts = [(ground, np.tile([0, 0, 1.0], (len(ground), 1)), colours)]
    for shed in SHEDS:
        for axis, side in ((0, 0), (0, 1), (1, 0), (1, 1), (2, 1)):
            sizes = shed[1] - shed[0]
            points = rng.uniform(*shed, (int(density * sizes.prod() / sizes[axis]), 3))
            points[:, axis] = shed[side, axis]
            colour = [0.4, 0.18, 0.12] if axis == 2 else [0.5, 0.46, 0.38]
            parts.append(
                (
                    points,
                    np.tile(np.eye(3)[axis] * (2 * side - 1), (len(points), 1)),
                    np.tile(colour, (len(points), 1)),
                )
            )
    points, normals, albedo = map(np.concatenate, zip(*parts, strict=True))
    return points, normals, albedo * np.exp(rng.normal(0, 0.04, (len(points), 1)))


def direct(sun=SUN, **size):
    points, normals, _ = surfaces(**size)
    steps = (SHEDS[None] - (points + 1e-6 * normals)[:, None, None]) / sun.direction
    enters, leaves = steps.min(2).max(2), steps.max(2).min(2)
    return (normals @ sun.direction / sun.direction[2]).clip(0) * ~((enters < leaves) & (leaves > 0)).any(1)


def cloud(sun=SUN, **size):
    """(N, 6), in sRGB. With no sun, the albedo itself."""
    points, normals, albedo = surfaces(**size)
    shade = (
        (1 - SKY_SHARE) * direct(sun, **size)[:, None] + SKY_SHARE * (0.6 + 0.4 * normals[:, 2:])
        if sun
        else 1
    )
    return np.c_[points, to_srgb((albedo * shade).clip(0, 1))]


def psnr(first, second):
    return -10 * np.log10(np.mean(np.square(first[:, -3:] - second[:, -3:])) + 1e-12)
