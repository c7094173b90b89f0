"""Training pairs for `daylight`: stored geometry and light, coloured afresh on the device that holds them."""

from collections import defaultdict
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from export.data.library import Library
from export.networks.daylight import Settings
from export.scenes import camera
from export.scenes.camera import Camera, uniform
from export.scenes.lighting import shade
from export.scenes.views import View
from o3d_denoise.arrays import Array
from o3d_denoise.intrinsic.colour import BLACK
from o3d_denoise.intrinsic.plan import POSITION, SUNLIGHT
from o3d_denoise.intrinsic.pyramid import Pyramid, colour_facts, sources
from o3d_denoise.intrinsic.site import Site
from o3d_denoise.intrinsic.sun import Sun

TOP = max(Settings().levels)
SCORED_ONE_IN = 4  # of the points; no other point listens to them, so the rest need not be run
WRONG_SUN_SHARE, MISSED_SUN_SHARE, FALSE_SUN_SHARE = 0.04, 0.2, 0.3
UNLIT_SHARE, OVERCAST_SHARE = 0.09, 0.05


@dataclass
class Lit:
    """One or more views, with the rows of each level in a row."""

    facts: list[Tensor]
    tables: dict[tuple[int, int], Tensor]
    owners: list[Tensor]  # (rows,): the view of each
    counts: list[Tensor]  # (rows, 1): the points in each
    shades: list[Tensor]  # the true log shade
    suns: Tensor  # (views, 3), and zero where none was found
    is_daylit: Tensor  # (views,)


def pack(view: View, rng: np.random.Generator) -> dict[str, Array]:
    """The sun is taken as known to a degree or two, which spares a search for every view."""
    pyramid, shot = Pyramid(Site.of(view.shot.points, view.beyond), TOP), view.shot
    error = 30 if rng.random() < WRONG_SUN_SHARE else 0.7 if view.kind == "clean" else 2
    sun = Sun(
        view.sun.azimuth + rng.normal(0, error), np.clip(view.sun.elevation + rng.normal(0, error), 6, 88)
    )
    scored = np.sort(rng.permutation(len(shot.points))[::SCORED_ONE_IN])
    levels = pyramid.levels_of(pyramid.geometry(sun))
    levels[0] = levels[0][scored]
    packed = {
        "sun": sun.direction.astype("f4"),
        "scored": scored.astype("i4"),
        "materials": shot.materials.astype("i2"),
    }
    packed |= {"albedo": shot.albedo.astype("f2"), "light": shot.lights[0].astype("f2")}
    index = np.promote_types("u2", np.min_scalar_type(len(levels[1])))
    for level, facts in enumerate(levels):
        packed |= {
            f"places{level}": facts[:, POSITION].copy(),
            f"facts{level}": facts[:, POSITION.stop :].astype("f2"),
        }
    for level, grid in enumerate(pyramid.grids):
        packed[f"parents{level}"] = grid.parents.astype(index)
    for level, source in set(sources(Settings().levels)):
        packed[f"table{level}{source}"] = pyramid.table(
            level, source, slice(None) if level else scored
        ).astype(index)
    return packed


class StoredViews:
    def __init__(self, library: Library, size: int, device: torch.device) -> None:
        named: dict[str, dict[str, dict[str, Tensor]]] = defaultdict(lambda: defaultdict(dict))
        for key, values in library.items():
            kind, number, name = key.split("/")
            named[kind][number][name] = torch.as_tensor(values, device=device)
        self.kinds = {kind: list(views.values()) for kind, views in named.items()}
        self._every = [(kind, view) for kind, views in self.kinds.items() for view in views]

    def drawn(self, kind: str | None, count: int) -> list[tuple[str, dict[str, Tensor]]]:
        among = [(kind, view) for view in self.kinds[kind]] if kind else self._every
        return [among[index] for index in torch.randint(len(among), (count,)).tolist()]


class LitSource(StoredViews):
    def mixed(self, count: int) -> Lit:
        return self.of_kind(None, count)

    def of_kind(self, kind: str | None, count: int) -> Lit:
        return _joined([_lit(*drawn) for drawn in self.drawn(kind, count)])


