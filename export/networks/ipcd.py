"""IPCD-Net and its base model. The settings span table D of the paper's supplement."""

from collections.abc import Mapping
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from export.networks.base import Linear, Network
from export.networks.point_transformer import GROUP_WIDTH, PointTransformer, perceptron
from export.networks.sphere_net import SphereNet
from o3d_denoise.intrinsic.plan import PLD_AZIMUTHS, PLD_ELEVATIONS, TRANSFORMER_LEVELS

HEAD_WIDTH, PLD_WIDTH = 48, 16


@dataclass(frozen=True)
class Settings:
    stepwise: bool = False  # train the albedo's network first, and then the shade's
    shared_encoder: bool = True
    refinement: bool = True  # final heads that see both first estimates
    pld: bool = True
    sphere_net: bool = True  # or else a linear layer reads the PLD
    # Narrow enough to train on a CPU. Point Transformer V2 itself has 48, 96, 192, 384 and 1, 2, 6, 2.
    widths: tuple[int, ...] = (16, 32, 64, 96)
    depths: tuple[int, ...] = (1, 1, 2, 1)

    def __post_init__(self) -> None:
        if (self.pld and not self.refinement) or (self.stepwise and (self.shared_encoder or self.refinement)):
            raise ValueError("pld needs refinement, and stepwise needs neither that nor a shared encoder")
        if {len(self.widths), len(self.depths)} != {TRANSFORMER_LEVELS} or any(
            w % GROUP_WIDTH for w in self.widths
        ):
            raise ValueError(
                f"expected {TRANSFORMER_LEVELS} depths, and as many widths that {GROUP_WIDTH} divides"
            )


FULL = Settings()
BASE = Settings(stepwise=True, shared_encoder=False, refinement=False, pld=False, sphere_net=False)


class Ipcd(Network):
    kind = "ipcd"

    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        width = settings.widths[0] + 3
        self.encoders = nn.ModuleList(
            PointTransformer(4, settings.widths, settings.depths)
            for _ in range(1 if settings.shared_encoder else 2)
        )
        self.first_heads = nn.ModuleList(perceptron(width, HEAD_WIDTH, 3, 0.1) for _ in range(2))
        width += 6 + PLD_WIDTH * settings.pld
        self.final_heads = nn.ModuleList(
            perceptron(width, HEAD_WIDTH, 3, 0.1) for _ in range(2 * settings.refinement)
        )
        if settings.pld:
            self.read_pld = (
                SphereNet(PLD_WIDTH)
                if settings.sphere_net
                else Linear(PLD_ELEVATIONS * PLD_AZIMUTHS, PLD_WIDTH)
            )

    def forward(self, inputs: Mapping[str, Tensor]) -> list[Tensor]:
        """Albedo and shade in sRGB, side by side (N, 6): the first estimate, and the refined one if any."""
        features = [self.encode(inputs, 0)]
        features.append(features[0] if self.settings.shared_encoder else self.encode(inputs, 1))
        estimates = [torch.cat([self.guess(own, part) for part, own in enumerate(features)], 1)]
        if self.settings.refinement:
            shared = 4 * (estimates[0] - 0.5)
            if self.settings.pld:
                light = self.read_pld(8 * (inputs["pld"].view(1, -1) - 0.35))
                shared = torch.cat([shared, light.float() + 0 * shared[:, :1]], 1)
            changes = [
                head(torch.cat([own, shared], 1))
                for head, own in zip(self.final_heads, features, strict=True)
            ]
            estimates.append(estimates[0] + torch.cat(changes, 1).float() / 4)
        return estimates

    def encode(self, inputs: Mapping[str, Tensor], encoder: int) -> Tensor:
        colours, heights = 4 * (inputs["colours"] - 0.4), (inputs["places0"][:, 2:] / 20).tanh()
        return torch.cat([self.encoders[encoder](torch.cat([colours, heights], 1), inputs), colours], 1)

    def guess(self, features: Tensor, part: int) -> Tensor:
        """The albedo (part 0) starts from the input's colour, and the shade from a light grey."""
        return self.first_heads[part](features).float() / 4 + (0.8 if part else features[:, -3:] / 4 + 0.4)
