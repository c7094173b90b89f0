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
        if values.dtype.kind == "f" and not (is_finite := np.isfinite(values)).all():
            values, self.is_finite = values[is_finite], False
        if len(values):
            self.low, self.high = min(self.low, values.min().item()), max(self.high, values.max().item())
            if self.is_whole and values.dtype.kind == "f":
                self.is_whole = max(-self.low, self.high) < 2**63 and bool((values == np.rint(values)).all())
            if self.is_whole and self.step != 1:
                first = int(np.gcd.reduce(values[:64].astype(np.int64), initial=self.step))
                self.step = 1 if first == 1 else int(np.gcd.reduce(values.astype(np.int64), initial=first))

    def fits(self, low: float, high: float) -> bool:
        return self.is_whole and self.is_finite and low <= self.low and self.high <= high
