"""Which model to run and where, checked before any work is done."""

import os
import re
from dataclasses import dataclass

from o3d_denoise.progress import Advance

PRECISIONS = ("float32", "float16")


@dataclass(frozen=True)
class Placement:
    model: str | os.PathLike[str] = "fast"
    device: str = "auto"
    precision: str = "float32"
    engines: str | os.PathLike[str] | None = None
    progress: bool | Advance | None = None

    def __post_init__(self) -> None:
        if not re.fullmatch(r"auto|cpu|cuda(:\d+)?", str(self.device).lower()):
            raise ValueError(f"device must be 'auto', 'cpu', 'cuda' or 'cuda:N', got {self.device!r}")
        if self.precision not in PRECISIONS:
            raise ValueError(f"precision must be 'float32' or 'float16', got {self.precision!r}")

    @property
    def device_kind(self) -> str:
        return str(self.device).lower().partition(":")[0]

    @property
    def gpu_index(self) -> int:
        return int(str(self.device).partition(":")[2] or 0)
