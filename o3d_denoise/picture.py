"""Draws point clouds as discs, with no display and no GPU."""

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from o3d_denoise.arrays import Array, Floats, Indices
from o3d_denoise.ops.neighbours import NeighbourIndex
from o3d_denoise.ops.normals import fit_normals

BACKGROUND = (250, 250, 248)
SIZE = 520
FEWEST_POINTS = 16
SECTION_POINTS = 4000
_SHADOW, _LIGHT = np.array([28, 48, 84]), np.array([214, 232, 250])
_RAMP = np.array([[38, 42, 96], [32, 146, 140], [250, 230, 60]])
_LAMP = np.array([-0.45, 0.55, 0.7])
_CAPTION_HEIGHT = 36


def side_by_side(panels: dict[str, Floats], size: int = SIZE) -> Image.Image:
    """Captioned, shaded views of finite clouds (N, 3), from +z with +y up, all framed like the last."""
    return _sheet(_shaded(panels, size))


def in_colour(
    points: Floats, panels: dict[str, Floats], size: int = SIZE, view: Floats | None = None
) -> Image.Image:
    """One cloud in several sets of sRGB colours. The rows of `view` point right, up and at the viewer."""
    placed = points @ (facing(points) if view is None else view).T
    shown = _visible(_framed(placed, placed, size), size)
    return _sheet({caption: _painted(shown, 255 * colours.clip(0, 1)) for caption, colours in panels.items()})


def of_moves(before: Floats, after: Floats, detail_before: Floats, detail_after: Floats) -> Image.Image:
    """A detail before and after, a cut through it, and a map of the whole cloud's moves."""
    view = facing(detail_after)
    panels = _shaded({"Before": detail_before @ view.T, "After": detail_after @ view.T}, SIZE)
    panels["Cross-section: grey before, blue after"] = _section(detail_before, detail_after)
    moves, placed = np.linalg.norm(after - before, axis=1), after @ facing(after).T
    top = float(np.percentile(moves, 98))
    colours = np.stack([np.interp(moves, np.linspace(0, top or 1, 3), channel) for channel in _RAMP.T], 1)
    panels[f"Moves: dark 0, yellow {top:.3g}"] = _painted(
        _visible(_framed(placed, placed, SIZE), SIZE), colours
    )
    return _sheet(panels)


def facing(points: Floats) -> Floats:
    """(3, 3): a view of the cloud's broad side, with north up for ground and Z up for anything upright."""
    sample = points[:: len(points) // 5000 + 1]
    offsets = sample - np.median(sample, axis=0)
    lengths = np.linalg.norm(offsets, axis=1)
    offsets = offsets[lengths <= np.percentile(lengths, 98)]
    normal = np.linalg.eigh(offsets.T @ offsets)[1][:, 0]
    normal = normal if normal[2] >= 0 else -normal
    right = np.cross([0, 1, 0] if normal[2] > 0.7 else [0, 0, 1], normal)
    right /= np.linalg.norm(right)
    return np.array([right, np.cross(normal, right), normal])


def nearest_rows(points: Floats, place: Floats, count: int) -> Indices:
    """Those around the point that is nearest to the place."""
    centre = points[np.square(points - place).sum(1).argmin()]
    return np.argsort(np.square(points - centre).sum(1))[:count]


def _sheet(panels: dict[str, Image.Image]) -> Image.Image:
    size = next(iter(panels.values())).width
    sheet = Image.new("RGB", (size * len(panels), size + _CAPTION_HEIGHT), BACKGROUND)
    for index, (caption, panel) in enumerate(panels.items()):
        sheet.paste(panel, (index * size, _CAPTION_HEIGHT))
        middle = ((index + 0.5) * size, _CAPTION_HEIGHT / 2 + 4)
        ImageDraw.Draw(sheet).text(middle, caption, (40, 40, 40), ImageFont.load_default(20), "mm")
    return sheet


def _shaded(panels: dict[str, Floats], size: int) -> dict[str, Image.Image]:
    """Normals come from few neighbours, so that noise shows."""
    drawn = {}
    for caption, points in panels.items():
        points = _framed(points, list(panels.values())[-1], size)
        normals = fit_normals(points, NeighbourIndex(points).nearest(points, 12)[0])[:, :3]
        brightness = (np.copysign(1, normals[:, 2]) * (normals @ _LAMP)).clip(0, 1)
        drawn[caption] = _painted(_visible(points, size), _SHADOW + brightness[:, None] * (_LIGHT - _SHADOW))
    return drawn


def _section(before: Floats, after: Floats) -> Image.Image:
    rows = nearest_rows(after, after[0], SECTION_POINTS)
    view = facing(after[rows])[[0, 2, 1]]
    before, after = ((points[rows] - after[0]) @ view.T for points in (before, after))
    cut = np.argsort(abs(after[:, 2]))[: int(3 * len(rows) ** 0.5)]
    zoom, image = (
        0.92 * SIZE / max(abs(after[cut, :2]).max(), 1e-300),
        Image.new("RGB", (2 * SIZE,) * 2, BACKGROUND),
    )
    for points, colour in ((before, (170, 170, 170)), (after, (20, 90, 200))):
        for x, y in SIZE + (points[cut, :2] * [zoom, -zoom]).clip(-2 * SIZE, 2 * SIZE):
            ImageDraw.Draw(image).ellipse((x - 5, y - 5, x + 5, y + 5), colour)
    return image.reduce(2)


def _framed(points: Floats, frame: Floats, size: int) -> Floats:
    """In pixels from the centre, at twice the size for smooth edges."""
    low, high = np.percentile(frame[:, :2], [0.2, 99.8], axis=0)
    return (points - [*(low + high) / 2, 0]) * (2 * size * 0.92 / ((high - low).max() or 1))


def _visible(points: Floats, size: int) -> Array:
    """The row that each pixel shows, or -1."""
    size, sample = 2 * size, points[:: len(points) // 2000 + 1]
    radius = int(np.clip(np.ceil(0.55 * np.median(NeighbourIndex(points).nearest(sample, 1, 11)[1])), 1, 12))
    far_first = np.argsort(points[:, 2])
    columns, rows = np.rint(size / 2 + (points[far_first, :2] * [1, -1]).clip(-size, size)).astype(int).T
    nearest = np.full(size * size, -1)
    for down, right in (
        np.argwhere(np.hypot(*np.ogrid[-radius : radius + 1, -radius : radius + 1]) <= radius) - radius
    ):
        row, column = rows + down, columns + right
        seen = np.flatnonzero((np.minimum(row, column) >= 0) & (np.maximum(row, column) < size))
        np.maximum.at(nearest, row[seen] * size + column[seen], seen)
    return np.r_[far_first, -1][nearest].reshape(size, size)


def _painted(shown: Array, colours: Floats) -> Image.Image:
    return Image.fromarray(np.vstack([colours, BACKGROUND]).astype(np.uint8).take(shown, axis=0)).reduce(2)
