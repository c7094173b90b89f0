"""Runs `daylight` on a batch of views, and scores the albedo that its shade implies."""

import torch
from torch import Tensor
from torch.nn import functional as F

from export.data.lit_views import Lit
from export.networks.daylight import Daylight, Weights, describe, listen, update
from export.training.objective import Objective
from o3d_denoise.intrinsic.plan import COLOUR
from o3d_denoise.intrinsic.pyramid import sources

EARLY_WEIGHT, DAYLIGHT_WEIGHT, HUE_WEIGHT = 0.06, 0.02, 1.5
SOFTENING = 0.04  # in sRGB; larger errors count by their size and not its square, which keeps edges crisp


def _features(facts: Tensor, around: Tensor, sun: Tensor, zoom: Tensor) -> tuple[Tensor, Tensor]:
    own, edges = describe(facts, around, sun, zoom)
    return own.contiguous(), edges.contiguous()


def _update(
    weights: Weights, seen: Tensor, heard: Tensor, members: Tensor, contexts: Tensor
) -> tuple[Tensor, ...]:
    return update(weights, seen, heard, (members[:, :, None] * contexts).sum(1))


class DaylightObjective(Objective[Daylight]):
    def __init__(self, network: Daylight, device: torch.device, compiled: bool = False) -> None:
        super().__init__(network, device, compiled)
        self._update = torch.compile(_update, dynamic=False) if compiled else _update
        # Compiled code and the CPU's matrix kernels are made for each shape, so rows go in fixed chunks.
        self._chunks = (2048, 128) if device.type == "cpu" else (32_768, 2048)

    def loss(self, lit: Lit) -> tuple[Tensor, Tensor]:
        """Reports the albedo's PSNR. The last round on each grid is scored too, which speeds up learning."""
        verdicts = self.verdicts(lit)
        errors = [_albedo_errors(verdicts[level], lit.facts[level], lit.shades[level]) for level in range(4)]
        costs = [_cost(error) + HUE_WEIGHT * _cost(error - error[:, 1:2]) for error in errors]
        doubt = F.binary_cross_entropy_with_logits(verdicts[0][:, 3], lit.is_daylit[lit.owners[0]])
        total = costs[0] + EARLY_WEIGHT * sum(costs[1:]) + DAYLIGHT_WEIGHT * doubt
        return 10 * total, -10 * errors[0].detach().square().mean().clamp(min=1e-4).log10()

    def verdicts(self, lit: Lit) -> dict[int, Tensor]:
        plan, views = self.network.plan, len(lit.suns)
        weights = {name: stacked.unbind() for name, stacked in self.network.stacked().items()}
        states = [facts.new_zeros(len(facts), plan.state_size) for facts in lit.facts]
        greetings = states[1].new_zeros(len(states[1]), plan.greeting_size)
        context, verdicts, features = F.pad(lit.suns, (0, plan.state_size)), {}, {}
        members = [F.one_hot(owners, views).float() for owners in lit.owners]
        columns = [facts.T.contiguous() for facts in lit.facts]
        for index, (level, source) in enumerate(sources(plan.levels)):
            own, table = {name: rounds[index] for name, rounds in weights.items()}, lit.tables[level, source]
            if (level, source) not in features:
                around, suns = (
                    self.ops.gather(columns[source], table),
                    (members[level] @ lit.suns).T.contiguous(),
                )
                features[level, source] = _features(columns[level], around, suns, own["zoom"])
            seen = torch.cat([states[level], features[level, source][0]], 1)
            heard = listen(own, seen, features[level, source][1], greetings, table, self.ops)
            states[level], greetings, verdicts[level] = self._updated(
                own, context @ own["context"].T, seen, heard, members[level]
            )
            if index == plan.context_after:
                shares = members[level] * lit.counts[level]
                context = torch.cat([lit.suns, (shares / shares.sum(0)).T @ states[level]], 1)
        return verdicts

    def _updated(self, weights: Weights, contexts: Tensor, *rows: Tensor) -> list[Tensor]:
        (large, small), count = self._chunks, len(rows[0])
        sizes = [large] * (count // large) + [count % large] * bool(count % large)
        used, results = {name: weights[name] for name in ("mix", "change", "greet", "verdict")}, []
        for parts in zip(*(values.split(sizes) for values in rows), strict=True):
            size = large if len(parts[0]) > large // 4 else large // 4 if len(parts[0]) > small else small
            seen, heard, members = (F.pad(p, (0, 0, 0, size - len(p))) if len(p) < size else p for p in parts)
            with self.autocast():
                found = self._update(used, seen.requires_grad_(), heard, members, contexts)
            results.append([values[: len(parts[0])] if len(parts[0]) < size else values for values in found])
        return [torch.cat(parts) for parts in zip(*results, strict=True)]


def _albedo_errors(verdicts: Tensor, facts: Tensor, truth: Tensor) -> Tensor:
    """(N, 3), nearly in sRGB. Shade is cut off at 1, so in full sun any higher guess is right."""
    logs, guess, truth = facts[:, COLOUR][:, :3] - 2, verdicts[:, :3], truth.clamp(max=0)
    guess = torch.where(truth > -0.03, guess.clamp(max=0), guess)
    excess = (logs - guess - 0.5).relu()  # the slope stays bounded beyond white
    return ((logs - guess - excess) / 2.2).exp() + excess / 2 - ((logs - truth) / 2.2).exp()


def _cost(errors: Tensor) -> Tensor:
    return (errors.square() + SOFTENING**2).sqrt().mean() - SOFTENING
