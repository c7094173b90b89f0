"""LAS and LAZ, through laspy."""

import copy
import errno
import math
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO

import laspy
import lazrs
import numpy as np

from o3d_denoise.arrays import Floats
from o3d_denoise.io import scan
from o3d_denoise.io.scan import (
    COLOUR,
    NORMAL,
    POSITION,
    Change,
    Columns,
    Content,
    Scan,
    cut_short,
    mapped,
    respelled,
)

_LARGEST_STEP = 2**31 - 1
_SPELLING = dict(zip(NORMAL, ("NormalX", "NormalY", "NormalZ"), strict=True))
_WKT = "LASF_Projection", 2112
_EXTENDED_LENGTH, _EXTENDED_HEADER = slice(20, 28), 60
_RECORD_COUNT, _SMALLEST_RECORD = slice(100, 104), 54


class Las(Scan):
    def __init__(self, path: Path) -> None:
        self._path, data = path, mapped(path)
        if data[:4] != b"LASF":
            raise ValueError("is not a LAS or LAZ file: it does not begin with 'LASF'")
        if int.from_bytes(data[_RECORD_COUNT], "little") * _SMALLEST_RECORD > len(data):
            raise ValueError("is cut short or damaged: its header lists more records than it can hold")
        with path.open("rb") as file:
            with _guarded():
                header = laspy.LasHeader.read_from(file)
            _check_header(header, data)
            with _guarded():
                room = _room_in_chunks(header, file)
                header.read_evlrs(file)
        if room < header.point_count:
            raise cut_short(room, header.point_count)
        self._header, self.count = header, header.point_count
        self._records = [*header.vlrs, *(header.evlrs or [])]
        self.crs = next(
            (r.string for r in self._records if (r.user_id, r.record_id) == _WKT and hasattr(r, "string")), ""
        )
        fields = [
            (d.name, i if d.num_elements > 1 else None)
            for d in header.point_format.dimensions
            for i in range(d.num_elements)
        ]
        self.names = respelled([name if i is None else f"{name}_{i}" for name, i in fields])
        self._fields = dict(zip(self.names, fields, strict=True))

    def read(self, names: Sequence[str]) -> Iterator[Columns]:
        return (self._columns(points, names) for _, points in self._chunks())

    def rewrite(self, file: BinaryIO, change: Change, suffix: str) -> list[str]:
        header, added = copy.deepcopy(self._header), self.added(change)
        for records in (header.vlrs, header.evlrs or []):
            records[:] = [record for record in records if record.user_id != "copc"]
        if added:
            _add_dimensions(header, {_SPELLING.get(name, name): np.dtype("f4") for name in added})
        if change.moves and change.bounds is not None:
            header.scales, header.offsets = _grid(
                change.bounds, header.scales, header.offsets, change.resolution
            )
        fields = {name: _SPELLING.get(name, name) for name in added} | {
            name: field[0] for name, field in self._fields.items()
        }

        def changed() -> Iterator[Any]:
            for rows, points in self._chunks():
                new, kept = change.apply(rows, self._columns(points, self.needs(change)))
                array = points.array
                if added:  # added dimensions come last, so the old bytes keep their places
                    array = np.zeros(len(points), header.point_format.dtype())
                    array.view(np.uint8).reshape(len(points), -1)[:, : points.array.itemsize] = (
                        points.array.view(np.uint8).reshape(len(points), -1)
                    )
                yield _filled(header, array, {fields[name]: values for name, values in new.items()})[
                    slice(None) if kept is None else kept
                ]

        _write(file, header, changed(), suffix)
        return ["the COPC index"] * any(record.user_id == "copc" for record in self._records)

    def convertible(self) -> tuple[list[str], list[str]]:
        has_keys = not self.crs and any(record.user_id == _WKT[0] for record in self._records)
        return self.names, ["the coordinate system"] * has_keys + ["the LAS header"]

    def _chunks(self) -> Iterator[tuple[slice, Any]]:
        done = 0
        with _guarded():
            reader = laspy.open(self._path, laz_backend=laspy.LazBackend.LazrsParallel, read_evlrs=False)
        with reader:
            while done < self._header.point_count:
                with _guarded():
                    points = reader.read_points(scan.BLOCK_ROWS)
                if not len(points):
                    raise cut_short(done, self._header.point_count)
                yield slice(done, done := done + len(points)), points

    def _columns(self, points: Any, names: Sequence[str]) -> Columns:
        columns = {}
        for name in names:
            field, element = self._fields[name]
            values = np.asarray(points[name if name in POSITION else field])
            columns[name] = values if element is None else values[:, element]
        return columns


