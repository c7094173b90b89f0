"""The triangles of a mesh file, through trimesh."""

from pathlib import Path

import numpy as np
import trimesh
from numpy.typing import NDArray

SUFFIXES = (".ply", ".obj", ".off", ".stl", ".glb")


def read_triangles(path: Path) -> NDArray[np.float64]:
    """(T, 3, 3), and empty for a file that has no faces."""
    with path.open("rb") as file:
        try:
            mesh = trimesh.load_mesh(file, path.suffix.lower()[1:], process=False, skip_materials=True)
            return np.asarray(mesh.triangles, np.float64).reshape(-1, 3, 3)
        except Exception as error:  # trimesh's parsers share no error type
            raise ValueError(f"{path}: cannot be read as a mesh ({error})") from error
