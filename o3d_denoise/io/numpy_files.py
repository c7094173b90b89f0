"""NumPy's .npy and .npz. An array has named fields, or x, y and z first along its last axis."""

import math
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, BinaryIO
from zipfile import ZipFile

import numpy as np
from numpy.lib import format as npy

from o3d_denoise.arrays import Array
from o3d_denoise.io import scan
from o3d_denoise.io.scan import (
    COLOUR,
    NORMAL,
    POSITION,
    Change,
    Columns,
    Content,
    Scan,
    changed_blocks,
    cut_short,
    mapped,
    release,
    respelled,
    unnamed_triples,
)
from o3d_denoise.io.tables import as_gaps, write_packed

_TRIPLES = {
    POSITION: ("points", "positions", "xyz", "vertices"),
    NORMAL: ("normals",),
    COLOUR: ("colors", "colours", "rgb"),
}
_MOST_COLUMNS = 100_000


class Rows(Scan):
    """One array, of rows (N, ...) or of a grid (H, W, ...)."""

    def __init__(self, array: Array, data: Any = None) -> None:
        self._data, self._fields = data, array.dtype.names
        self.shape = array.shape if self._fields else array.shape[:-1]
        kinds = {array.dtype[name].kind for name in self._fields} if self._fields else {array.dtype.kind}
        if (
            len(self.shape) not in (1, 2)
            or kinds - set("fiub")
            or not (self._fields or 3 <= array.shape[-1] <= _MOST_COLUMNS)
        ):
            raise ValueError(
                f"expected numbers of shape (N, 3+) or (H, W, 3+), got {array.dtype} {array.shape}"
            )
        if not self._fields and len(self.shape) == 1 and len(array) in (3, 4) and array.shape[1] > 16:
            raise ValueError(
                f"has the shape {array.shape}, so its points seem to be columns; save its transpose"
            )
        self.count, self.grid = math.prod(self.shape), self.shape if len(self.shape) == 2 else ()
        self._rows = array.reshape(self.count, *array.shape[len(self.shape) :])
        if self._fields:
            self.names = respelled(list(self._fields))
            if not set(POSITION) <= set(self.names):
                raise ValueError(f"has no x, y and z among its fields ({' '.join(self._fields)})")
        else:
            normal, colour = unnamed_triples(self._rows[:: self.count // 200 + 1].astype(np.float64))
            self.names = respelled(
                [*POSITION, *(f"column{i + 1}" for i in range(3, array.shape[-1]))],
                (NORMAL, normal),
                (COLOUR, colour),
            )

    def read(self, names: Sequence[str]) -> Iterator[Columns]:
        places = {name: index for index, name in enumerate(self.names)}
        for start in range(0, len(self._rows), scan.BLOCK_ROWS):
            rows = self._rows[start : start + scan.BLOCK_ROWS]
            found = {
                name: rows[self._fields[places[name]]] if self._fields else rows[:, places[name]]
                for name in names
            }
            yield {
                name: values.astype(values.dtype.newbyteorder("="), copy=False)
                for name, values in found.items()
            }
            release(self._data)

    def rewrite(self, file: BinaryIO, change: Change, suffix: str) -> list[str]:
        change = as_gaps(change) if change.dropped and self.grid else change
        shape, added, old = (
            (self.shape[0] - change.dropped, *self.shape[1:]),
            self.added(change),
            self._rows.dtype,
        )
        kind: np.dtype[Any]
        if self._fields:
            wide = {n: "f8" for n in change.names if n not in COLOUR}
            types = [
                (f, old[f] if old[f].kind == "f" else wide.get(n, old[f]))
                for n, f in zip(self.names, self._fields, strict=True)
            ]
            kind = np.dtype(types + [(name, "f4") for name in added])
        else:
            kind = old if old.kind == "f" or set(change.names) <= set(COLOUR) else np.dtype("f8")
            shape = (*shape, len(self.names) + len(added))
        _write_header(file, kind, shape)
        for block in changed_blocks(self, self.names, change):
            columns = [block[name] for name in self.names + added]
            rows = (
                np.rec.fromarrays(columns, kind)
                if self._fields
                else np.stack(columns, 1).astype(kind, copy=False)
            )
            file.write(rows.tobytes())
        return []


class Archive(Scan):
    """Named arrays, read whole. Those with one row for each point are its attributes."""

    def __init__(self, path: Path) -> None:
        try:
            with np.load(path, allow_pickle=False) as archive:
                self._arrays = dict(archive)
        except Exception as error:  # zipfile, zlib and NumPy each have their own
            raise ValueError(f"is cut short or damaged, or is not a NumPy archive ({error})") from error
        keys = {key.lower(): key for key in self._arrays}
        found = {
            triple: next((keys[k] for k in known if k in keys), "") for triple, known in _TRIPLES.items()
        }
        self._main = found[POSITION] or (next(iter(self._arrays)) if len(self._arrays) == 1 else "")
        if not self._main:
            raise ValueError(
                f"has no array named {', '.join(_TRIPLES[POSITION])}; it holds {', '.join(self._arrays)}"
            )
        self._rows = Rows(self._arrays[self._main])
        shape, self.count, self.names = self._rows.shape, self._rows.count, self._rows.names.copy()
        self.grid = self._rows.grid
        self._others: dict[str, tuple[str, ...]] = {}
        for key, array in self._arrays.items():
            if (
                key != self._main
                and array.dtype.kind in "fiub"
                and array.shape[: len(shape)] == shape
                and array.ndim <= len(shape) + 1
            ):
                width = array.shape[-1] if array.ndim > len(shape) else 0
                triple = next(
                    (
                        t
                        for t in (NORMAL, COLOUR)
                        if found[t] == key and width == 3 and t[0] not in self.names
                    ),
                    None,
                )
                names = triple or tuple(f"{key}_{i}" for i in range(width)) or (key,)
                if array.size and not set(names) & set(self.names):
                    self._others[key], self.names = names, self.names + list(names)
        if "faces" in keys or "triangles" in keys:
            self.why_no_drops = "its faces refer to the points by number"

    def read(self, names: Sequence[str]) -> Iterator[Columns]:
        columns = {
            n: v
            for key, own in self._others.items()
            for n, v in zip(own, self._arrays[key].reshape(-1, len(own)).T, strict=True)
        }
        start = 0
        for block in self._rows.read(self._rows.names):
            rows = slice(start, start := start + len(block["x"]))
            yield {name: block[name] if name in block else columns[name][rows] for name in names}

    def rewrite(self, file: BinaryIO, change: Change, suffix: str) -> list[str]:
        change = as_gaps(change) if change.dropped and self.grid else change
        whole = {
            name: np.concatenate(parts) for name, *parts in _by_name(changed_blocks(self, self.names, change))
        }
        shape, arrays, main = (-1, *self._rows.shape[1:]), self._arrays.copy(), self._arrays[self._main]
        added = self.added(change)
        others = (
            self._others
            | ({"normals": NORMAL} if "nx" in added else {})
            | {n: (n,) for n in added if n not in NORMAL}
        )
        for key, names in {self._main: tuple(self._rows.names), **others}.items():
            old, values = arrays.get(key), [whole[name] for name in names]
            if key == self._main and main.dtype.names:
                kinds = [
                    old_kind if (old_kind := main.dtype[i]).kind == "f" else v.dtype
                    for i, v in enumerate(values)
                ]
                arrays[key] = (
                    np.rec.fromarrays(values, list(zip(main.dtype.names, kinds, strict=True)))
                    .view(np.ndarray)
                    .reshape(shape)
                )
                continue
            rows = np.stack(values, 1)
            rows = rows.astype("f4" if old is None else old.dtype if old.dtype.kind == "f" else rows.dtype)
            arrays[key] = (
                rows.reshape(*shape, len(names))
                if len(names) > 1 or (old is not None and old.ndim > len(shape))
                else rows.reshape(shape)
            )
        _save(file, arrays)
        return []

    def convertible(self) -> tuple[list[str], list[str]]:
        rest = [f"the array {key}" for key in self._arrays if key != self._main and key not in self._others]
        return self.names, rest


def open_scan(path: Path, suffix: str) -> Scan:
    if suffix == ".npz":
        return Archive(path)
    data = mapped(path)
    try:
        version = npy.read_magic(data)
        shape, by_column, kind = (
            npy.read_array_header_1_0 if version == (1, 0) else npy.read_array_header_2_0
        )(data)
    except Exception as error:  # the header is parsed as Python
        raise ValueError(f"is cut short or damaged, or is not a NumPy array ({error})") from error
    if kind.hasobject or not kind.itemsize or min(shape, default=0) < 0:
        raise ValueError(f"expected an array of numbers, got {kind} {shape}")
    if (room := (len(data) - data.tell()) // kind.itemsize) < math.prod(shape):
        raise cut_short(room, math.prod(shape), "values")
    return Rows(np.ndarray(shape, kind, data, data.tell(), order="F" if by_column else "C"), data)


def write_new(file: BinaryIO, content: Content, suffix: str) -> list[str]:
    """Bare positions make a plain .npy, and anything more one with named fields."""
    types, shape = content.types, content.grid or (content.count,)
    if suffix == ".npz":
        whole = {name: np.concatenate(parts).reshape(shape) for name, *parts in _by_name(content.blocks())}
        triples = {known[0]: triple for triple, known in _TRIPLES.items() if set(triple) <= set(types)}
        arrays = {key: np.stack([whole.pop(name) for name in triple], -1) for key, triple in triples.items()}
        _save(
            file, {f"{name}_" if name in arrays else name: values for name, values in whole.items()} | arrays
        )
        return []
    fields = np.dtype([(name, kind.newbyteorder("<")) for name, kind in types.items()])
    _write_header(file, *((fields["x"], (*shape, 3)) if len(types) == 3 else (fields, shape)))
    for block in content.blocks():
        write_packed(file, [block[name] for name in types])
    return []


def _by_name(blocks: Iterable[Columns]) -> Iterator[tuple[Any, ...]]:
    every = list(blocks)
    return ((name, *(block[name] for block in every)) for name in every[0])


def _write_header(file: BinaryIO, kind: np.dtype[Any], shape: tuple[int, ...]) -> None:
    npy.write_array_header_2_0(
        file, {"descr": npy.dtype_to_descr(kind), "fortran_order": False, "shape": shape}
    )


def _save(file: BinaryIO, arrays: Columns) -> None:
    """`np.savez` takes names as keywords, so it would refuse an array that is called "file"."""
    with ZipFile(file, "w") as archive:
        for key, array in arrays.items():
            with archive.open(f"{key}.npy", "w", force_zip64=True) as member:
                npy.write_array(member, array, allow_pickle=False)
