"""The earth mover's loss of PD-LTS, with graded targets for all modules but the last."""

import torch
from torch import Tensor

from export.data.crops import Crops
from export.networks.pd_lts import REACH, PdLts
from export.training.fast_objective import ERROR_FLOOR
from export.training.matching import match
from export.training.objective import Objective
from o3d_denoise.denoising.plan import GAUGE_RANK

NOISE_FALLS_BY = 5.3
SCORED_SHARE = 0.7


class PatchObjective(Objective[PdLts]):
    def __init__(self, network: PdLts, device: torch.device, compiled: bool = False) -> None:
        super().__init__(network, device, compiled)
        if compiled:
            torch._dynamo.config.recompile_limit = 32
            for denoiser in network.denoisers:
                for block in denoiser.flow.blocks:  # type: ignore[union-attr]
                    block.compile(dynamic=False)

    def loss(self, patches: Crops) -> tuple[Tensor, Tensor]:
        """The rim of a patch is matched too, but not scored: stitching never takes it."""
        noisy, clean = patches.noisy, patches.clean
        rank = min(GAUGE_RANK, noisy.shape[1])
        zoom = REACH * (rank / GAUGE_RANK) ** 0.5 / noisy[:, rank - 1 : rank].norm(dim=-1, keepdim=True)
        with self.autocast():
            trail = self.network(noisy * zoom, self.ops)
        sigma, errors = (noisy - clean).std((1, 2), keepdim=True), []
        for done, result in enumerate(trail, 1):
            target = clean + (done < len(trail)) * sigma / NOISE_FALLS_BY**done * torch.randn_like(clean)
            result = result / zoom
            partners = target.take_along_dim(match(result.detach(), target, self.ops)[..., None], 1)
            misses = (result - partners)[:, : int(SCORED_SHARE * clean.shape[1])]
            errors.append((misses.square().sum(-1).mean(-1) + ERROR_FLOOR).sqrt().mean())
        return torch.stack(errors).sum(), errors[-1].detach()
