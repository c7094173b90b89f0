"""The declarations of an E57 file's fields, which must span the values that they hold."""

import math
from typing import Any

import numpy as np
from pye57 import libe57
from pye57.utils import copy_node

from o3d_denoise.io.e57_nodes import (
    records_node,
    structure,
)
from o3d_denoise.io.e57_station import CARTESIAN, NO_POINT, SPHERICAL, Station
from o3d_denoise.ranges import Range

_EXTENSIONS = {
    "nor": "http://www.libe57.org/E57_NOR_surface_normals.txt",
    "o3d": "urn:o3d-denoise:attributes",
}


def declare(file: Any, prefixes: set[str]) -> None:
    known = {file.extensionsPrefix(index) for index in range(file.extensionsCount())}
    for prefix, address in {"": libe57.E57_V1_0_URI, **_EXTENSIONS}.items():
        if prefix not in known and (prefix in prefixes or not prefix):
            file.extensionsAdd(prefix, address)


def limits(file: Any, spans: dict[str, tuple[float, float]]) -> Any:
    return structure(
        file,
        **{
            f"{name}{end}": value
            for name, span in spans.items()
            for end, value in zip(("Minimum", "Maximum"), span, strict=True)
        },
    )


def node_for(file: Any, kind: np.dtype[Any], span: Range) -> Any:
    if kind.kind != "f" and span.fits(-(2**63), 2**63 - 1):
        low, high = (
            (np.iinfo(kind).min, np.iinfo(kind).max) if kind.itemsize < 4 else (int(span.low), int(span.high))
        )
        return libe57.IntegerNode(file, low, low, high)
    return libe57.FloatNode(file, 0.0, libe57.E57_SINGLE if kind == np.float32 else libe57.E57_DOUBLE)


def records_like(
    file: Any, station: Station, ranges: dict[str, Range], resolution: float, prefixes: set[str]
) -> Any:
    """The station's fields, widened for their new values. A grid that is too coarse is divided by tens."""
    declare(file, prefixes)
    nodes = {}
    for name, span in ranges.items():
        old = station.fields.get(name)
        if old is None:
            nodes[name] = (
                libe57.IntegerNode(file, 0, 0, NO_POINT)
                if name in station.states
                else node_for(file, np.dtype("f4"), span)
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
