"""The loss of the IPCD networks. The paper's supplement gives none, so this one is ours."""

import torch
from torch import Tensor
from torch.nn import functional as F

from export.data.ipcd_views import Sample
from export.networks.ipcd import Ipcd
from export.training.objective import Objective

FIRST_WEIGHT, RECONSTRUCTION_WEIGHT = 0.1, 0.5


class IpcdObjective(Objective[Ipcd]):
    def __init__(self, network: Ipcd, device: torch.device, compiled: bool = False) -> None:
        super().__init__(network, device, compiled)
        self.phases = 2 if network.settings.stepwise else 1
        # Every view has its own size, and a CPU makes new bfloat16 kernels for each.
        self.bfloat16 &= device.type != "cpu"

    def loss(self, views: list[Sample]) -> tuple[Tensor, Tensor]:
        """Reports the albedo's PSNR."""
        with self.autocast():
            losses, errors = zip(*map(self._of_view, views), strict=True)
        return 10 * torch.stack(losses).mean(), -10 * torch.stack(errors).detach().mean().log10()

    def _of_view(self, view: Sample) -> tuple[Tensor, Tensor]:
        network, truth = self.network, view["truth"]
        if network.settings.stepwise and self.progress < 1:
            part = int(2 * self.progress)
            error = F.mse_loss(
                network.guess(network.encode(view, part), part), truth[:, 3 * part : 3 * part + 3]
            )
            return error, error
        *firsts, last = network(view)
        # Near enough, sRGB values multiply as linear ones do.
        mismatch = F.mse_loss(last[:, :3] * last[:, 3:], view["colours"])
        loss = 2 * F.mse_loss(last, truth) + RECONSTRUCTION_WEIGHT * mismatch
        return loss + sum(2 * FIRST_WEIGHT * F.mse_loss(first, truth) for first in firsts), F.mse_loss(
            last[:, :3], truth[:, :3]
        )
