"""What a pipeline needs from whatever runs its network."""

from collections.abc import Mapping
from typing import Protocol

from o3d_denoise.arrays import Resident


class Network(Protocol):
    """The two limits apply to the model's dynamic dimensions of the same names."""

    rows: int  # the most points that one run should work on
    points: int  # the most points that one run can look up

    def run(self, inputs: Mapping[str, Resident], outputs: Mapping[str, Resident]) -> None:
        """Fills the contiguous outputs. On a GPU it only queues the work, on the operators' stream."""
