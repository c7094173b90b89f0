"""E57, through libE57Format. Its scans are one cloud in the file's frame, and each keeps its own pose."""

import math
import uuid
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from pye57 import libe57
from pye57.utils import copy_node
from scipy.spatial.transform import Rotation

from o3d_denoise.arrays import Floats
from o3d_denoise.io.e57_nodes import (
    children,
    copy_tree,
    fields_of,
    image_file,
    read_records,
    records_node,
    structure,
    write_records,
)
from o3d_denoise.io.scan import COLOUR, NORMAL, POSITION, Change, Columns, Content, Scan, stacked
from o3d_denoise.ranges import Range

CARTESIAN, SPHERICAL = (
    ("cartesianX", "cartesianY", "cartesianZ"),
    ("sphericalRange", "sphericalAzimuth", "sphericalElevation"),
)
_FIELDS = dict(
    zip(
        (*NORMAL, *COLOUR),
        ("nor:normalX", "nor:normalY", "nor:normalZ", "colorRed", "colorGreen", "colorBlue"),
        strict=True,
    )
)
_STANDARD = ("intensity", "rowIndex", "columnIndex", "returnIndex", "returnCount", "timeStamp")
_EXTENSIONS = {
    "nor": "http://www.libe57.org/E57_NOR_surface_normals.txt",
    "o3d": "urn:o3d-denoise:attributes",
}
_NAMES = {field: name for name, field in _FIELDS.items()}
_BOUNDS = {
    "cartesianBounds": dict(zip(CARTESIAN, "xyz", strict=True)),
    "sphericalBounds": {SPHERICAL[0]: "range", SPHERICAL[2]: "elevation"},
}
_NO_POINT = 2
STATION = "scan"


def _field_for(name: str) -> str:
    return _FIELDS.get(name) or (name if name in _STANDARD else f"o3d:{'_' * name[0].isdigit()}{name}")


class Station:
    """One scan of an open file."""

    def __init__(self, node: Any) -> None:
        parts = children(node)
        self.path, self.parts, self.records = node.pathName(), parts, parts["points"]
        self.fields = fields_of(self.records)
        self.systems = [system for system in (CARTESIAN, SPHERICAL) if set(system) <= set(self.fields)]
        if not self.systems:
            raise ValueError(f"has a scan with no coordinates among its fields ({' '.join(self.fields)})")
        self.states = [
            "cartesianInvalidState" if s is CARTESIAN else "sphericalInvalidState" for s in self.systems
        ]
        rest = [field for field in self.fields if field not in (*CARTESIAN, *SPHERICAL, *self.states)]
        self.field_of = {_NAMES.get(field, field.removeprefix("o3d:")): field for field in rest}
        pose = (
            {
                name: {k: v.value() for k, v in children(part).items()}
                for name, part in children(parts["pose"]).items()
            }
            if "pose" in parts
            else {}
        )
        quaternion = [pose.get("rotation", {}).get(key, 0.0) for key in "xyzw"]
        self.turn = Rotation.from_quat(quaternion if any(quaternion) else [0, 0, 0, 1]).as_matrix()
        self.shift = np.array([pose.get("translation", {}).get(key, 0.0) for key in "xyz"])

    def sources(self, names: Sequence[str]) -> list[str]:
        return [
            *self.systems[0],
            self.states[0],
            *(self.field_of[n] for n in (*names, *NORMAL * ("nx" in names)) if n in self.field_of),
        ]

    def columns(self, block: Columns, names: Sequence[str]) -> Columns:
        """In the file's frame. Points that are marked invalid are NaN."""
        local = stacked(block, self.systems[0])
        if self.systems[0] is SPHERICAL:
            reach, azimuth, elevation = local.T
            local = (
                reach[:, None]
                * np.c_[
                    np.cos(elevation) * np.cos(azimuth),
                    np.cos(elevation) * np.sin(azimuth),
                    np.sin(elevation),
                ]
            )
        local[block.get(self.states[0], np.zeros(len(local))) != 0] = np.nan
        found = {name: block[field] for name, field in self.field_of.items() if field in block}
        found |= dict(
            zip(POSITION, np.einsum("ij,nj->in", self.turn, local) + self.shift[:, None], strict=True)
        )
        if set(NORMAL) <= set(found):
            found |= dict(zip(NORMAL, np.einsum("ij,nj->in", self.turn, stacked(found, NORMAL)), strict=True))
        return {name: found[name] for name in names if name in found}

    def changed(self, file: Any, first: int, change: Change) -> Iterator[Columns]:
        """Its records after the change. A dropped point is marked invalid, because line groups count rows."""
        for block in read_records(file, self.records):
            old = self.columns(block, list(dict.fromkeys((*POSITION, *change.names))))
            new, kept = change.apply(slice(first, first := first + len(old["x"])), old)
            new = dict(new)
            if change.moves:
                points = stacked(new, POSITION)
                has_moved = np.isfinite(points).all(1) & (points != stacked(old, POSITION)).any(1)
                local = np.einsum("ji,nj->in", self.turn, points - self.shift)
                for system in self.systems:
                    values = local if system is CARTESIAN else _spherical(local)
                    block |= {
                        field: np.where(has_moved, own, block[field])
                        for field, own in zip(system, values, strict=True)
                    }
            if "nx" in new:
                new |= dict(zip(NORMAL, np.einsum("ji,nj->in", self.turn, stacked(new, NORMAL)), strict=True))
            block |= {
                self.field_of.get(name) or _field_for(name): np.nan_to_num(v)
                for name, v in new.items()
                if name not in POSITION
            }
            for state in self.states if change.dropped else ():
                block[state] = np.where(
                    True if kept is None else kept, block.get(state, np.zeros(len(old["x"]), "u1")), _NO_POINT
                )
            yield block


