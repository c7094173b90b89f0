"""Which points a direction can see, judged from the cloud alone. Lengths are in point spacings."""

import numpy as np

from o3d_denoise.arrays import Array, Floats

PIXEL = 2.4
LIFT, BIAS = 1.2, 1.2  # in pixels: how far along its normal a point is tested, and the depth it is forgiven
MOST_PIXELS = 1 << 22
_NOTHING = np.float32(-1e30)


class Canvas:
    """A raster over the bulk of the casters, which keeps the greatest height in each pixel."""

    def __init__(self, casters: Floats, axes: Floats, pixel: float) -> None:
        """`axes` (3, 3) maps a point to its column, row and height."""
        sample = axes[:2] @ casters[:, :: casters.shape[1] // 2000 + 1]
        least, low, high, most = np.percentile(sample, [0, 2, 98, 100], axis=1)
        margin = (high - low) / 2
        low, high = np.maximum(low - margin, least - margin / 5), np.minimum(high + margin, most + margin / 5)
        room = max(MOST_PIXELS, 8 * casters.shape[1])
        self.pixel = max(pixel, float(np.prod(high - low) / room) ** 0.5, float(max(high - low)) / room)
        self._axes = (axes / self.pixel).astype(np.float32)
        # The rim takes the casters that fall outside, and is then wiped.
        self._origin = np.r_[np.floor(low / self.pixel) - 3, 0].astype(np.float32)[:, None]
        self._shape = ((high - low) / self.pixel).astype(int) + 8
        placed = self._placed(casters)
        self.heights = np.full(self._shape, _NOTHING)
        np.maximum.at(self.heights.reshape(-1), self._pixels(placed), placed[2])
        self.heights[[0, 1, -2, -1]] = self.heights[:, [0, 1, -2, -1]] = _NOTHING

    def sees(self, points: Floats, bias: float, smooth: bool = True) -> Floats:
        """(N,) from 0 to 1: whether each of the points (3, N) is above what the canvas holds."""
        placed, heights = self._placed(points), self.heights.reshape(-1)
        level = placed[2] + np.float32(bias)
        if not smooth:
            return (level > heights[self._pixels(placed)]).astype(np.float32)
        placed[:2] -= 0.5
        pixels, (u, v), stride = self._pixels(placed), placed[:2] - np.floor(placed[:2]), self._shape[1]
        a, b, c, d = (level > heights[step:][pixels] for step in (0, 1, stride, stride + 1))
        return (a * (1 - v) + b * v) * (1 - u) + (c * (1 - v) + d * v) * u

    def _placed(self, points: Floats) -> Floats:
        # Not a matrix product, for which BLAS would start threads of its own.
        return np.einsum("ij,jn->in", self._axes, points) - self._origin

    def _pixels(self, placed: Floats) -> Array:
        column, row = (placed[axis].clip(0, self._shape[axis] - 2).astype(np.intp) for axis in (0, 1))
        return column * self._shape[1] + row


def _bearing(direction: Floats) -> tuple[Floats, Floats]:
    """The level directions towards the light and across it."""
    azimuth = np.arctan2(direction[0], direction[1])
    return np.array([np.sin(azimuth), np.cos(azimuth), 0]), np.array([np.cos(azimuth), -np.sin(azimuth), 0])


def depth_map(casters: Floats, direction: Floats, pixel: float = PIXEL) -> Canvas:
    """The casters (3, M) as the light sees them."""
    across = _bearing(direction)[1]
    return Canvas(casters, np.array([across, np.cross(direction, across), direction]), pixel)


def solid_map(casters: Floats, direction: Floats, pixel: float = PIXEL) -> Canvas:
    """The same, if everything below a caster were solid. Scans from the air have roofs but no walls."""
    ahead, across = _bearing(direction)
    slope = direction[2] / max(np.hypot(*direction[:2]), 0.02)
    canvas = Canvas(casters, np.array([across, -ahead, np.array([0, 0, 1]) - slope * ahead]), pixel)
    canvas.heights[:, 2:] = np.maximum.accumulate(canvas.heights, axis=1)[:, :-2]
    canvas.heights[:, -2:] = _NOTHING
    return canvas


def sunlit(
    casters: Floats, points: Floats, normals: Floats, direction: Floats, pixel: float = PIXEL
) -> Floats:
    """(2, N): whether the light reaches points (3, N), by the depth map and by the solid map."""
    deep, solid = depth_map(casters, direction, pixel), solid_map(casters, direction, pixel)
    lifted = points + normals * np.float32(LIFT * deep.pixel)
    return np.stack([deep.sees(lifted, BIAS), solid.sees(lifted, 0)])
