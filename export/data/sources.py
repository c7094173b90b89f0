"""From the paths that a run is given to its training and held-out libraries."""

import zlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from export.data import library
from export.data.library import Library
from export.scenes import views
from export.scenes.assets import Assets
from o3d_denoise.io.meshes import SUFFIXES

HELD_OUT_ONE_IN = 12


class Origin(Protocol):
    @property
    def generated(self) -> int:
        """How many shapes or scenes to make, unless the user says."""

    def find(self, places: Sequence[Path], exclude: Sequence[str]) -> list[Path]: ...

    def libraries(self, paths: Sequence[Path], generated: int) -> Iterator[Library]: ...


class Meshes:
    generated = 130

    def find(self, places: Sequence[Path], exclude: Sequence[str]) -> list[Path]:
        if not places:
            raise ValueError("a new run needs at least one mesh, or a folder of meshes")
        found = []
        for place in places:
            files = sorted(place.rglob("*")) if place.is_dir() else [place]
            meshes = [file for file in files if file.suffix.lower() in SUFFIXES and file.is_file()]
            if not meshes:
                raise ValueError(f"{place}: no {', '.join(SUFFIXES)} mesh there")
            found += [mesh for mesh in meshes if mesh.stem not in exclude]
        return list(dict.fromkeys(found))

    def libraries(self, paths: Sequence[Path], generated: int) -> Iterator[Library]:
        """Meshes are held out by name, so that the choice survives a move."""
        shuffled = sorted(paths, key=lambda mesh: zlib.crc32(mesh.name.encode()))
        count = len(shuffled) // HELD_OUT_ONE_IN
        names = ", ".join(mesh.stem for mesh in shuffled[:count])
        print(f"Training on {len(shuffled) - count} meshes. Held out: {names}")
        yield library.build(shuffled[count:], generated, 0)
        yield library.build(shuffled[:count], 0 if count else 2, 1)


@dataclass
class Scenes:
    pack: views.Packer
    generated: int
    largest_side: int

    def find(self, places: Sequence[Path], exclude: Sequence[str]) -> list[Path]:
        if len(places) != 1:
            raise ValueError("a new run needs one folder, which holds textures/ and props/")
        Assets(places[0], for_test=False)
        return list(places)

    def libraries(self, paths: Sequence[Path], generated: int) -> Iterator[Library]:
        for seed, count in enumerate((max(1, generated), min(6, generated // 8 + 1))):
            yield views.build(paths[0], count, seed, self.pack, self.largest_side)
