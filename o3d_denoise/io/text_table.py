"""Rows of text. Only the replaced numbers are rewritten: every other byte stays."""

import io
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, BinaryIO

import numpy as np

from o3d_denoise.arrays import Array, Floats
from o3d_denoise.io.scan import release
from o3d_denoise.io.tables import Edit

BLOCK_BYTES = 1 << 22
_PLAIN = b"0123456789.+-eE \t\r\n"
LINE_END = re.compile(rb"\r\n?|\n")
# Lines with no point on them: empty, separators alone, or comments. #N/A and #REF! are no comments.
FILLER = rb"[ \t,;|\"\x1a]*|[ \t]*(?:#(?!N/A|[A-Z/0]+[!?])|//|%)[^\r\n]*"
_QUOTED = rb'"(?:[^"\r\n]|"")*"'


@dataclass(frozen=True)
class Dialect:
    separator: bytes | None = None  # None stands for any run of blanks

    @property
    def gap(self) -> bytes:
        return re.escape(self.separator) if self.separator else rb"[ \t]+"

    @property
    def field(self) -> bytes:
        if self.separator:
            return rb"(?: *%b *|[^%b\r\n]*)" % (_QUOTED, self.gap)
        return rb"(?:%b|\S+)" % _QUOTED

    def split(self, line: bytes) -> list[bytes]:
        pattern = rb"(?:^|%b)(%b)" % (self.gap, self.field) if self.separator else self.field
        found = re.findall(pattern, b" " * line.startswith(self.separator or b"\n") + line)
        return [field.strip(b' \t"') for field in found]


