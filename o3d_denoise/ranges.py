"""What values a column holds, gathered a block at a time."""

from dataclasses import dataclass

import numpy as np

from o3d_denoise.arrays import Array


@dataclass
class Range:
    low: float = np.inf
    high: float = -np.inf
    step: int = 0  # the greatest common divisor
    is_whole: bool = True
    is_finite: bool = True

    def include(self, values: Array) -> None:
        ends = [values.min().item(), values.max().item()] if len(values) else []
        if not np.isfinite(np.array(ends, float)).all():
            self.is_finite = False
            self.include(values[np.isfinite(values)])
        elif ends:
            self.low, self.high = min(self.low, ends[0]), max(self.high, ends[1])
            if self.is_whole and values.dtype.kind == "f":
                parts = values[:64], values  # the first few nearly always settle it
                self.is_whole = max(-self.low, self.high) < 2**63 and all(
                    (v == np.rint(v)).all() for v in parts
                )
            if self.is_whole and self.step != 1:
                first = int(np.gcd.reduce(values[:64].astype(np.int64), initial=self.step))
                self.step = 1 if first == 1 else int(np.gcd.reduce(values.astype(np.int64), initial=first))

    def fits(self, low: float, high: float) -> bool:
        return self.is_whole and self.is_finite and low <= self.low and self.high <= high
