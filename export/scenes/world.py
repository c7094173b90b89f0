"""A whole scene: what stands where, and rays through it."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from export.data.meshes import areas_and_normals
from export.scenes.assets import Assets
from export.scenes.ground import Ground
from export.scenes.materials import Palette
from export.scenes.things import Part, Workshop
from o3d_denoise.arrays import Floats, Indices, Mask

BUILT_UP = 68.0  # half the side of the square that things stand in
GROUND = -1
# How many of each thing a kind of scene tries to place.
CONTENTS = {
    "city": {"block": 45, "house": 20, "tree": 40, "vehicle": 60, "street": 70, "hedge": 10, "crate": 15},
    "suburb": {"house": 48, "tree": 70, "hedge": 70, "vehicle": 35, "bush": 70, "street": 25, "crate": 30},
    "park": {"house": 6, "tree": 90, "bush": 60, "rock": 90, "vehicle": 25, "street": 25, "hedge": 10},
    "forest": {"house": 7, "tree": 230, "bush": 70, "rock": 50, "vehicle": 5},
    "room": {"block": 25, "crate": 250, "street": 60, "vehicle": 15, "rock": 20},
}
RADII = {"block": (7, 15), "house": (3, 10), "tree": (1.5, 6), "hedge": (2, 9), "vehicle": (2.2, 2.8)}
RADII |= {"bush": (0.5, 1.6), "rock": (0.3, 1.5), "street": (0.8, 2), "crate": (0.6, 4)}


@dataclass
class Hits:
    points: Floats
    normals: Floats
    faces: Indices

    def __getitem__(self, rows: Any) -> "Hits":
        return Hits(self.points[rows], self.normals[rows], self.faces[rows])

    def __len__(self) -> int:
        return len(self.faces)


class Rays:
    def __init__(self, triangles: Floats, normals: Floats, chosen: Mask) -> None:
        from embreex import mesh_construction, rtcore_scene  # the denoisers train without it

        self._faces, self._normals, self._scene = np.flatnonzero(chosen), normals, rtcore_scene.EmbreeScene()
        mesh_construction.TriangleMesh(self._scene, triangles[chosen])

    def cast(self, origins: Floats, directions: Floats) -> tuple[Hits, Mask]:
        """What each ray meets, with normals that face it, and which rays met anything."""
        origins, directions = (
            np.ascontiguousarray(a, np.float32) for a in np.broadcast_arrays(origins, directions)
        )
        found = self._scene.run(origins, directions, output=1)
        met = found["primID"] >= 0
        faces = self._faces[found["primID"]]
        normals = self._normals[faces]
        normals *= -np.sign(np.einsum("nd,nd->n", normals, directions))[:, None]
        return Hits(origins + directions * np.where(met, found["tfar"], 0)[:, None], normals, faces), met

    def is_open(self, origins: Floats, directions: Floats) -> Mask:
        arrays = (np.ascontiguousarray(a, np.float32) for a in np.broadcast_arrays(origins, directions))
        return self._scene.run(*arrays, query="OCCLUDED") < 0


class World:
    """A "room" is only a heap of furniture-like things, seen from close by."""

    def __init__(self, kind: str, assets: Assets, rng: np.random.Generator) -> None:
        self.palette = Palette(assets, rng)
        self.ground = Ground("city" if kind == "room" else kind, self.palette, rng)
        parts, owners = [Part(self.ground.triangles(), GROUND)], [0.0]
        for name, thing in self._place(kind, Workshop(assets, self.palette, rng), rng):
            parts += thing
            owners += [rng.uniform(0.01, 1) * (name == "tree") + (name == "street")] * len(thing)
        counts = [len(part.triangles) for part in parts]
        self.triangles = np.concatenate([part.triangles for part in parts], dtype=np.float32)
        self.areas, self.normals = areas_and_normals(self.triangles.astype(np.float64))
        self.normals = self.normals.astype(np.float32)
        self.numbers = np.repeat([part.material for part in parts], counts)
        self.tints = np.concatenate(
            [np.broadcast_to(p.tints, (n, 3)) for p, n in zip(parts, counts, strict=True)], dtype=np.float32
        )
        self.is_leafy = np.repeat([part.is_leafy for part in parts], counts)
        self._elusive = np.repeat(owners, counts) > rng.uniform(0, 0.5)
        self.rays = Rays(self.triangles, self.normals, np.ones(len(self.areas), bool))

    @cached_property
    def rays_past_trees(self) -> Rays:
        """Photogrammetry loses most crowns and poles, and keeps their shadows."""
        return Rays(self.triangles, self.normals, ~self._elusive)

    @cached_property
    def face_colours(self) -> Floats:
        """Near enough for bounce light."""
        colours = np.array([material.colour for material in self.palette.materials], np.float32)
        ground = colours[self.ground.materials(self.triangles[self.numbers == GROUND, 0])]
        found = colours[self.numbers] * self.tints
        found[self.numbers == GROUND] = ground
        return found

    def materials(self, hits: Hits) -> Indices:
        numbers = self.numbers[hits.faces]
        numbers[numbers == GROUND] = self.ground.materials(hits.points[numbers == GROUND])
        return numbers

    def albedo(self, hits: Hits, materials: Indices, footprint: float) -> Floats:
        found = self.palette.albedo(materials, hits.points, self.normals[hits.faces], footprint)
        return (found * self.tints[hits.faces]).clip(0.004, 0.95)

    def _place(self, kind: str, shop: Workshop, rng: np.random.Generator) -> list[tuple[str, list[Part]]]:
        makers: dict[str, Callable[[float], list[Part]]] = {
            "block": lambda r: (
                shop.house(r, rng.uniform(8, 30)) if rng.random() < 0.8 else shop.prop("building", r, 30)
            ),
            "house": lambda r: (
                shop.house(r, rng.uniform(2.3, 3 + r / 2))
                if rng.random() < 0.9
                else shop.prop("building", r, 12)
            ),
            "tree": shop.tree,
            "hedge": shop.hedge,
            "crate": shop.crate,
        }
        taken, placed, density = np.empty((0, 3)), [], rng.uniform(0.5, 1.2)
        for name, count in CONTENTS[kind].items():
            for _ in range(int(count * density)):
                radius, places = rng.uniform(*RADII[name]), rng.uniform(-BUILT_UP, BUILT_UP, (12, 2))
                footing = radius * (0.3 if name in ("tree", "hedge") else 0.85)
                gaps = np.linalg.norm(places[:, None] - taken[:, :2], axis=2) - taken[:, 2]
                off_road = self.ground.off_road(places)
                fits = (gaps > footing).all(1) & (
                    off_road < 2 if name == "vehicle" else off_road > 0.7 * footing
                )
                if not fits.any():
                    continue
                place = places[fits.argmax()]
                taken = np.r_[taken, [[*place, footing]]]
                angle = (
                    self.ground.heading + np.pi / 2 * rng.integers(4) + rng.normal(0, 0.3 * (kind != "city"))
                )
                turn = np.array(
                    [[np.cos(angle), np.sin(angle), 0], [-np.sin(angle), np.cos(angle), 0], [0, 0, 1]]
                )
                thing = makers[name](radius) if name in makers else shop.prop(name, radius, 3 * radius)
                for part in thing:
                    part.triangles = part.triangles @ turn + [*place, self.ground.height(place)]
                placed.append((name, thing))
        return placed
