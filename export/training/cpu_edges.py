"""Compiled passes over a graph's edges, with their gradients. No edge's values ever reach memory."""

from typing import Any

import numpy as np
import torch
from numba import njit
from torch import Tensor

from o3d_denoise.arrays import Array

_BLOCK = 96

compiled = njit(fastmath=True, error_model="numpy", cache=True)


def array_of(tensor: Tensor) -> Array:
    return tensor.detach().contiguous().numpy()


class EdgeMaximum(torch.autograd.Function):
    """Only the winning edge of each output has a gradient, so going back is far cheaper than forward."""

    @staticmethod
    def forward(context: Any, *inputs: Any) -> Tensor:
        context.inputs = *map(array_of, inputs[:-1]), np.float32(inputs[-1])
        largest, context.winners = _edge_maximum(*context.inputs)
        return torch.from_numpy(largest)

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        found = _edge_gradients(*context.inputs, context.winners, array_of(gradients[0]))
        return *map(torch.from_numpy, found), None, None


@compiled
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


@compiled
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


class Messages(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, *inputs: Tensor) -> Tensor:
        context.inputs = tuple(map(array_of, inputs))
        return torch.from_numpy(_messages(*context.inputs))

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        return *map(torch.from_numpy, _message_gradients(*context.inputs, array_of(gradients[0]))), None, None


@compiled
def _one_slot(
    own: Array, other: Array, matrix: Array, trust: Array, edges: Array, table: Array, slot: int, start: int
) -> tuple[Array, Array]:
    """For a block of rows: the messages along one edge of each, and the trust in each channel."""
    stop = min(start + _BLOCK, len(own))
    values = np.dot(edges[slot, start:stop], matrix)
    weights, share = np.empty_like(values), own.shape[1] // len(trust)
    for i in range(stop - start):
        row, here, there = values[i], own[start + i], other[table[slot, start + i]]
        for c in range(len(row)):
            row[c] = max(row[c] + here[c] + there[c], np.float32(0))
    for head in range(len(trust)):
        given, first = trust[head, slot, start:stop], np.uint64(head * share)
        for i in range(len(given)):
            for c in range(share):
                weights[i, first + np.uint64(c)] = given[i]
    return values, weights


@compiled
def _messages(own: Array, other: Array, matrix: Array, trust: Array, edges: Array, table: Array) -> Array:
    heard = np.zeros_like(own)
    for start in range(0, len(own), _BLOCK):
        sums = heard[start : start + _BLOCK].ravel()
        for slot in range(len(table)):
            block = _one_slot(own, other, matrix, trust, edges, table, slot, start)
            values, weights = block[0].ravel(), block[1].ravel()
            for i in range(len(sums)):
                sums[i] += values[i] * weights[i]
    return heard


@compiled
def _message_gradients(
    own: Array, other: Array, matrix: Array, trust: Array, edges: Array, table: Array, gradient: Array
) -> tuple[Array, Array, Array, Array]:
    of_own, of_other, of_matrix = np.zeros_like(own), np.zeros_like(other), np.zeros_like(matrix)
    of_trust, heads = np.empty_like(trust), np.zeros((len(trust), own.shape[1]), np.float32)
    heads.reshape(len(trust) ** 2, -1)[:: len(trust) + 1] = 1
    for start in range(0, len(own), _BLOCK):
        rows = slice(start, start + _BLOCK)
        incoming, sums = gradient[rows].ravel(), of_own[rows].ravel()
        for slot in range(len(table)):
            products, passed = _one_slot(own, other, matrix, trust, edges, table, slot, start)
            values, weights = products.ravel(), passed.ravel()
            for i in range(len(sums)):
                weights[i] *= incoming[i] * np.float32(values[i] > 0)
                values[i] *= incoming[i]
                sums[i] += weights[i]
            of_trust[:, slot, rows] = np.dot(heads, products.T)
            of_matrix += np.dot(edges[slot, rows].T, passed)
            for i in range(len(passed)):
                row, there = passed[i], of_other[table[slot, start + i]]
                for c in range(len(row)):
                    there[c] += row[c]
    return of_own, of_other, of_matrix, of_trust
