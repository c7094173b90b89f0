"""PD-LTS as one graph from noisy patches to denoised ones, with its neighbour search and solver inside."""

from dataclasses import replace

import torch
from torch import Tensor, nn

from export.graphs.graph import Graph
from export.networks.pd_lts import REACH, Denoiser, PdLts
from o3d_denoise.denoising.plan import PATCH_INPUT, PATCH_OUTPUT, PATCH_POINTS, PatchPlan

MOST_ITERATIONS = 24
SOLVER_TOLERANCE = 4e-6


class Patches(nn.Module):
    def __init__(self, network: PdLts) -> None:
        super().__init__()
        self.weights = network

    def forward(self, patches: Tensor) -> Tensor:
        return self.weights(patches)[-1]


def graph_of(network: PdLts) -> Graph:
    patches = trial_patches()
    for denoiser in network.denoisers:
        _unroll(denoiser, patches)  # type: ignore[arg-type]
    axes = {0: "patches"}
    # Rounding can swap two neighbours in a later module's graph, which moves a few points a little.
    tolerance = 2e-5 if len(network.denoisers) == 1 and not network.settings.dynamic_graph else 2e-3
    examples: list[tuple[Tensor, ...]] = [(patches[:1],), (patches,)]
    return Graph(
        Patches(network),
        PatchPlan(REACH, network.settings.unit_sphere),
        {PATCH_INPUT: axes},
        {PATCH_OUTPUT: axes},
        examples,
        tolerance,
    )


def trial_patches() -> Tensor:
    """(2, PATCH_POINTS, 3): a fold with little noise, and one with much."""
    rng = torch.Generator().manual_seed(0)
    x, y = 3.6 * REACH * (torch.rand(2, 2, PATCH_POINTS, generator=rng) - 0.5)
    noise = torch.randn(2, PATCH_POINTS, 3, generator=rng) * torch.tensor([0.01, 0.04])[:, None, None]
    return torch.stack([x, y, 0.5 * x.abs() + y * y], -1) + noise


def _unroll(denoiser: Denoiser, patches: Tensor) -> None:
    """Sets the fewest iterations after which one more changes nothing, and the inverse undoes the flow."""
    previous = None
    for iterations in range(1, MOST_ITERATIONS + 2):
        settings = denoiser.settings
        denoiser.settings = replace(settings, iterations=iterations)
        results = torch.stack([denoiser(patches), denoiser(patches, keep_noise=True)])
        if previous is not None and (results - previous).abs().max() < SOLVER_TOLERANCE:
            denoiser.settings = settings
            return
        previous = results
    raise ValueError(
        f"the flow's solver does not converge in {MOST_ITERATIONS} iterations with these weights"
    )
