"""Muon for the hidden matrices and Adam for the rest, with state that processes can share."""

from collections import defaultdict

import torch
from torch import Tensor

from export.networks.base import Network, Tuning

MUON_RATE, ADAM_RATE, WEIGHT_DECAY = 0.006, 0.0007, 0.03
AVERAGING = 0.004


class Optimiser:
    """Each part of the state is one long vector, which holds all the network's weights in a row."""

    def __init__(self, network: Network, trains_all: bool = True) -> None:
        self._trains_all = trains_all
        self._shapes = {name: weight.shape for name, weight in network.named_parameters()}
        self.weights = torch.nn.utils.parameters_to_vector(network.parameters()).detach()
        self.gradients, self.momenta, self.variances, self._adam_scales = (
            torch.zeros_like(self.weights) for _ in range(4)
        )
        # Far less noisy than the weights while the rate is high, so this is what gets exported.
        self.averages = self.weights.clone()
        self.steps = torch.zeros((), dtype=torch.int64)
        self._tunings = defaultdict(Tuning, network.tunings())
        self._alike: dict[tuple[torch.Size, Tuning], list[str]] = defaultdict(list)
        for name, scale in self.named(self._adam_scales).items():
            if self._tunings[name].is_hidden:
                self._alike[scale.shape, self._tunings[name]].append(name)
            else:
                scale.fill_(self._tunings[name].scale)

    def state(self) -> dict[str, Tensor]:
        """The live tensors, to save, to restore in place or to share."""
        parts = ("weights", "averages", "gradients", "momenta", "variances", "steps")
        return {part: getattr(self, part) for part in parts}

    def named(self, vector: Tensor) -> dict[str, Tensor]:
        """Views of one of the vectors, with the names and shapes of the network's weights."""
        parts = vector.split([shape.numel() for shape in self._shapes.values()])
        return {
            name: part.view(shape) for (name, shape), part in zip(self._shapes.items(), parts, strict=True)
        }

    def step(self, rate: float) -> None:
        """Applies and clears the gradients added so far. `rate` is a share of the full rate."""
        steps = int(self.steps.add_(1))
        self.momenta.lerp_(self.gradients, torch.where(self._adam_scales > 0, 0.1, 0.05))
        variances = self.variances.lerp_(self.gradients.square(), 0.02) / (1 - 0.98**steps)
        self.weights.addcdiv_(
            self.momenta * self._adam_scales, variances.sqrt() + 1e-8, value=-ADAM_RATE * rate
        )
        weights, ahead = self.named(self.weights), self.named(self.gradients.lerp(self.momenta, 0.95))
        gradients = self.named(self.gradients)
        for (shape, tuning), alike in self._alike.items():
            # An orthogonal step is never small, so a part that is not being trained must take none.
            if not (
                names := alike if self._trains_all else [name for name in alike if gradients[name].any()]
            ):
                continue
            matrices, directions = (
                torch.stack([group[name] for name in names]).view(-1, *shape[-2:])
                for group in (weights, ahead)
            )
            gain = tuning.scale * max(1, shape[-2] / shape[-1]) ** 0.5
            matrices.mul_(1 - WEIGHT_DECAY * MUON_RATE * rate)
            matrices.sub_(_orthogonalised(directions), alpha=MUON_RATE * rate * gain)
            if tuning.limit:
                matrices /= (_spectral_bound(matrices) / tuning.limit).clamp(min=1)
            for name, matrix in zip(names, matrices.view(-1, *shape), strict=True):
                weights[name].copy_(matrix)
        self.averages.lerp_(self.weights, max(AVERAGING, 5 / (steps + 5)))
        self.gradients.zero_()


def _orthogonalised(matrices: Tensor) -> Tensor:
    """Five Newton-Schulz iterations, which bring every singular value near one."""
    if matrices.shape[1] > matrices.shape[2]:
        return _orthogonalised(matrices.mT).mT
    x = matrices / (matrices.norm(dim=(1, 2), keepdim=True) + 1e-12)
    for _ in range(5):
        gram = x @ x.mT
        x = torch.baddbmm(x, torch.baddbmm(gram, gram, gram, beta=-4.775, alpha=2.0315), x, beta=3.4445)
    return x


def _spectral_bound(matrices: Tensor) -> Tensor:
    """(B, 1, 1): just above each largest singular value, from the norm of its 16th power."""
    power = matrices @ matrices.mT
    for _ in range(3):
        power = power @ power
    return power.norm(dim=(1, 2), keepdim=True) ** (1 / 16)
