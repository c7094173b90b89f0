"""What the exporter needs to write and check one model."""

from dataclasses import dataclass

from torch import Tensor, nn

from o3d_denoise.models.metadata import Described

Axes = dict[str, dict[int, str]]  # for each tensor in order, the names of its dynamic dimensions


@dataclass
class Graph:
    module: nn.Module  # holds the network's weights under `weights`
    plan: Described
    inputs: Axes
    outputs: Axes
    examples: list[tuple[Tensor, ...]]  # the first is traced, and all are checked
    tolerance: float
    # Tracing writes thousands of nodes in seconds, where torch.export takes minutes to reason about shapes.
    is_traced: bool = True
