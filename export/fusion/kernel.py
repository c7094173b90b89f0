"""Lays formulas out as loops: over blocks of 16 points, and within a block over the edges."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from export.fusion.terms import ZERO, Term, in_order
from export.fusion.vectors import BFLOAT, FLOAT, INDEX, LANES, WORD, Program, Value, splat

SUMS_AT_ONCE = 24  # they stay in registers
_TABLE, _ROWS, _ROW_SUMS, _KEPT, _OWN_ARRAYS = range(5)


class Result(NamedTuple):
    term: Term
    slot: int  # which of the tensors
    row: int
    is_total: bool = False  # over all blocks, into a row of 16 lanes


class Kernel:
    """Leaves and results name tensors (rows, N) by slot. Neighbours are read from the first.

    The `sent` terms, one for each of its rows, are added to the neighbours' columns in slot `receiver`.
    """

    def __init__(
        self,
        types: Sequence[torch.dtype],
        results: Sequence[Result],
        height: int,
        edges: int,
        sent: Sequence[Term] = (),
        receiver: int = 0,
    ) -> None:
        self._program, self._edges, self._height = Program(), edges, height
        self._elements = [BFLOAT if dtype == torch.bfloat16 else FLOAT for dtype in types]
        self._width = -(-height // LANES) * LANES if edges else 0
        self._terms = in_order([*(result.term for result in results), *sent])
        self._schedule(sent)
        program = self._program
        with program.loop(program.count, LANES) as self._first:
            self._copy_to_rows(bool(sent))
        with program.loop(program.count, LANES) as self._first:
            self._values: dict[Term, Value] = {
                term: program.load(self._column(*term.value)) for term in self._terms if term.op == "point"
            }
            self._gather()
            for stage in range(max(self._stages.values()) + 1):
                self._run_stage([term for term in self._terms if self._stages[term] == stage and term.args])
            for term, slot, row, is_total in results:
                total = program.at(self._array(slot), row, LANES, 0)
                program.store(total if is_total else self._column(slot, row), self._read(term), is_total)
            self._send(sent)
        if sent:
            with program.loop(program.count, LANES) as self._first:
                self._receive(receiver)
        program.compile()

    def __call__(self, table: Tensor, tensors: Sequence[Tensor]) -> None:
        count = tensors[0].shape[-1]
        rows, kept = torch.empty(2, count, self._width), torch.empty(len(self._kept), self._edges, LANES)
        self._program([tensor.data_ptr() for tensor in (table, *rows, kept, *tensors)], count)

    def _schedule(self, sent: Sequence[Term]) -> None:
        """A stage works on points, then on edges, then sums. Edge values that outlive it are kept."""
        self._stages: dict[Term, int] = {}
        kept = [*sent, *(term for term in self._terms if not term.args)]
        for term in self._terms:
            ready = (self._stages[arg] + (arg.op == "over_edges") for arg in term.args)
            self._stages[term] = stage = max(ready, default=0)
            kept += [arg for arg in term.args if not term.on_edge or self._stages[arg] < stage]
        self._kept = {term: i for i, term in enumerate(dict.fromkeys(t for t in kept if t.on_edge))}

    def _run_stage(self, terms: list[Term]) -> None:
        program = self._program
        for term in terms:
            if not term.on_edge and term.op != "over_edges":
                self._values[term] = program.apply(term.op, *map(self._read, term.args))
        if on_edges := [term for term in terms if term.on_edge]:
            with program.loop(self._edges) as self._edge:
                for term in on_edges:
                    self._values[term] = program.apply(term.op, *map(self._read, term.args))
                    self._keep(term, self._values[term])
            for term in on_edges:
                del self._values[term]
        summed = [term for term in terms if term.op == "over_edges"]
        for start in range(0, len(summed), SUMS_AT_ONCE):
            group = summed[start : start + SUMS_AT_ONCE]
            sums = [splat(0)] * len(group)
            with program.loop(self._edges, sums=sums) as self._edge:
                for i, term in enumerate(group):
                    sums[i] = program.apply("add", sums[i], program.apply("mul", *map(self._read, term.args)))
            self._values.update(zip(group, sums, strict=True))

    def _read(self, term: Term) -> Value:
        if term in self._values:
            return self._values[term]
        if term.op == "constant":
            return splat(term.value)
        if term.op == "weight":
            return self._program.broadcast(self._program.at(self._array(term.value[0]), 0, 0, term.value[1]))
        return self._program.load(self._kept_place(term))

    def _keep(self, term: Term, value: Value) -> None:
        if term in self._kept:
            self._program.store(self._kept_place(term), value)

    # A neighbour's numbers are read and written as one row, and 16 rows are transposed in registers.

    def _copy_to_rows(self, clears_sums: bool) -> None:
        program = self._program
        for start in range(0, self._width, LANES):
            rows = (min(row, self._height - 1) for row in range(start, start + LANES))
            columns = [program.load(self._column(0, row)) for row in rows]
            for point, row in zip(self._own_points(), program.transposed(columns), strict=True):
                program.store(self._row(_ROWS, point, start), row)
                if clears_sums:
                    program.store(self._row(_ROW_SUMS, point, start), splat(0))

    def _gather(self) -> None:
        wanted = {term.value: term for term in self._kept if term.op == "neighbour"}
        for start in range(0, self._width, LANES):
            with self._program.loop(self._edges) as self._edge:
                for row, column in enumerate(self._columns_of(_ROWS, self._neighbours(), start), start):
                    self._keep(wanted.get(row, ZERO), column)

    def _send(self, sent: Sequence[Term]) -> None:
        program = self._program
        for start in range(0, len(sent), LANES):
            with program.loop(self._edges) as self._edge:
                columns = [self._read(term) for term in [*sent, *[ZERO] * LANES][start : start + LANES]]
                for point, row in zip(self._neighbours(), program.transposed(columns), strict=True):
                    program.store(self._row(_ROW_SUMS, point, start), row, adding=True)

    def _receive(self, slot: int) -> None:
        for start in range(0, self._width, LANES):
            columns = self._columns_of(_ROW_SUMS, self._own_points(), start)
            for row, column in zip(range(start, self._height), columns, strict=False):
                self._program.store(self._column(slot, row), column, adding=True)

    def _columns_of(self, array: int, points: list[Value], start: int) -> list[Value]:
        return self._program.transposed([self._program.load(self._row(array, p, start)) for p in points])

    def _own_points(self) -> list[Value]:
        return [self._program.code.add(self._first, WORD(lane)) for lane in range(LANES)]

    def _neighbours(self) -> list[Value]:
        program, table = self._program, self._program.array(_TABLE, INDEX)
        places = (program.at(table, self._edge, program.count, point) for point in self._own_points())
        return [program.code.zext(program.code.load(place), WORD) for place in places]

    def _array(self, slot: int) -> Value:
        return self._program.array(_OWN_ARRAYS + slot, self._elements[slot])

    def _column(self, slot: int, row: int) -> Value:
        """A processor cannot follow hundreds of rows at once, so this asks for a later block too."""
        place = self._program.at(self._array(slot), row, self._program.count, self._first)
        self._program.prefetch(self._program.at(place, 2, LANES, 0))
        return place

    def _row(self, array: int, point: Value, start: int) -> Value:
        return self._program.at(self._program.array(array), point, self._width, start)

    def _kept_place(self, term: Term) -> Value:
        stride = len(self._kept) * LANES
        return self._program.at(self._program.array(_KEPT), self._edge, stride, self._kept[term] * LANES)
