"""Compiled twins of `tensor_ops`, several times faster on a CPU."""

from typing import Any

import numpy as np
import torch
from numba import njit
from torch import Tensor

from export.training.tensor_ops import AUCTION_INCREMENTS
from o3d_denoise.arrays import Array

_compiled = njit(fastmath=True, error_model="numpy", cache=True)
_LANES = 16
_INDEX_BITS = 2047


def nearest(queries: Tensor, points: Tensor, count: int) -> Tensor:
    if not count <= points.shape[1] <= _INDEX_BITS + 1:
        raise ValueError(f"crops must hold {count} to {_INDEX_BITS + 1} points, not {points.shape[1]}")
    return torch.from_numpy(_nearest(_array(queries), _array(points.mT), count))


def gather(values: Tensor, table: Tensor) -> Tensor:
    return _Gather.apply(values, table)  # type: ignore[no-untyped-call]


def edge_maximum(own: Tensor, other: Tensor, table: Tensor, matrix: Tensor, slope: float) -> Tensor:
    return _EdgeMaximum.apply(own, other, matrix, table, slope)  # type: ignore[no-untyped-call]


def auction(costs: Tensor, candidates: Tensor) -> Tensor:
    return torch.from_numpy(_auction(_array(costs), _array(candidates)))


def _array(tensor: Tensor) -> Array:
    return tensor.detach().contiguous().numpy()


class _Gather(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, values: Tensor, table: Tensor) -> Tensor:
        context.table, context.size = _array(table).ravel().astype(np.uint32), values.shape[1]
        return torch.from_numpy(_take(_array(values), context.table)).unflatten(1, table.shape)

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> tuple[Tensor, None]:
        return torch.from_numpy(_add(_array(gradients[0].flatten(1)), context.table, context.size)), None


class _EdgeMaximum(torch.autograd.Function):
    """Only the winning edge of each output has a gradient, so going back is far cheaper than forward."""

    @staticmethod
    def forward(context: Any, *inputs: Any) -> Tensor:
        context.inputs = *map(_array, inputs[:-1]), np.float32(inputs[-1])
        largest, context.winners = _edge_maximum(*context.inputs)
        return torch.from_numpy(largest)

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        found = _edge_gradients(*context.inputs, context.winners, _array(gradients[0]))
        return *map(torch.from_numpy, found), None, None


@_compiled
def _edge_maximum(own: Array, other: Array, matrix: Array, table: Array, slope: float) -> tuple[Array, Array]:
    (count, slots), (outputs, hidden) = table.shape, matrix.shape
    largest, winners = np.empty((count, outputs), np.float32), np.empty((count, outputs), np.int32)
    edges, products = np.empty((slots, hidden), np.float32), np.empty((slots, outputs), np.float32)
    columns = np.ascontiguousarray(matrix.T)
    for i in range(count):
        here, best, winner = own[i], largest[i], winners[i]
        for slot in range(slots):
            there, edge = other[table[i, slot]], edges[slot]
            for h in range(hidden):
                value = here[h] + there[h]
                edge[h] = max(value, slope * value)
        np.dot(edges, columns, products)
        best[:], winner[:] = -1e30, 0
        for slot in range(slots):
            row = products[slot]
            for o in range(outputs):
                winner[o] = np.int32(slot) if row[o] > best[o] else winner[o]
                best[o] = max(best[o], row[o])
    return largest, winners


@_compiled
def _edge_gradients(
    own: Array, other: Array, matrix: Array, table: Array, slope: float, winners: Array, gradient: Array
) -> tuple[Array, Array, Array]:
    of_own, of_other, of_matrix = np.zeros_like(own), np.zeros_like(other), np.zeros_like(matrix)
    for i in range(len(table)):
        here, of_here = own[i], of_own[i]
        for o in range(len(matrix)):
            j, amount, row, of_row = table[i, winners[i, o]], gradient[i, o], matrix[o], of_matrix[o]
            there, of_there = other[j], of_other[j]
            for h in range(len(here)):
                value = here[h] + there[h]
                passed = amount if value > 0 else amount * slope
                of_row[h] += passed * value
                of_here[h] += passed * row[h]
                of_there[h] += passed * row[h]
    return of_own, of_other, of_matrix


@_compiled
def _take(values: Array, table: Array) -> Array:
    taken = np.empty((len(values), len(table)), np.float32)
    for row in range(len(values)):
        source, target = values[row], taken[row]
        for edge in range(len(table)):
            target[edge] = source[table[edge]]
    return taken


@_compiled
def _add(values: Array, table: Array, size: int) -> Array:
    sums = np.zeros((len(values), size), np.float32)
    for row in range(len(values)):
        source, target = values[row], sums[row]
        for edge in range(len(table)):
            target[table[edge]] += source[edge]
    return sums


@_compiled
def _nearest(queries: Array, points: Array, count: int) -> Array:
    """Finds a radius that holds a few more than `count` points, then ranks those without branching."""
    size = points.shape[2]
    found = np.zeros((len(queries), queries.shape[1], count), np.int64)
    squared = np.full(-(-size // _LANES) * _LANES, 1e30, np.float32)
    bits, keys = squared.view(np.int32), np.empty(size + 1, np.int32)
    for crop in range(len(queries)):
        xs, ys, zs = points[crop, 0], points[crop, 1], points[crop, 2]
        limit = np.float32(6)
        for query in range(queries.shape[1]):
            x, y, z = queries[crop, query, 0], queries[crop, query, 1], queries[crop, query, 2]
            for i in range(size):
                squared[i] = (xs[i] - x) ** 2 + (ys[i] - y) ** 2 + (zs[i] - z) ** 2
            for attempt in range(200):
                inside = np.int32(0)
                for i in range(size):
                    inside += np.int32(squared[i] < limit)
                if inside >= count and (inside <= 2 * count or attempt > 4):
                    break
                limit *= np.float32(1.4 * count / (inside + 1))
            kept = 0
            for start in range(0, size, _LANES):
                hit = np.int32(0)
                for lane in range(_LANES):
                    hit |= np.int32(squared[np.uint64(start + lane)] < limit)
                if hit:
                    for i in range(start, start + _LANES):
                        # The index replaces the distance's last bits, so one integer sorts both.
                        keys[np.uint64(kept)] = bits[np.uint64(i)] & ~_INDEX_BITS | i
                        kept += squared[np.uint64(i)] < limit
            for i in range(kept):
                rank, key = np.int32(0), keys[i]
                for other in range(kept):
                    rank += np.int32(keys[other] < key)
                if rank < count:
                    found[crop, query, rank] = key & _INDEX_BITS
    return found


@_compiled
def _auction(costs: Array, candidates: Array) -> Array:
    crops, size, options = candidates.shape
    choice = np.empty((crops, size), np.int64)
    for crop in range(crops):
        price, typical = np.zeros(size), costs[crop, :, 2].mean()
        for increment in AUCTION_INCREMENTS:
            owner = np.full(size, -1)
            for first in range(size):
                bidder = first
                while bidder >= 0:
                    best, second, pick = 1e30, 1e30, 0
                    for option in range(options):
                        item = candidates[crop, bidder, option]
                        value = costs[crop, bidder, option] + price[item]
                        if value < best:
                            second, best, pick = best, value, item
                        elif value < second:
                            second = value
                    price[pick] += second - best + increment * typical
                    choice[crop, bidder] = pick
                    bidder, owner[pick] = owner[pick], bidder
    return choice
