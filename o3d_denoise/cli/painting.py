"""What `relight`, `edit` and `register` share: a coloured file in memory, and its parts."""

from argparse import Namespace
from pathlib import Path

import numpy as np

from o3d_denoise import Parts, decompose
from o3d_denoise.arrays import Floats
from o3d_denoise.cli import say_left_out
from o3d_denoise.intrinsic.colour import Encoding, to_linear, to_srgb
from o3d_denoise.io import files
from o3d_denoise.io.scan import COLOUR


class Painting:
    def __init__(self, path: Path) -> None:
        self.file = files.read(path)
        self._stored = self.file.colours
        with files.naming(path):
            self._encoding = Encoding.of(self._stored)
        self.rows = np.c_[self.file.points, to_srgb(self._encoding.decode(self._stored))]

    def parts(self, arguments: Namespace) -> Parts:
        options = {
            name: getattr(arguments, name) for name in ("model", "device", "precision", "engines", "up")
        }
        return decompose(
            self.rows,
            sun=getattr(arguments, "sun", None),
            progress=False if arguments.quiet else None,
            **options,
        )

    def write(self, path: Path, rows: Floats) -> None:
        colours = self._encoding.encode(to_linear(rows[:, 3:]))
        say_left_out(path, self.file.write(path, dict(zip(COLOUR, colours.T, strict=True))))
