"""What a camera and the air do to the light, drawn afresh for every use of a scene."""

from dataclasses import dataclass

import torch
from torch import Tensor

from o3d_denoise.intrinsic.colour import LUMINANCE, to_linear, to_srgb


def uniform(low: float, high: float) -> float:
    return low + (high - low) * float(torch.rand(()))


def sky_share() -> Tensor:
    """(3,): from the thin, deep blue light of a clear day to that of haze."""
    return (
        uniform(-3.3, -0.3) + uniform(0.0, 1.15) * torch.tensor([-0.9, 0, 1.1]) + 0.05 * torch.randn(3)
    ).sigmoid()


@dataclass
class Camera:
    gain: Tensor  # exposure and white balance
    saturation: float
    contrast: float
    toe: float  # below this level, the tone curve flattens
    veil: Tensor  # haze and lifted blacks
    grain: float

    @classmethod
    def drawn(cls, albedo: Tensor) -> "Camera":
        """It exposes more or less for the scene, as real ones do."""
        usual = float(albedo[::37].mean())
        exposure = (uniform(0.15, 0.42) / usual) ** uniform(0.3, 1)
        is_hazy = uniform(0, 1) < 0.4  # as from an aircraft: shadows sink into a black of any tint
        black = uniform(0.006, 0.035) if is_hazy else 0.02 * uniform(0, 1) ** 3
        tint = uniform(-0.1, 0.4) * torch.tensor([-0.5, 0, 1]) + 0.18 * torch.randn(3)
        gain, toe = exposure * (0.07 * torch.randn(3)).exp(), is_hazy * uniform(0, 0.1)
        return cls(gain, uniform(0.7, 1.3), uniform(0.85, 1.45), toe, black * tint.exp(), uniform(0, 0.012))

    def develop(self, light: Tensor) -> Tensor:
        """Linear values of the picture, from those of the scene."""
        logs = (light * self.gain.to(light) + 1e-5).log()
        grey = (logs @ torch.from_numpy(LUMINANCE).to(light))[:, None]
        curved = 0.22 * (self.contrast * (grey + 1.5) + self.saturation * (logs - grey)).exp()
        curved, veil = curved * curved / (curved + self.toe), self.veil.to(light)
        return veil + (1 - veil) * curved * (1 + curved * curved).rsqrt()

    def record(self, light: Tensor) -> Tensor:
        """The same, with grain and in eight bits."""
        noise = self.grain * (torch.randn_like(light[:, :1]) + 0.5 * torch.randn_like(light))
        return eight_bit(self.develop(light), noise)


def eight_bit(linear: Tensor, noise: Tensor | float = 0) -> Tensor:
    return to_linear(((to_srgb(linear) + noise).clamp(0, 1) * 255).round() / 255)
