"""The public filters on colour: coloured clouds in, the same kind out."""

import os
from dataclasses import dataclass
from datetime import datetime
from typing import Any

import numpy as np

from o3d_denoise.arrays import FEWEST_POINTS, Array, Floats
from o3d_denoise.clouds import unwrap_coloured
from o3d_denoise.intrinsic.colour import Encoding, check_coloured
from o3d_denoise.intrinsic.sun import Sun
from o3d_denoise.intrinsic.upright import turn_for, upright
from o3d_denoise.placement import Placement
from o3d_denoise.progress import progress_bar


@dataclass(frozen=True)
class Parts:
    """Two clouds of the input's kind. In linear light, their colours multiply to the input's."""

    albedo: Any
    shade: Any
    sun: Sun | None = None
    up: Any = "z"


class _Painting:
    """A coloured cloud, in linear light."""

    def __init__(self, cloud: Any) -> None:
        self._cloud, self._stored = unwrap_coloured(cloud)
        self._encoding = Encoding.of(self._stored)
        self.points, self.colours = self._cloud.points, self._encoding.decode(self._stored)

    def repainted(self, colours: Floats) -> Any:
        return self._cloud.painted(self._encoding.update(self._stored, self.colours, colours))

    def painted(self, colours: Floats) -> Any:
        return self._cloud.painted(self._encoding.encode(colours))


def decompose(
    cloud: Any,
    *,
    model: str | os.PathLike[str] = "daylight",
    up: Any = "z",
    sun: Sun | tuple[float, float] | None = None,
    device: str = "auto",
    precision: str = "float32",
    engines: str | os.PathLike[str] | None = None,
    progress: bool | None = None,
) -> Parts:
    """Splits the colours of an outdoor scan into albedo and shade.

    The albedo is what each point would look like on open, level ground in the sun. A cloud that
    shows no daylight keeps its colours, with a white shade.

    Args:
        cloud: A legacy or tensor `PointCloud` of Open3D with colours, or an (N, 6) array of x, y, z and sRGB.
        model: "daylight", "ipcd", "ipcd-base", or the path of an ONNX file.
        up: "x", "y", "z", one of them with a minus, or a direction.
        sun: Its azimuth and elevation in degrees, if known. Otherwise it is found.
        device, precision, engines, progress: As for `denoise`.
    """
    from o3d_denoise.intrinsic import loading, pipeline  # here, to keep `import o3d_denoise` quick

    source, turn, sun = _Painting(cloud), turn_for(up), None if sun is None else Sun.of(sun)
    if len(source.colours) >= FEWEST_POINTS:
        check_coloured(source.colours.max())
    loaded = loading.load(Placement(model, device, precision, engines))
    try:
        with progress_bar("Decomposing", progress) as advance:
            albedo, shade, sun = pipeline.decompose_arrays(
                loaded, upright(source.points, turn), source.colours, sun, advance
            )
    finally:
        loaded.ops.close()
    return Parts(source.repainted(albedo), source.painted(shade), sun, up)


def relight(
    parts: Parts,
    azimuth: float | None = None,
    elevation: float | None = None,
    *,
    place: tuple[float, float] | None = None,
    time: datetime | None = None,
) -> Any:
    """The cloud under another sun, with the shadows that its own points cast.

    Give the sun's `azimuth` and `elevation` in degrees, or a `place` (latitude, longitude) and a
    `time` that knows its zone.
    """
    from o3d_denoise.intrinsic.relighting import shade_under

    sun, albedo = Sun.chosen(azimuth, elevation, place, time), _Painting(_checked(parts).albedo)
    return albedo.repainted(
        albedo.colours * shade_under(sun, upright(albedo.points, turn_for(parts.up)), albedo.colours)
    )


def edit(parts: Parts, region: Any, *, colour: Any = None, image: Any = None) -> Any:
    """The cloud with a new albedo in one region, under its original shade.

    Args:
        parts: From `decompose`.
        region: A mask, row numbers, two opposite corners (x, y or x, y, z), or a bounding box of Open3D.
        colour: A name, "#rrggbb", or sRGB from 0 to 1. The region keeps its texture.
        image: A path, a Pillow image or an array, to stretch over the region's plane.
    """
    from o3d_denoise.intrinsic import editing

    if (colour is None) == (image is None):
        raise ValueError("give either a colour or an image")
    albedo, shade = _Painting(_checked(parts).albedo), _Painting(parts.shade).colours
    rows, colours = editing.rows_in(region, albedo.points), albedo.colours.copy()
    if image is None:
        colours[rows] = editing.recoloured(colours[rows], colour)
    else:
        points = upright(albedo.points, turn_for(parts.up))
        colours[rows] = editing.projected(colours[rows], points[rows], np.nanmedian(points, axis=0), image)
    return albedo.repainted(colours.clip(0, 1) * shade)


def register(source: Any, target: Any, init: Array | None = None, **options: Any) -> Any:
    """Aligns `source` to `target` by their shape and albedo, so the time of day does not matter.

    It refines `init` (4, 4), or else the clouds' present places. Either cloud may be its `Parts`
    already; `options` go to `decompose`. Returns Open3D's `RegistrationResult`.
    """
    from o3d_denoise.intrinsic import pipeline, registration

    init = np.eye(4) if init is None else np.asarray(init, np.float64)
    if init.shape != (4, 4) or not np.isfinite(init).all():
        raise ValueError(f"init must be a finite 4 x 4 matrix, got one of shape {init.shape}")
    clouds = [
        _Painting((cloud if isinstance(cloud, Parts) else decompose(cloud, **options)).albedo)
        for cloud in (source, target)
    ]
    moving, fixed = (pipeline.Patch(cloud.points.astype(np.float64), cloud.colours) for cloud in clouds)
    if not (moving and fixed):
        raise ValueError(f"each cloud needs at least {FEWEST_POINTS} distinct, finite points")
    return registration.result_of(
        clouds[0].points, clouds[1].points, *registration.align(moving, fixed, init)
    )


def _checked(parts: Parts) -> Parts:
    if not isinstance(parts, Parts):
        raise TypeError(f"expected the Parts that `decompose` returns, got {type(parts).__name__}")
    return parts
