"""Checkpoint files. Only weights are loaded from them, never code."""

from dataclasses import asdict
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from export import authors, recipes
from export.networks.base import Network
from o3d_denoise.io.atomic import replacing

FORMAT = 1


def write(path: Path, network: Network, seconds: float, state: dict[str, Tensor]) -> None:
    about = {"format": FORMAT, "kind": network.kind, "settings": asdict(network.settings)}
    with replacing(path) as file:
        torch.save({**about, "weights": network.state_dict(), "seconds": seconds, "state": state}, file)


def read(path: Path) -> dict[str, Any]:
    with path.open("rb") as file:
        try:
            return dict(torch.load(file, "cpu", weights_only=True))
        except Exception as error:  # unpickling can raise nearly anything
            raise ValueError(f"{path}: is not a PyTorch checkpoint that holds only weights") from error


def network_from(path: Path) -> Network:
    saved = read(path)
    try:
        if "format" not in saved:
            return authors.network_from(saved.get("state_dict", saved))
        if saved["format"] != FORMAT:
            raise ValueError(f"{path}: has checkpoint format {saved['format']}, which needs a newer checkout")
        network = recipes.build(saved["kind"], saved["settings"])
        network.load_state_dict(saved["weights"])
    except (LookupError, RuntimeError, TypeError) as error:
        raise ValueError(f"{path}: is neither our checkpoint nor one of PD-LTS ({error!r:.200})") from error
    return network
