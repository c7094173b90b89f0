"""Reads the PD-LTS authors' weights into our network, folding in their batch and spectral norms."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

import torch
from torch import Tensor

from export.networks import pd_lts
from export.networks.flow import LIPSCHITZ

Named = Iterator[tuple[str, Tensor]]
Affine = tuple[Tensor, Tensor]

BATCH_NORM_EPSILON = 1e-5


def network_from(saved: Mapping[str, Tensor]) -> pd_lts.PdLts:
    is_heavy = "0.PreConv.conv.0.weight" in saved
    settings = replace(pd_lts.HEAVY if is_heavy else pd_lts.LIGHT, aligned=False, unit_sphere=True)
    weights: dict[str, Tensor] = {}
    for module in range(settings.modules):
        prefix = f"{module}." if is_heavy else ""
        own = {key.removeprefix(prefix): saved[key].double() for key in saved if key.startswith(prefix)}
        settings = replace(settings, calibrated=bool(own["flow_assemblies.0.chain.1.initialized"]))
        if "channel_mask" in own:  # differs in the ablation of the noise channels
            settings = replace(settings, noise_channels=int((own["channel_mask"] == 0).sum()))
        weights |= {f"denoisers.{module}.{key}": value for key, value in _module(own, sum(settings.layers))}
    network = pd_lts.PdLts(settings)
    network.load_state_dict(weights)
    return network


def _module(saved: Mapping[str, Tensor], layers: int) -> Named:
    lift = [
        (saved[f"noise_params.linear{i}.weight"], saved[f"noise_params.linear{i}.bias"]) for i in range(1, 6)
    ]
    # Here the first half sees xⱼ, which is xᵢ plus the difference.
    (there, difference), bias = lift[0][0].chunk(2, 1), lift[0][1]
    yield from _edges("lift.edges", (torch.cat([there, there + difference], 1), bias))
    for name, affine in zip(("second", "alone.0", "alone.2", "last"), lift[1:], strict=True):
        yield from _linear(f"lift.{name}", affine)
    yield from _edges("first", _folded(saved, "PreConv.conv"))
    for layer in range(layers):
        yield from _edges(f"convolutions.{layer}.edges", _folded(saved, f"feat_Conv.{layer}.convs.0"))
        yield from _linear(f"convolutions.{layer}.second", _folded(saved, f"feat_Conv.{layer}.convs.1"))
        for half in range(2):
            yield from _linear(
                f"adapters.{layer}.{2 * half}", _folded(saved, f"AdaptConv.{layer}.convs.{half}")
            )
            yield from _block(
                saved, f"flow_assemblies.{layer}.chain", half, f"flow.blocks.{2 * layer + half}"
            )


def _block(saved: Mapping[str, Tensor], chain: str, half: int, name: str) -> Named:
    yield f"{name}.shift", saved[f"{chain}.{2 * half + 1}.bias"]
    yield f"{name}.log_scale", saved[f"{chain}.{2 * half + 1}.weight"]
    for place in range(1 - half, 6):
        key = f"{chain}.{2 * half}.nnet.nnet.{place - 1 + half}"
        if place % 2 == 0:
            yield f"{name}.residual.{place}.sharpness", torch.nn.functional.softplus(saved[f"{key}.beta"])
        else:
            weight = saved[f"{key}.weight"]
            excess = (saved[f"{key}.u"] @ weight @ saved[f"{key}.v"] / LIPSCHITZ).clamp(min=1)
            slope = 1.1 if place > 1 or half else 1
            yield from _linear(f"{name}.residual.{place}", (weight / excess / slope, saved[f"{key}.bias"]))


def _folded(saved: Mapping[str, Tensor], key: str) -> Affine:
    """A convolution and the batch norm after it."""
    gain = saved[f"{key}.1.weight"] / (saved[f"{key}.1.running_var"] + BATCH_NORM_EPSILON).sqrt()
    bias = (saved[f"{key}.0.bias"] - saved[f"{key}.1.running_mean"]) * gain + saved[f"{key}.1.bias"]
    return saved[f"{key}.0.weight"].flatten(1) * gain[:, None], bias


def _linear(name: str, affine: Affine) -> Named:
    yield from zip((f"{name}.weight", f"{name}.bias"), affine, strict=True)


def _edges(name: str, affine: Affine) -> Named:
    centre, difference = affine[0].chunk(2, 1)
    yield from _linear(f"{name}.centre", (centre, affine[1]))
    yield f"{name}.difference.weight", difference
