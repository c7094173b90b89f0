"""XYZ, PTS, CSV and TXT files, with one point on each line."""

import re
from collections import deque
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from o3d_denoise.io import text_layout
from o3d_denoise.io.scan import COLOUR, NORMAL, POSITION, Change, Columns, Content, cut_short, mapped
from o3d_denoise.io.tables import TableScan, text_format
from o3d_denoise.io.text_table import FILLER, TextTable

# A PTS file gives the number of points above each of its scans.
_COUNT = rb"[ \t]*(\d{1,18})[ \t,;]*"


class Text(TableScan):
    table: TextTable

    def __init__(self, data: Any, counted: bool) -> None:
        layout = self._layout = text_layout.detect(data)
        if counted and layout.names[3:4] == ["column4"] and len(layout.names) in (4, 7):
            layout.names[3] = "intensity"
        self._preamble, self._counted, self._counts = data[: layout.start], counted, list[int]()
        table = TextTable(
            data, layout.start, len(data), layout.dialect, FILLER + b"|" + _COUNT if counted else FILLER
        )
        super().__init__(table, layout.names, [np.dtype("f8")] * len(layout.names), None)
        table.on_filler = self._note_count
        self._restart_count()
        if (promised := sum(self._counts)) > len(data):
            raise ValueError(f"is cut short: it cannot hold the {promised:,} points that its count promises")
        *_, before, last = [b"", *bytes(data[-4096:]).splitlines(keepends=True)]
        width = min(len(layout.names), len(layout.dialect.split(before.rstrip(b"\r\n"))))
        unfinished = not last.endswith((b"\r", b"\n")) and not re.fullmatch(FILLER, last)
        if unfinished and len(layout.dialect.split(last)) < width:
            raise ValueError("is cut short: its last line has fewer columns than the others")

    def read(self, names: Sequence[str]) -> Iterator[Columns]:
        self._restart_count()
        return super().read(names)

    def rewrite(self, file: BinaryIO, change: Change, suffix: str) -> list[str]:
        preamble, end, added = self._preamble, self._layout.header_end, self.added(change)
        if end is not None:
            names = (self._layout.dialect.separator or b" ").join([b"", *map(str.encode, added)])
            preamble = preamble[:end] + names + preamble[end:]
        file.write(preamble)
        self.write_rows(file, change)
        return []

    def convertible(self) -> tuple[list[str], list[str]]:
        names = (
            self.names
            if self._are_numbers(self.names)
            else [n for n in self.names if self._are_numbers([*POSITION, n])]
        )
        return names, [f"{name}, which is not all numbers" for name in self.names if name not in names]

    def _are_numbers(self, names: list[str]) -> bool:
        try:
            deque(self.read(list(dict.fromkeys(names))), maxlen=0)
        except ValueError:
            return False
        return True

    def _restart_count(self) -> None:
        self._counts = []
        for line in self._preamble.removeprefix(b"\xef\xbb\xbf").splitlines():
            self._note_count(line)

    def _note_count(self, line: bytes) -> None:
        if self._counted and (found := re.fullmatch(_COUNT, line)):
            self._counts.append(int(found[1]))

    def _check_count(self, found: int) -> None:
        if self._counts and (promised := sum(self._counts)) != found:
            raise (
                cut_short(found, promised)
                if promised > found
                else ValueError(f"holds {found:,} points, but its count says {promised:,}")
            )


def open_scan(path: Path, suffix: str) -> Text:
    return Text(mapped(path), counted=suffix == ".pts")


def write_new(file: BinaryIO, content: Content, suffix: str) -> list[str]:
    """CSV and TXT get a header row, PTS its count, and XYZ bare rows, as their readers expect."""
    names = list(content.types)
    if suffix == ".pts":
        names = list(
            dict.fromkeys([*(name for name in (*POSITION, "intensity", *COLOUR) if name in names), *names])
        )
        file.write(b"%d\n" % content.count)
    separator = "," if suffix == ".csv" else " "
    if named := suffix in (".csv", ".txt"):
        file.write((separator.join(names) + "\n").encode())
    exact = {name: {"f4": "%.9g", "f8": "%r"}.get(kind.str[1:], "%d") for name, kind in content.types.items()}
    rounded = (*POSITION, *NORMAL) if content.resolution else ()
    line = (
        separator.join(
            text_format(name, content.resolution) if name in rounded else exact[name] for name in names
        )
        + "\n"
    )
    for block in content.blocks():
        for start in range(0, len(block["x"]), 1 << 16):
            rows = zip(*(block[name][start : start + (1 << 16)].tolist() for name in names), strict=True)
            file.write("".join(map(line.__mod__, rows)).encode())
    return [] if named or len(names) == 3 else [f"the column names ({' '.join(names)})"]
