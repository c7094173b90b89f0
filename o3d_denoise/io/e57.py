"""E57, through libE57Format. Its scans are one cloud in the file's frame, and each keeps its own pose."""

import uuid
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from pye57 import libe57

from o3d_denoise.io.e57_fields import declare, limits, node_for, records_like
from o3d_denoise.io.e57_nodes import (
    children,
    copy_tree,
    image_file,
    read_records,
    records_node,
    structure,
    write_records,
)
from o3d_denoise.io.e57_station import CARTESIAN, FIELDS, NO_POINT, SPHERICAL, field_for, stations_of
from o3d_denoise.io.scan import COLOUR, POSITION, Change, Columns, Content, Scan, stacked
from o3d_denoise.ranges import Range

STATION = "scan"
_BOUNDS = {
    "cartesianBounds": dict(zip(CARTESIAN, "xyz", strict=True)),
    "sphericalBounds": {SPHERICAL[0]: "range", SPHERICAL[2]: "elevation"},
}


class E57(Scan):
    def __init__(self, path: Path) -> None:
        self._name = str(path)
        with image_file(self._name, "r") as file:
            stations, root = stations_of(file), children(file.root())
            self.count = sum(station.records.childCount() for station in stations)
            if self.count > 8 * path.stat().st_size:
                raise ValueError(
                    f"is damaged: it cannot hold the {self.count:,} points that its header promises"
                )
            self.crs = root["coordinateMetadata"].value() if "coordinateMetadata" in root else ""
            every = list(dict.fromkeys(name for station in stations for name in station.field_of))
            shared = [name for name in every if all(name in station.field_of for station in stations)]
            self.names = [*POSITION, *shared, *[STATION] * (len(stations) > 1 and STATION not in every)]
            self._rest = [f"{name}, which only some scans have" for name in every if name not in shared]
            self._rest += ["the scans' poses and descriptions"] + ["the images"] * bool(
                "images2D" in root and root["images2D"].childCount()
            )

    def read(self, names: Sequence[str]) -> Iterator[Columns]:
        with image_file(self._name, "r") as file:
            for number, station in enumerate(stations_of(file)):
                for block in read_records(file, station.records, station.sources(names)):
                    found = station.columns(block, names)
                    yield found | (
                        {STATION: np.full(len(block[station.systems[0][0]]), number, "u2")}
                        if STATION in names and STATION not in found
                        else {}
                    )

    def rewrite(self, file: BinaryIO, change: Change, suffix: str) -> list[str]:
        """Each field declares its range, so the changed records are gone through twice."""
        with image_file(self._name, "r") as source, image_file(file.name, "w") as target:
            stations, replacements, prefixes = stations_of(source), {}, set[str]()
            firsts = np.cumsum([0, *(station.records.childCount() for station in stations)]).tolist()
            for station, first in zip(stations, firsts, strict=False):
                ranges = {field: Range() for field in station.fields}
                for block in station.changed(source, first, change):
                    for field, values in block.items():
                        ranges.setdefault(field, Range()).include(values)
                prefixes |= {field.partition(":")[0] for field in ranges}
                replacements[f"{station.path}/points"] = partial(
                    records_like, target, station, ranges, change.resolution, prefixes
                )
                for group, labels in _BOUNDS.items():
                    for field, label in (
                        labels.items() if change.moves and station.records.childCount() else ()
                    ):
                        if field in ranges:
                            for end, value in {
                                "Minimum": ranges[field].low,
                                "Maximum": ranges[field].high,
                            }.items():
                                replacements[f"{station.path}/{group}/{label}{end}"] = partial(
                                    libe57.FloatNode, target, float(value)
                                )
            copy_tree(source, target, replacements)
            for station, first, new in zip(stations, firsts, stations_of(target), strict=False):
                write_records(target, new.records, station.changed(source, first, change))
        return []

    def convertible(self) -> tuple[list[str], list[str]]:
        return self.names, self._rest.copy()


def open_scan(path: Path, suffix: str) -> E57:
    return E57(path)


def write_new(file: BinaryIO, content: Content, suffix: str) -> list[str]:
    """One scan. Points that are not finite are marked invalid, and other values that are not become 0."""
    content = _with_indices(content) if content.grid else content
    fields = dict(zip(POSITION, CARTESIAN, strict=True)) | {
        name: field_for(name) for name in content.types if name not in POSITION
    }
    ranges = {name: span if span.low <= span.high else Range(0, 0) for name, span in content.ranges.items()}
    has_gaps = not all(ranges[axis].is_finite for axis in POSITION)
    with image_file(file.name, "w") as target:
        declare(target, {field.partition(":")[0] for field in fields.values()})
        nodes = {fields[name]: node_for(target, kind, ranges[name]) for name, kind in content.types.items()}
        nodes |= {"cartesianInvalidState": libe57.IntegerNode(target, 0, 0, NO_POINT)} if has_gaps else {}
        about = {"guid": f"{{{uuid.uuid4()}}}", "points": records_node(target, nodes)}
        about["cartesianBounds"] = limits(
            target, {axis: (float(ranges[axis].low), float(ranges[axis].high)) for axis in POSITION}
        )
        if "intensity" in ranges:
            about["intensityLimits"] = limits(
                target, {"intensity": (ranges["intensity"].low, ranges["intensity"].high)}
            )
        if set(COLOUR) <= set(ranges):
            high = max(ranges[name].high for name in COLOUR)
            span = (
                (0, 65535)
                if high > 255
                else (0.0, 1.0)
                if content.types["red"].kind == "f" and high <= 1
                else (0, 255)
            )
            about["colorLimits"] = limits(target, {FIELDS[name]: span for name in COLOUR})
        scans, root = libe57.VectorNode(target, True), target.root()
        scans.append(structure(target, **about))
        for name, text in {
            "formatName": "ASTM E57 3D Imaging Data File",
            "guid": f"{{{uuid.uuid4()}}}",
            "coordinateMetadata": content.crs,
        }.items():
            root.set(name, libe57.StringNode(target, text))
        for name, node in {
            "versionMajor": libe57.IntegerNode(target, 1),
            "versionMinor": libe57.IntegerNode(target, 0),
            "data3D": scans,
            "images2D": libe57.VectorNode(target, True),
        }.items():
            root.set(name, node)

        def records(block: Columns) -> Columns:
            state: Any = NO_POINT * ~np.isfinite(stacked(block, POSITION)).all(1) if has_gaps else np.empty(0)
            return {
                fields[n]: v if ranges[n].is_finite else np.where(np.isfinite(v), v, 0)
                for n, v in block.items()
            } | {"cartesianInvalidState": state}

        write_records(target, about["points"], map(records, content.blocks()))
    return [
        f"the NaN values of {name}"
        for name, span in ranges.items()
        if not span.is_finite and name not in POSITION
    ]


def _with_indices(content: Content) -> Content:
    """E57 holds a grid as each point's row and column."""
    names = "rowIndex", "columnIndex"

    def blocks() -> Iterator[Columns]:
        start = 0
        for block in content.blocks():
            numbers = np.arange(start, start := start + len(block["x"]))
            yield block | dict(zip(names, np.divmod(numbers, content.grid[1]), strict=True))

    ranges = {name: Range(0, size - 1, 1) for name, size in zip(names, content.grid, strict=True)}
    return replace(
        content,
        blocks=blocks,
        types=content.types | dict.fromkeys(names, np.dtype("i8")),
        ranges=content.ranges | ranges,
    )
