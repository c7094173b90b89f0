"""Works out how a text file is laid out: separator, title lines, header and coordinate columns."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from o3d_denoise.io.scan import COLOUR, NORMAL, POSITION, find_columns, respelled, unnamed_triples
from o3d_denoise.io.text_table import FILLER, Dialect, is_number

SAMPLE_BYTES = 1 << 16
_BOM = b"\xef\xbb\xbf"
_FRACTION = re.compile(rb"\d[.,]\d")
_DIALECTS = [Dialect(separator) for separator in (b";", b"\t", b",", b"|", None)]
_POSITIONS = (
    POSITION,
    *[(east, north, up) for east, north in ("xy", ("easting", "northing"), ("east", "north"), "en")
      for up in ("z", "elevation", "elev", "height", "h")],
    ("0", "1", "2"),
)  # fmt: skip
_DECORATION = (
    r"\s*[(\[].*|^[#/%\s]+|^(points?|pos|position|coord)[_:. ]*(?=[xyz012]$)|[-_ ]?coord\w*$|_(m|mm|ft)$"
)


@dataclass
class Layout:
    dialect: Dialect
    start: int  # of the first row
    header_end: int | None  # where the line of column names ends
    names: list[str]


def detect(data: Any) -> Layout:
    if b"\0" in data[:SAMPLE_BYTES]:
        raise ValueError("is not plain text; if it is UTF-16, save it as UTF-8")
    begin = len(_BOM) * (data[: len(_BOM)] == _BOM)
    lines = list(re.compile(rb"[^\r\n]+").finditer(data, begin, SAMPLE_BYTES))
    lines = lines[:-1] if len(data) > SAMPLE_BYTES else lines
    filled = [line for line in lines if not re.fullmatch(FILLER, line[0])]
    dialect, numeric = _dialect_and_numeric_columns([line[0] for line in filled[-50:]])
    rows = [(line, fields) for line in filled if _has_numbers(fields := dialect.split(line[0]), numeric[:3])]
    first, width = rows[0][0].start(), len(rows[0][1])

    above = [line for line in lines if line.start() < first and line[0].strip(b' \t,;|"')]
    for line in reversed(above):
        for names in _readings_as_header(line[0], dialect, width):
            if position := find_columns(_plain(names), *_POSITIONS):
                # A row of numbers under the header is data even if broken; a row of units is not.
                later = (row for row in filled if row.start() > line.start())
                start = next(row.start() for row in later if row.start() == first or _FRACTION.search(row[0]))
                return Layout(
                    dialect, start, line.end(), respelled(_padded(_plain(names), width), (POSITION, position))
                )
    cells = [fields for _, fields in rows]
    position = _unnamed_position(cells, numeric, above[-1][0] if above else b"", dialect)
    whole = [fields for fields in cells[:2000] if _has_numbers(fields, numeric)]
    values = np.array([[float(fields[c].replace(b",", b".")) for c in numeric] for fields in whole]).reshape(
        -1, len(numeric)
    )
    normal, colour = (found and [numeric[column] for column in found] for found in unnamed_triples(values))
    return Layout(
        dialect,
        first,
        None,
        respelled(_padded([], width), (POSITION, position), (NORMAL, normal), (COLOUR, colour)),
    )


def _readings_as_header(line: bytes, dialect: Dialect, width: int) -> Iterator[list[str]]:
    """Split like the rows, or else, if that gives one name for each column, at any separator."""
    text = re.sub(rb" +(?=[(\[])", b"", line.lstrip(b"#/% "))
    for fields in (dialect.split(text), re.split(rb"[\s,;]+", text.strip())):
        is_split_like_rows = dialect.separator and dialect.separator in text and not line.startswith(b"#")
        if (
            len(fields) == width
            or is_split_like_rows
            or [f.lower() for f in fields[:3]] == [b"x", b"y", b"z"]
        ):
            yield [field.decode(errors="replace") for field in fields]


def _padded(names: list[str], width: int) -> list[str]:
    return [
        name or f"column{index + 1}" for index, name in enumerate((names + [""] * width)[: max(width, 3)])
    ]


def _plain(labels: list[str]) -> list[str]:
    return [re.sub(_DECORATION, "", label.lower()) for label in labels]


def _has_numbers(fields: list[bytes], columns: list[int]) -> bool:
    return len(fields) > max(columns) and all(is_number(fields[column]) for column in columns)


def _dialect_and_numeric_columns(lines: list[bytes]) -> tuple[Dialect, list[int]]:
    """The separator that gives most lines three or more numbers, and no field with several."""
    best, most = None, 0
    for dialect in _DIALECTS:
        shapes: Counter[tuple[int, ...]] = Counter()
        for fields in map(dialect.split, lines):
            numeric = tuple(column for column, field in enumerate(fields) if is_number(field))
            lumped = any(len(f.split()) > 1 and all(map(is_number, f.split())) for f in fields[:3])
            if len(numeric) >= 3 and not lumped:
                shapes[numeric] += 1
        if shapes.total() > most:
            best, most = (dialect, list(shapes.most_common(1)[0][0])), shapes.total()
    if best is None:
        raise ValueError("holds no rows with three numbers for x, y and z")
    return best


def _unnamed_position(
    rows: list[list[bytes]], numeric: list[int], above: bytes, dialect: Dialect
) -> list[int]:
    mend = "put a header row above the points that names the columns x, y and z"
    labels = dialect.split(above)
    is_header = len(labels) == len(rows[0]) and not any(map(is_number, labels))
    if is_header and any(
        re.fullmatch(r"lat(itude)?", name)
        for name in _plain([label.decode(errors="replace") for label in labels])
    ):
        raise ValueError("has latitudes and longitudes; project it so that x, y and z share one unit")
    if len(numeric) > 3:
        if is_header and dialect.separator:
            raise ValueError(
                f"has a header with no x, y and z, {above[:60].decode(errors='replace')!r}; {mend}"
            )
        leading = [row[numeric[0]] for row in rows]
        if (
            len(rows) > 2
            and all(map(bytes.isdigit, leading))
            and (np.diff(list(map(float, leading))) > 0).all()
        ):
            raise ValueError(f"has a first column that counts up like a point number; {mend}")
    return numeric[:3]
