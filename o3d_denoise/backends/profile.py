"""How large a TensorRT engine's inputs may be."""

import json
from dataclasses import asdict, dataclass
from pathlib import Path

from o3d_denoise.denoising.plan import PATCH_POINTS
from o3d_denoise.intrinsic.plan import TRANSFORMER_CELLS

LIMITS = {"rows": (64, 1 << 20), "points": (4096, 1 << 24), "workspace_mib": (16, 1 << 20)}


@dataclass(frozen=True)
class Profile:
    """`rows` and `points` bound the model's dynamic dimensions of the same names."""

    rows: int = 32_768
    points: int = 4_194_304
    workspace_mib: int = 4096

    def __post_init__(self) -> None:
        for name, value in asdict(self).items():
            low, high = LIMITS[name]
            if not (isinstance(value, int) and low <= value <= high):
                raise ValueError(f"{name} must be a whole number from {low:,} to {high:,}, got {value!r}")

    def limit(self, dimension: str) -> int:
        """The largest size of a model's dynamic dimension."""
        if dimension.startswith("cells"):
            return TRANSFORMER_CELLS
        return max(1, self.rows // PATCH_POINTS) if dimension == "patches" else int(getattr(self, dimension))

    @classmethod
    def read(cls, path: Path) -> "Profile":
        try:
            return cls(**json.loads(path.read_bytes()))
        except (TypeError, ValueError) as error:
            raise ValueError(f"{path}: is not a profile with {', '.join(LIMITS)} ({error})") from None