def open_scan(path: Path, suffix: str) -> Las:
    return Las(path)


def write_new(file: BinaryIO, content: Content, suffix: str) -> list[str]:
    types, ranges = content.types, content.ranges
    if not all(ranges[axis].is_finite for axis in POSITION):
        raise ValueError("LAS cannot hold the non-finite points of this cloud; write PLY or PCD")
    header = laspy.LasHeader(version="1.4", point_format=8 if "nir" in types else 7 if "red" in types else 6)
    scales = np.full(3, 10.0 ** math.floor(math.log10((content.resolution or 1e-5) / 10)))
    bounds = (
        np.array([[ranges[axis].low, ranges[axis].high] for axis in POSITION]).T
        if content.count
        else np.zeros((2, 3))
    )
    header.scales, header.offsets = _grid(bounds, scales, header.offsets, content.resolution)
    if content.crs:
        header.global_encoding.wkt = True
        header.vlrs.append(laspy.VLR(*_WKT, "", content.crs.encode() + b"\0"))
    standard = {dimension.name: dimension for dimension in header.point_format.dimensions}
    fields, extra, factors = dict(zip(POSITION, "XYZ", strict=True)), dict[str, Any](), {}
    for name in (name for name in types if name not in POSITION):
        slot, span = standard.get(name), ranges[name]
        if (
            name in COLOUR
            and slot
            and span.low >= 0
            and (types[name] == np.uint8 or (types[name].kind == "f" and span.high <= 1))
        ):
            fields[name], factors[name] = name, 257.0 if types[name] == np.uint8 else 65535.0
        elif (
            slot
            and name not in "XYZ"
            and (slot.kind == laspy.DimensionKind.FloatingPoint or span.fits(slot.min, slot.max))
        ):
            fields[name] = name
        else:
            field = _SPELLING.get(name, name)
            field = (
                f"extra_{field}"
                if slot or hasattr(laspy.LasData, field) or field in header.point_format.dtype().names
                else field
            )
            fields[name] = field = field if len(field.encode()) <= 32 else f"{field[:7]}_{len(extra)}"
            extra[field] = types[name]
    if extra:
        _add_dimensions(header, extra)

    def filled(block: Columns) -> Any:
        values = {
            fields[name]: np.rint(np.nan_to_num(v) * factors[name]) if name in factors else v
            for name, v in block.items()
        }
        if (
            "intensity" in fields
            and fields["intensity"] != "intensity"
            and 0 <= ranges["intensity"].low <= ranges["intensity"].high <= 1
        ):
            values["intensity"] = np.rint(
                np.nan_to_num(block["intensity"]) * 65535.0
            )  # where viewers look for it
        ones = dict.fromkeys(("return_number", "number_of_returns"), np.ones(len(block["x"]), np.uint8))
        return _filled(header, np.zeros(len(block["x"]), header.point_format.dtype()), ones | values)

    _write(file, header, map(filled, content.blocks()), suffix)
    return []


def _filled(header: Any, array: Any, values: Columns) -> Any:
    points = laspy.ScaleAwarePointRecord(array, header.point_format, header.scales, header.offsets)
    for field, column in values.items():
        if field in ("X", "Y", "Z"):
            axis = "XYZ".index(field)
            array[field] = np.rint((column - header.offsets[axis]) / header.scales[axis])
        else:
            slot = header.point_format.dimension_by_name(field)
            points[field] = column.astype(slot.dtype or np.uint8) if slot.is_standard else column
    return array


@contextmanager
def _guarded() -> Iterator[None]:
    try:
        yield
    except (KeyboardInterrupt, MemoryError, SystemExit):
        raise
    except BaseException as error:  # lazrs reports some damage as a Rust panic
        raise ValueError(f"is cut short or damaged ({error})") from error


