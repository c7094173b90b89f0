"""A scene's materials: a real texture, a colour, and stains at the scale of metres."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from export.scenes.assets import TEXTURE_SIDE, Assets
from o3d_denoise.arrays import Floats, Indices
from o3d_denoise.intrinsic.colour import to_linear

NOISE_SIDE = 256
# For each use: texture classes, usual sRGB colours, how often the texture's own is kept, and staining.
USES = {
    "grass": ("grass ground", "5c7a2e 7a9a3c 4c6438 8c9058 66704c 98a850 3c5428 a09a64", 0.15, 0.3),
    "soil": ("ground gravel rock", "8a7458 b0a084 5c4c3c d0c4ac 9c8c80 74685c", 0.4, 0.22),
    "road": (
        "asphalt concrete gravel",
        "787878 9c9a9c 8c8c90 58585c b4b0ac d0c8bc 6c7074 a8a4a4 484848",
        0.12,
        0.1,
    ),
    "paving": ("paving concrete stone tiles", "a8a49c c8c0b4 9c7868 808080 dcd8d0", 0.6, 0.1),
    "wall": (
        "bricks plaster siding concrete stone wood facade",
        "e0dcd0 c8b898 b0b0b0 f0ece4 a06850",
        0.6,
        0.08,
    ),
    "roof": ("roofing metal", "a06450 585860 80706c 8c8c90 b87858 c8c8c8 645850 44484c", 0.35, 0.12),
    "leaf": ("grass", "4c6c2c 3c5830 6c8c3c 587048 34482c 88a044 90783c", 0.0, 0.2),
    "bark": ("bark wood", "5c4c3c 786c5c", 0.7, 0.1),
    "water": ("plaster", "384848 4c5c50 405870 50b0d0 686040", 0.0, 0.1),
    "solar": ("solar", "283050 303440", 0.5, 0.02),
    "snow": ("snow", "e8ecf0", 0.5, 0.04),
    "paint": (
        "paint metal plaster",
        "f0f0f0 202428 a02028 284890 909498 e0c030 306848 70a0d0 1c2848",
        0.1,
        0.03,
    ),
    "any": ("", "808080", 1.0, 0.05),
}


@dataclass
class Material:
    colour: Floats
    pattern: Floats  # the texture over its mean
    metres: float  # that the texture spans
    angle: float
    stains: Floats  # (3, 3): from the three noise fields to log colour
    stain_metres: float
    rows: tuple[float, float]  # the pitch and depth of furrows or mowing stripes
    windows: tuple[float, float, float] | None = None  # their pitch, and their share of width and height


class Palette:
    def __init__(self, assets: Assets, rng: np.random.Generator) -> None:
        self.materials: list[Material] = []
        self._assets, self._rng = assets, rng
        frequency = np.hypot(*np.meshgrid(np.fft.rfftfreq(NOISE_SIDE), np.fft.fftfreq(NOISE_SIDE)))
        spectrum = np.fft.rfft2(rng.normal(size=(3, NOISE_SIDE, NOISE_SIDE))) / (
            frequency + 0.01
        ) ** rng.uniform(1.1, 1.7)
        noise = np.fft.irfft2(spectrum)
        self._noise = (noise - noise.mean((1, 2), keepdims=True)) / noise.std((1, 2), keepdims=True)
        self._noise[1] = np.tanh(2.5 * self._noise[1] - 1.5) + 0.4  # patches with edges

    def add(self, use: str, plain: bool = False) -> int:
        """A new material's number. A plain one is white, for props that bring their own colours."""
        rng, (classes, usual, own_share, staining) = self._rng, USES[use]
        texture = self._assets.texture(classes, rng) + 0.004
        colour = mean = texture.mean((0, 1))
        if rng.random() >= own_share:
            colour = to_linear(np.array(list(bytes.fromhex(rng.choice(usual.split())))) / 255)
        colour = (colour * np.exp(rng.normal(0, 0.18) + rng.normal(0, 0.04, 3))).clip(0.01, 0.85)
        drier = np.array([1.5, 0.9, 1.3]) if use in ("grass", "leaf") else 1 + rng.normal(0, 0.15, 3)
        stains = (
            staining
            * rng.uniform(0.2, 1.2)
            * np.array([[0.7] * 3, drier * rng.uniform(-0.4, 1.2), [0.25, 0, -0.3]])
        )
        rows = rng.uniform(0.5, 2.5), rng.uniform(0, 0.4) * (use in ("grass", "soil") and rng.random() < 0.3)
        pattern = (texture / mean) ** (0.2 if plain or use in ("paint", "water") else rng.uniform(0.6, 1.3))
        material = Material(
            np.ones(3) if plain else colour,
            pattern,
            rng.uniform(1.5, 8),
            rng.uniform(0, np.pi),
            stains,
            rng.uniform(25, 150),
            rows,
        )
        if use == "wall" and rng.random() < 0.85:
            material.windows = rng.uniform(2, 4), rng.uniform(0.3, 0.8), rng.uniform(0.3, 0.6)
        self.materials.append(material)
        return len(self.materials) - 1

    def noise(self, field: int, u: Floats, v: Floats, metres: float) -> Floats:
        where = np.stack([u, v]) * (NOISE_SIDE / metres) % (NOISE_SIDE - 1)
        return ndimage.map_coordinates(self._noise[field], where, order=1)

    def albedo(self, numbers: Indices, points: Floats, normals: Floats, footprint: float) -> Floats:
        """(N, 3), with each texture averaged over about `footprint` metres, as a camera's pixel does."""
        result, order = np.empty((len(points), 3), np.float32), np.argsort(numbers, kind="stable")
        for rows in np.split(order, np.flatnonzero(np.diff(numbers[order])) + 1) if len(order) else ():
            result[rows] = self._of(self.materials[numbers[rows[0]]], points[rows], normals[rows], footprint)
        return result

    def _of(self, material: Material, points: Floats, normals: Floats, footprint: float) -> Floats:
        (x, y, z), is_upright = points.T, abs(normals[:, 2]) < 0.3
        cosine, sine = np.cos(material.angle), np.sin(material.angle)
        u = np.where(is_upright, x * normals[:, 1] - y * normals[:, 0], x * cosine + y * sine)
        v = np.where(is_upright, z, y * cosine - x * sine)
        merged = 2 ** int(np.clip(np.log2(footprint * TEXTURE_SIDE / material.metres), 0, 4))
        side = TEXTURE_SIDE // merged
        pattern = material.pattern.reshape(side, merged, side, merged, 3).mean(1).mean(2)
        column, row = (np.floor(w * side / material.metres).astype(int) % side for w in (u, v))
        fields = np.stack(
            [self.noise(f, u + 9 * material.angle, v, material.stain_metres) for f in range(3)], 1
        )
        stripes = material.rows[1] * np.sin(2 * np.pi * u / material.rows[0])
        albedo = (
            material.colour * pattern[-1 - row, column] * np.exp(fields @ material.stains + stripes[:, None])
        )
        if material.windows:
            pitch, wide, high = material.windows
            is_glass = is_upright & (abs(u / pitch % 1 - 0.5) < wide / 2) & (abs(v / 3 % 1 - 0.55) < high / 2)
            albedo[is_glass] = np.array([0.6, 0.8, 1]) * (0.03 + 0.05 * material.angle)
        return albedo
