"""Random numbers and fields, one for each crop of a batch, on any device."""

import math

import torch
from torch import Tensor

WAVES = 64
GRID = 96  # pixels, after which a field of window sums repeats


class Draws:
    def __init__(self, device: torch.device) -> None:
        self.device = device

    def _waves(self, points: Tensor, shortest: float, longest: float) -> Tensor:
        """(B, N, 1): a field over points (B, N, D), of variance 1 and a wavelength in the bounds."""
        count, _, axes = points.shape
        length = self._uniform(count, shortest, longest) * self._uniform(count, 1, 2) ** self._normal(
            count, 1, WAVES
        )
        frequency = self._normal(count, axes, WAVES) * (0.25 * self._normal(count, axes, 1)).exp() / length
        phase = 2 * math.pi * torch.rand(len(points), 1, WAVES, device=self.device)
        return (points @ frequency + phase).cos().sum(-1, keepdim=True) * (2 / WAVES) ** 0.5

    def _window_sums(self, pixels: Tensor, window: Tensor) -> Tensor:
        """(B, N, 1): white noise summed over a square window round each pixel (B, N, 2), with variance 1."""
        cells = torch.arange(GRID, device=self.device)
        across, along = (
            ((pixels[..., axis, None] - cells + GRID / 2) % GRID - GRID / 2).abs() for axis in (0, 1)
        )
        across, along = ((window / 2 + 0.5 - apart).clamp(0, 1) for apart in (across, along))
        return (across @ self._normal(len(pixels), GRID, GRID) * along).sum(-1, keepdim=True) / window

    def _rounded(self, values: Tensor, step: Tensor) -> Tensor:
        offset = self._uniform(len(values), 0, 1)
        return ((values / step + offset).round() - offset) * step

    def _uniform(self, count: int, low: float, high: float) -> Tensor:
        return low + (high - low) * torch.rand(count, 1, 1, device=self.device)

    def _log_uniform(self, count: int, low: float, high: float) -> Tensor:
        return self._uniform(count, math.log(low), math.log(high)).exp()

    def _chance(self, count: int, probability: float) -> Tensor:
        return self._uniform(count, 0, 1) < probability

    def _normal(self, *shape: int) -> Tensor:
        return torch.randn(shape, device=self.device)

    def _constant(self, count: int, *row: float) -> Tensor:
        return torch.tensor(row, dtype=torch.float32, device=self.device).expand(count, -1)