def _room_in_chunks(header: Any, file: BinaryIO) -> int:
    """The most points that the compressed data can hold, by its table of chunks."""
    if not (header.are_points_compressed and header.point_count):
        return int(header.point_count)
    file.seek(header.offset_to_point_data)
    return sum(
        count
        for count, _ in lazrs.read_chunk_table(
            file, lazrs.LazVlr(header.vlrs.get("LasZipVlr")[0].record_data)
        )
    )


def _check_header(header: Any, data: Any) -> None:
    """laspy reads a short file without complaint."""
    room = len(data) - header.offset_to_point_data
    if room < 0:
        raise ValueError("is cut short: it ends inside its header")
    if not header.are_points_compressed and room < header.point_count * header.point_format.size:
        raise cut_short(room // header.point_format.size, header.point_count)
    offset = header.start_of_first_evlr
    for _ in range(header.number_of_evlrs):
        length = data[offset : offset + _EXTENDED_HEADER][_EXTENDED_LENGTH]
        offset += _EXTENDED_HEADER + int.from_bytes(length, "little")
        if offset > len(data):
            raise ValueError("is cut short: it ends before its last record")
    if not (np.isfinite([*header.scales, *header.offsets]).all() and (header.scales > 0).all()):
        raise ValueError(f"has a bad header: scales {header.scales} and offsets {header.offsets}")
    in_degrees = (abs(np.r_[header.mins[:2], header.maxs[:2]]) <= 360).all()
    if in_degrees and header.scales[:2].max() < min(2e-6, header.scales[2] / 500):
        raise ValueError("has latitudes and longitudes; project it so that x, y and z share one unit")
    if header.global_encoding.waveform_data_packets_internal:
        raise ValueError("holds waveforms, which cannot be kept; move them to an external .wdp file first")


def _add_dimensions(header: Any, types: dict[str, np.dtype[Any]]) -> None:
    """laspy reads one extra-bytes record and rebuilds it, so the descriptions are put back."""
    described = [item for record in header.vlrs.get("ExtraBytesVlr") for item in record.extra_bytes_structs]
    spare = header.point_format.num_extra_bytes
    header.add_extra_dims([laspy.ExtraBytesParams(name, kind) for name, kind in types.items()])
    rebuilt = header.vlrs.get("ExtraBytesVlr")[0].extra_bytes_structs
    for item in rebuilt:
        if item.data_type:
            item.options &= ~(item.MIN_BIT_MASK | item.MAX_BIT_MASK)
    if sum(item.dtype().itemsize for item in described) == spare:
        rebuilt[: -len(types)] = described


def _write(file: BinaryIO, header: Any, arrays: Iterable[Any], suffix: str) -> None:
    # As plain records, because laspy's writer spoils the ranges in those that describe extra bytes.
    header.vlrs[:] = [
        laspy.VLR(r.user_id, r.record_id, r.description, r.record_data_bytes())
        for r in header.vlrs
        if r.user_id != "laszip encoded"
    ]
    try:
        with laspy.LasWriter(
            file, header, suffix == ".laz", closefd=False, encoding_errors="replace"
        ) as writer:
            for array in arrays:
                writer.write_points(laspy.PackedPointRecord(array, header.point_format))
            if header.evlrs:
                writer.write_evlrs(header.evlrs)
    except lazrs.LazrsError as error:  # it hides the cause
        raise OSError(errno.EIO, "could not be written; the disk may be full") from error


def _grid(bounds: Floats, scales: Floats, offsets: Floats, resolution: float) -> tuple[Floats, Floats]:
    """The file's own scales and offsets, unless they are too coarse or the points do not fit."""
    low, high = bounds
    finer = np.ceil(np.log10(scales / resolution)).clip(0) if resolution else np.zeros(3)
    room = np.floor(np.log10(scales * _LARGEST_STEP * 1.99 / np.maximum(high - low, scales)))
    scales = np.array(
        [float(f"{s / 10**p:.15g}") if p else s for s, p in zip(scales, np.minimum(finer, room), strict=True)]
    )
    fits = np.maximum(high - offsets, offsets - low) / scales < _LARGEST_STEP
    step = scales * 1e6
    return scales, np.where(fits, offsets, offsets + np.round(((low + high) / 2 - offsets) / step) * step)
