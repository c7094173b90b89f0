"""What the pipeline needs from a decomposing network."""

from dataclasses import dataclass
from typing import Any

from o3d_denoise.arrays import Floats
from o3d_denoise.backends.contract import Network
from o3d_denoise.intrinsic.site import Site
from o3d_denoise.intrinsic.sun import Sun
from o3d_denoise.ops.contract import Ops
from o3d_denoise.progress import Advance


@dataclass
class Light:
    """What holds for a whole cloud, and so for all its tiles alike."""

    centre: Floats
    spacing: float
    sun: Sun | None
    context: Floats | None = None  # what the network gathers from everywhere; the first run sets it
    belief: float | None = None  # that daylight has shaded the colours


@dataclass
class Estimate:
    log_gain: Floats  # (N, 3): from a colour to its albedo
    shade: Floats | None  # in linear light; with none, it is whatever gives back the colour


@dataclass
class Decomposer:
    ops: Ops
    network: Network
    plan: Any
    capacity: int  # the most points that it takes at once

    def estimate(self, site: Site, colours: Floats, light: Light, advance: Advance) -> Estimate:
        """For the linear colours of the site's points. `advance` is told each share that is done."""
        raise NotImplementedError