def photograph(kind: str, albedo: Tensor, light: Tensor) -> tuple[Tensor, Tensor, str]:
    """The colours that are seen, those that full sun would show, and the weather."""
    draw, share = uniform(0, 1), camera.sky_share().to(light)
    weather = "unlit" if draw < UNLIT_SHARE else "overcast" if draw > 1 - OVERCAST_SHARE else "sunny"
    if kind == "room":
        albedo, weather = albedo * shade(light, share * 0 + uniform(0.5, 1)), "unlit"
    elif kind == "clean" and weather == "sunny" and uniform(0, 1) < 0.7:
        share = torch.from_numpy(Sun(0, uniform(12, 70)).sky_share).to(light)
    seen = (
        albedo
        if weather == "unlit"
        else albedo * shade(light, share if weather == "sunny" else share * 0 + 1)
    )
    if kind == "clean":
        return camera.eight_bit(seen), albedo, weather
    lens = Camera.drawn(albedo)
    return lens.record(seen), lens.develop(albedo), weather


def _lit(kind: str, view: dict[str, Tensor]) -> Lit:
    materials, device = view["materials"].long(), view["sun"].device
    tints = torch.randn(1024, 4, device=device) * torch.tensor([0.07, 0.05, 0.07, 0.2], device=device)
    albedo = (view["albedo"].float() * (tints[:, :3] + tints[:, 3:]).exp()[materials % 1024]).clamp(max=0.95)
    seen, in_sun, weather = photograph(kind, albedo, view["light"].float())
    logs = (seen + BLACK).log()
    log_shade = (logs - (in_sun + BLACK).log()) * (weather != "unlit")
    levels, counts = [torch.cat([*colour_facts(logs), log_shade], 1)], [torch.ones_like(logs[:, :1])]
    for level in range(TOP):
        rows = torch.cat([levels[-1], counts[-1], torch.ones_like(counts[-1])], 1)
        sums = rows.new_zeros(len(view[f"places{level + 1}"]), rows.shape[1]).index_add_(
            0, view[f"parents{level}"].long(), rows
        )
        levels.append(sums[:, :-2] / sums[:, -1:])
        counts.append(sums[:, -2:-1])
    levels[0], counts[0] = levels[0][view["scored"]], counts[0][view["scored"]]
    missed = MISSED_SUN_SHARE * (0.2 if kind == "clean" else 1)
    has_sun = uniform(0, 1) < (1 - missed if weather == "sunny" else FALSE_SUN_SHARE)
    facts = [
        torch.cat([view[f"places{i}"], view[f"facts{i}"].float(), rows[:, :-3]], 1)
        for i, rows in enumerate(levels)
    ]
    for rows in facts:
        rows[:, SUNLIGHT] *= has_sun
    tables = {
        (int(key[-2]), int(key[-1])): table.long() for key, table in view.items() if key.startswith("table")
    }
    owners = [torch.zeros(len(rows), dtype=torch.int64, device=device) for rows in facts]
    is_daylit = torch.full((1,), float(weather != "unlit"), device=device)
    return Lit(
        facts,
        tables,
        owners,
        counts,
        [rows[:, -3:] for rows in levels],
        has_sun * view["sun"][None],
        is_daylit,
    )


def _joined(views: list[Lit]) -> Lit:
    starts = np.cumsum([[0] * (TOP + 1), *([len(rows) for rows in view.facts] for view in views)], 0).tolist()
    tables = {
        key: torch.cat([view.tables[key] + starts[i][key[1]] for i, view in enumerate(views)], 1)
        for key in views[0].tables
    }

    def levels(parts: list[list[Tensor]]) -> list[Tensor]:
        return [torch.cat(level) for level in zip(*parts, strict=True)]

    owners = levels([[rows + i for rows in view.owners] for i, view in enumerate(views)])
    facts, counts, shades = (
        levels([getattr(view, name) for view in views]) for name in ("facts", "counts", "shades")
    )
    return Lit(
        facts,
        tables,
        owners,
        counts,
        shades,
        torch.cat([v.suns for v in views]),
        torch.cat([v.is_daylit for v in views]),
    )
