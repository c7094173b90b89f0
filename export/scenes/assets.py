"""The textures and props that scenes are made of, with the test scenes' textures kept apart."""

from functools import cache, lru_cache
from pathlib import Path

import numpy as np
from PIL import Image

from o3d_denoise.arrays import Floats
from o3d_denoise.intrinsic.colour import to_linear

TEXTURE_SIDE = 128
IMAGE_SUFFIXES = (".jpg", ".jpeg", ".png")


class Assets:
    """`folder` holds textures/CLASS/*.jpg, and props/KIND_*.npz with vertices, faces and face_srgb."""

    def __init__(self, folder: Path, for_test: bool) -> None:
        self._textures: dict[str, list[Path]] = {}
        for kind in sorted((folder / "textures").glob("*/")):
            files = (
                sorted(file for file in kind.iterdir() if file.suffix.lower() in IMAGE_SUFFIXES)
                if kind.is_dir()
                else []
            )
            # Neighbours by name are often variants of one material, so the split is one cut with a gap.
            cut = len(files) * 3 // 4
            if chosen := files[cut:] if for_test else files[: max(0, cut - 1)]:
                self._textures[kind.name] = chosen
        if not self._textures:
            raise ValueError(f"{folder}: has no textures/CLASS/ folder with three images or more")
        self._props = sorted((folder / "props").glob("*.npz"))

    def texture(self, classes: str, rng: np.random.Generator) -> Floats:
        """(TEXTURE_SIDE, TEXTURE_SIDE, 3) in linear light, from one of the classes if it has any."""
        groups = [self._textures[name] for name in classes.split() if name in self._textures]
        groups = groups or list(self._textures.values())
        files = groups[rng.integers(len(groups))]
        return _texture(files[rng.integers(len(files))])

    def prop(self, kind: str, rng: np.random.Generator) -> tuple[Floats, Floats]:
        """Triangles (T, 3, 3) that stand on z = 0, and their linear colours. Empty if there is none."""
        files = [file for file in self._props if file.name.startswith(kind)]
        return _prop(files[rng.integers(len(files))]) if files else (np.empty((0, 3, 3)), np.empty((0, 3)))


@lru_cache(maxsize=1024)
def _texture(path: Path) -> Floats:
    with Image.open(path) as image:
        return to_linear(np.asarray(image.convert("RGB").resize((TEXTURE_SIDE,) * 2), np.float32) / 255)


@cache
def _prop(path: Path) -> tuple[Floats, Floats]:
    with np.load(path) as prop:
        return prop["vertices"][prop["faces"]], to_linear(prop["face_srgb"] / np.float32(255))
