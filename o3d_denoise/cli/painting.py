"""What `relight`, `edit` and `register` share: a coloured file in memory, and its parts."""

from argparse import Namespace
from pathlib import Path

import numpy as np

from o3d_denoise import Parts, decompose
from o3d_denoise.arrays import Floats, Indices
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

    def write(self, path: Path, painted: Floats, rows: Indices | slice = slice(None)) -> None:
        """Other rows, and colours that are not numbers, keep their very digits."""
        colours, old, new = self._stored.copy(), to_linear(self.rows[rows, 3:]), to_linear(painted[rows, 3:])
        colours[rows] = self._encoding.update(colours[rows], old, new)
        say_left_out(path, self.file.write(path, dict(zip(COLOUR, colours.T, strict=True))))