class E57(Scan):
    def __init__(self, path: Path) -> None:
        self._name = str(path)
        with image_file(self._name, "r") as file:
            stations, root = _stations(file), children(file.root())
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
            for number, station in enumerate(_stations(file)):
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
            stations, replacements, prefixes = _stations(source), {}, set[str]()
            firsts = np.cumsum([0, *(station.records.childCount() for station in stations)]).tolist()
            for station, first in zip(stations, firsts, strict=False):
                ranges = {field: Range() for field in station.fields}
                for block in station.changed(source, first, change):
                    for field, values in block.items():
                        ranges.setdefault(field, Range()).include(values)
                prefixes |= {field.partition(":")[0] for field in ranges}
                replacements[f"{station.path}/points"] = partial(
                    _records_like, target, station, ranges, change.resolution, prefixes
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
            for station, first, new in zip(stations, firsts, _stations(target), strict=False):
                write_records(target, new.records, station.changed(source, first, change))
        return []

    def convertible(self) -> tuple[list[str], list[str]]:
        return self.names, self._rest.copy()


def open_scan(path: Path, suffix: str) -> E57:
    return E57(path)


def write_new(file: BinaryIO, content: Content, suffix: str) -> list[str]:
    """One scan. Points that are not finite are marked invalid, and other values that are not become 0."""
    fields = dict(zip(POSITION, CARTESIAN, strict=True)) | {
        name: _field_for(name) for name in content.types if name not in POSITION
    }
    ranges = {name: span if span.low <= span.high else Range(0, 0) for name, span in content.ranges.items()}
    has_gaps = not all(ranges[axis].is_finite for axis in POSITION)
    with image_file(file.name, "w") as target:
        _declare(target, {field.partition(":")[0] for field in fields.values()})
        nodes = {fields[name]: _node_for(target, kind, ranges[name]) for name, kind in content.types.items()}
        nodes |= {"cartesianInvalidState": libe57.IntegerNode(target, 0, 0, _NO_POINT)} if has_gaps else {}
        about = {"guid": f"{{{uuid.uuid4()}}}", "points": records_node(target, nodes)}
        about["cartesianBounds"] = _limits(
            target, {axis: (float(ranges[axis].low), float(ranges[axis].high)) for axis in POSITION}
        )
        if "intensity" in ranges:
            about["intensityLimits"] = _limits(
                target, {"intensity": (ranges["intensity"].low, ranges["intensity"].high)}
            )
        if set(COLOUR) <= set(ranges):
            high = max(ranges[name].high for name in COLOUR)
            limits = (
                (0, 65535)
                if high > 255
                else (0.0, 1.0)
                if content.types["red"].kind == "f" and high <= 1
                else (0, 255)
            )
            about["colorLimits"] = _limits(target, {_FIELDS[name]: limits for name in COLOUR})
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
            state: Any = (
                _NO_POINT * ~np.isfinite(stacked(block, POSITION)).all(1) if has_gaps else np.empty(0)
            )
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


def _stations(file: Any) -> list[Station]:
    try:
        return [Station(node) for node in children(children(file.root())["data3D"]).values()]
    except (KeyError, AttributeError) as error:
        raise ValueError(f"is damaged: a scan lacks a part that E57 requires ({error})") from error


def _spherical(local: Floats) -> Floats:
    x, y, z = local
    return np.array([np.sqrt(x * x + y * y + z * z), np.arctan2(y, x), np.arctan2(z, np.hypot(x, y))])


def _declare(file: Any, prefixes: set[str]) -> None:
    known = {file.extensionsPrefix(index) for index in range(file.extensionsCount())}
    for prefix, address in {"": libe57.E57_V1_0_URI, **_EXTENSIONS}.items():
        if prefix not in known and (prefix in prefixes or not prefix):
            file.extensionsAdd(prefix, address)


def _limits(file: Any, spans: dict[str, tuple[float, float]]) -> Any:
    return structure(
        file,
        **{
            f"{name}{end}": value
            for name, span in spans.items()
            for end, value in zip(("Minimum", "Maximum"), span, strict=True)
        },
    )


def _node_for(file: Any, kind: np.dtype[Any], span: Range) -> Any:
    if kind.kind != "f" and span.fits(-(2**63), 2**63 - 1):
        low, high = (
            (np.iinfo(kind).min, np.iinfo(kind).max) if kind.itemsize < 4 else (int(span.low), int(span.high))
        )
        return libe57.IntegerNode(file, low, low, high)
    return libe57.FloatNode(file, 0.0, libe57.E57_SINGLE if kind == np.float32 else libe57.E57_DOUBLE)


def _records_like(
    file: Any, station: Station, ranges: dict[str, Range], resolution: float, prefixes: set[str]
) -> Any:
    """The station's fields, widened for their new values. A grid that is too coarse is divided by tens."""
    _declare(file, prefixes)
    nodes = {}
    for name, span in ranges.items():
        old = station.fields.get(name)
        if old is None:
            nodes[name] = (
                libe57.IntegerNode(file, 0, 0, _NO_POINT)
                if name in station.states
                else _node_for(file, np.dtype("f4"), span)
            )
        elif span.low > span.high:
            nodes[name] = copy_node(old, file)[0]
        elif isinstance(old, libe57.FloatNode):
            low, high = (
                min(old.minimum(), span.low - abs(span.low) * 1e-6),
                max(old.maximum(), span.high + abs(span.high) * 1e-6),
            )
            nodes[name] = libe57.FloatNode(file, old.value(), old.precision(), low, high)
        elif isinstance(old, libe57.IntegerNode) and span.is_whole:
            low, high = min(old.minimum(), int(span.low)), max(old.maximum(), int(span.high))
            nodes[name] = libe57.IntegerNode(file, old.value(), low, high)
        else:
            scale, offset = (
                (old.scale(), old.offset()) if isinstance(old, libe57.ScaledIntegerNode) else (1.0, 0.0)
            )
            reach = max(abs(ranges[SPHERICAL[0]].high), 1e-9) if name in SPHERICAL[1:] else 1
            is_coordinate = name in (*CARTESIAN, *SPHERICAL) and resolution
            finer = 10 ** max(0, math.ceil(math.log10(scale * reach / resolution))) if is_coordinate else 1
            low = min(old.minimum() * finer, round((span.low - offset) * finer / scale))
            high = max(old.maximum() * finer, round((span.high - offset) * finer / scale))
            if max(-low, high) >= 2**62 and finer > 1:
                low, high = (
                    round((end - offset) * finer / scale) + step
                    for end, step in ((span.low, -1), (span.high, 1))
                )
            nodes[name] = libe57.ScaledIntegerNode(file, low, low, high, scale / finer, offset)
    return records_node(file, nodes)