class TextTable:
    def __init__(self, data: Any, start: int, stop: int, dialect: Dialect, filler: bytes = FILLER) -> None:
        """The rows in data[start:stop]. Lines that match `filler` are passed over."""
        self._data, self._start, self._stop, self._dialect = data, start, stop, dialect
        self._filler, self._marks = re.compile(filler), set[bytes]()
        self.on_filler: Callable[[bytes], object] = lambda line: None

    def blocks(self, columns: Sequence[int]) -> Iterator[list[Array]]:
        for offset, text in self._texts():
            block = self._plain_numbers(text, columns)
            block = self._numbers(offset, *self._split(offset, text, columns)) if block is None else block
            if len(block[0]):
                yield block

    def rewrite(self, file: BinaryIO, columns: Sequence[int], edit: Edit, formats: list[str]) -> None:
        done = 0
        for offset, text in self._texts():
            parts, places, stride = self._split(offset, text, columns)
            if len(parts) > 1:
                old = self._numbers(offset, parts, places, stride)
                new, added, kept = edit(slice(done, done := done + len(old[0])), old)
                for place, before, after, form in zip(places, old, new, formats, strict=False):
                    if after is not None:
                        tokens = self._format(after, form)
                        for row in np.flatnonzero(
                            (before == after) | (np.isnan(before) & np.isnan(after))
                        ).tolist():
                            tokens[row] = parts[place + row * stride]
                        parts[place::stride] = tokens
                if added:
                    lines = zip(
                        parts[stride - 1 :: stride],
                        *map(self._format, added, formats[len(old) :]),
                        strict=True,
                    )
                    parts[stride - 1 :: stride] = list(map((self._dialect.separator or b" ").join, lines))
                for row in () if kept is None else np.flatnonzero(~kept).tolist():
                    after_row = (row + 1) * stride
                    parts[after_row - stride + 1 : after_row] = [b""] * (stride - 1)
                    parts[after_row] = LINE_END.sub(b"", parts[after_row], count=1)
            file.write(b"".join(parts))

    def _texts(self) -> Iterator[tuple[int, bytes]]:
        offset = self._start
        while offset < self._stop:
            end = LINE_END.search(self._data, min(offset + BLOCK_BYTES, self._stop), self._stop)
            stop = end.end() if end else self._stop
            yield offset, self._data[offset:stop]
            release(self._data)
            offset = stop

    def _plain_numbers(self, text: bytes, columns: Sequence[int]) -> list[Array] | None:
        """Most blocks hold nothing but numbers, which NumPy reads several times faster."""
        separator = self._dialect.separator
        is_plain = not text.translate(None, _PLAIN + (separator or b"")) and b"," not in self._marks
        if (
            is_plain
            and re.search(rb"\d", text)
            and (b"\r" not in text or text.count(b"\r") == text.count(b"\r\n"))
        ):
            with suppress(ValueError):
                stream = io.StringIO(text.decode())
                block = np.loadtxt(
                    stream, delimiter=separator.decode() if separator else None, usecols=columns, ndmin=2
                )
                if (block % 1).any():
                    self._marks.add(b".")
                return list(block.T)
        return None

    def _numbers(self, offset: int, parts: list[bytes], places: list[int], stride: int) -> list[Array]:
        block = []
        for place in places:
            joined = b" ".join(parts[place::stride])
            try:
                block.append(_parse(joined))
            except ValueError:
                row = next(i for i, token in enumerate(parts[place::stride]) if not is_number(token))
                raise self._bad_line(offset + len(b"".join(parts[: row * stride + 1]))) from None
            self._marks |= {mark for mark in (b".", b",") if mark in joined}
        if len(self._marks) > 1:
            raise ValueError("has both points and commas in its numbers; save it with no thousands separator")
        return block

    def _format(self, values: Floats, form: str) -> list[bytes]:
        text = (f"{form} ".encode() * len(values)) % tuple(values.tolist())
        return (text.replace(b".", b",") if b"," in self._marks else text).split()

    def _split(self, offset: int, text: bytes, columns: Sequence[int]) -> tuple[list[bytes], list[int], int]:
        """A block's pieces, where the first row's columns stand among them, and the stride."""
        pattern, ordered = self._row_pattern(columns), sorted(columns)
        parts, stride = pattern.split(text), pattern.groups + 1
        for between in parts[::stride] if len(set(parts[::stride]) - {b"", b"\n", b"\r\n"}) else ():
            for line in between.splitlines():
                if not self._filler.fullmatch(line):
                    raise self._first_bad_line(offset, offset + len(text), pattern)
                self.on_filler(line)
        return parts, [2 + 2 * ordered.index(column) for column in columns], stride

    def _row_pattern(self, columns: Sequence[int]) -> re.Pattern[bytes]:
        """Captures each wanted number, and what lies before, between and after them."""
        gap, field = self._dialect.gap, self._dialect.field
        if self._dialect.separator:
            number, opening, closing = rb'[^%b\s"]+' % gap, rb' *"?', rb'"? *'
            if self._dialect.separator == b",":
                number = rb'(?<=")[^\s"]+|' + number
            pattern = rb"(?<![^\r\n])(?![ \t]*[#/%])("
        else:
            number, opening, closing = rb"\S+", b"", b""
            pattern = rb"(?<![^\r\n])(?![ \t]*[#/%])([ \t]*"
        for column in range(max(columns) + 1):
            pattern += gap if column else b""
            pattern += b"%b)(%b)(%b" % (opening, number, closing) if column in columns else field
        return re.compile(pattern + rb"(?:%b[^\r\n]*)?)(?![^\r\n])" % gap)

    def _first_bad_line(self, offset: int, stop: int, pattern: re.Pattern[bytes]) -> ValueError:
        for line in self._data[offset:stop].splitlines(keepends=True):
            if not pattern.match(line) and not self._filler.fullmatch(line.rstrip(b"\r\n")):
                break
            offset += len(line)
        return self._bad_line(offset)

    def _bad_line(self, offset: int) -> ValueError:
        number = 1 + sum(1 for _ in LINE_END.finditer(self._data, 0, offset))
        line = self._data[offset : offset + 60].splitlines()[0].decode(errors="replace")
        if not LINE_END.search(self._data, offset):
            return ValueError(
                f"is cut short or damaged: its last line, {number}, is not a whole point: {line!r}"
            )
        return ValueError(f"line {number} is not a point: {line!r}; x, y and z must be plain numbers")


def is_number(token: bytes) -> bool:
    try:
        return len(_parse(token)) == 1
    except ValueError:
        return False


def _parse(numbers: bytes) -> Floats:
    return np.array(list(map(float, numbers.replace(b",", b".").split())))
