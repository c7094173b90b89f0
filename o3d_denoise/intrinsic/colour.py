"""sRGB and linear light, and the ranges that clouds store their colours in."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from o3d_denoise.arrays import Array, Floats
from o3d_denoise.ranges import Range

LUMINANCE = np.array([0.2126, 0.7152, 0.0722], np.float32)
BLACK = 0.002  # added before a logarithm; about sRGB 6 of 255, below which colours are noise


def to_linear(srgb: Any) -> Any:
    """For arrays and tensors alike."""
    is_dark = srgb <= 0.04045
    return is_dark * srgb / 12.92 + ~is_dark * ((srgb.clip(0.04045) + 0.055) / 1.055) ** 2.4


def to_srgb(linear: Any) -> Any:
    is_dark = linear <= 0.0031308
    return is_dark * linear * 12.92 + ~is_dark * (1.055 * linear.clip(0.0031308) ** (1 / 2.4) - 0.055)


def check_coloured(brightest: float) -> None:
    """LAS files often have the fields for colour with nothing in them."""
    if brightest == 0:
        raise ValueError("has no colours: every point is black")


@dataclass(frozen=True)
class Encoding:
    """A type and the value that means white in it, which only the values themselves can tell."""

    dtype: np.dtype[Any]
    white: int
    step: int  # between stored values, or 0 if they are not whole

    @classmethod
    def of(cls, colours: Array) -> "Encoding":
        span = Range()
        span.include(colours.ravel())
        return cls.of_range(colours.dtype, span)

    @classmethod
    def of_range(cls, dtype: np.dtype[Any], span: Range) -> "Encoding":
        if span.low < -0.01 or span.high > 65535:
            raise ValueError(
                f"expected colours from 0 to 1, 255 or 65535, got values from {span.low} to {span.high}"
            )
        if dtype.kind == "f" and span.high < 2:
            return cls(dtype, 1, 0)
        if span.high > 255 and span.is_whole and span.step % 256 == 0:  # bytes that were shifted up
            return cls(dtype, 255 * 256, 256)
        step = 257 if span.high > 255 and span.step % 257 == 0 else 1
        return cls(dtype, 65535 if span.high > 255 else 255, step * span.is_whole)

    def decode(self, colours: Array) -> Floats:
        """Linear light, from 0 to 1."""
        if colours.dtype.kind != "f":
            return to_linear(np.arange(self.white + 1) / self.white).astype(np.float32)[colours]
        return to_linear((colours / self.white).astype(np.float32).clip(0, 1))

    def encode(self, linear: Floats) -> Array:
        values = to_srgb(np.nan_to_num(linear).clip(0, 1)).clip(0, 1) * self.white
        return (np.rint(values / self.step) * self.step if self.step else values).astype(self.dtype)

    def update(self, stored: Array, old: Floats, new: Floats) -> Array:
        """What did not change keeps its very digits."""
        return np.where((new == old) | ~np.isfinite(stored), stored, self.encode(new))
