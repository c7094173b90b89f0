"""Turns a model's graph, which is tuned for ONNX Runtime, into the one that TensorRT builds."""

from collections.abc import Iterator

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

_WEIGHT_PREFIX = "weights."
_LARGEST_HALF_INPUT = 1000.0  # only a stray's features exceed it, and their sums would overflow


def for_engine(model: bytes, precision: str) -> bytes:
    """Products with ones become sums again. In float16, only the products with weights lose precision.

    TensorRT 11 has no precision flags, so the casts are written into the graph.
    """
    proto = onnx.load_from_string(model)
    graph = proto.graph
    ones = {t.name for t in graph.initializer if len(t.dims) == 2 and t.dims[0] == 1 and _is_ones(t)}
    weights = {t.name for t in graph.initializer if t.name.startswith(_WEIGHT_PREFIX)}
    nodes: list[onnx.NodeProto] = []
    for node in graph.node:
        if node.op_type in ("Gather", "Squeeze", "Reshape", "Transpose") and node.input[0] in weights:
            weights.update(node.output)
        if node.op_type == "MatMul" and node.input[0] in ones:
            nodes.append(
                helper.make_node("ReduceSum", [node.input[1], "first_axis"], node.output, keepdims=1)
            )
        elif node.op_type == "MatMul" and weights.intersection(node.input) and precision == "float16":
            nodes.extend(_in_half(node, weights))
        else:
            nodes.append(node)
    constants = {
        "first_axis": np.array([0]),
        "half_low": np.array(-_LARGEST_HALF_INPUT, np.float32),
        "half_high": np.array(_LARGEST_HALF_INPUT, np.float32),
    }
    used = {name for node in nodes for name in node.input}
    tensors = [*graph.initializer, *(numpy_helper.from_array(v, name) for name, v in constants.items())]
    kept = [tensor for tensor in tensors if tensor.name in used]
    graph.CopyFrom(helper.make_graph(nodes, graph.name, graph.input, graph.output, kept))
    return proto.SerializeToString()


def _is_ones(tensor: TensorProto) -> bool:
    return bool((numpy_helper.to_array(tensor) == 1).all())


def _in_half(product: onnx.NodeProto, weights: set[str]) -> Iterator[onnx.NodeProto]:
    (result,) = product.output
    for side, name in zip("ab", product.input, strict=True):
        if name not in weights:
            yield helper.make_node("Clip", [name, "half_low", "half_high"], [name := f"{result}.clipped"])
        yield helper.make_node("Cast", [name], [f"{result}.{side}"], to=TensorProto.FLOAT16)
    yield helper.make_node("MatMul", [f"{result}.a", f"{result}.b"], [f"{result}.half"])
    yield helper.make_node("Cast", [f"{result}.half"], [result], to=TensorProto.FLOAT)
