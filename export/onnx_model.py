"""Writes a network as an ONNX file, and reads it back."""

import io
import json
import logging
import warnings
from collections.abc import Callable
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import torch

from export import recipes
from export.graphs import daylight, fast, ipcd, pd_lts
from export.graphs.graph import Graph
from export.networks.base import Network
from o3d_denoise.backends.onnx_runtime import OnnxNetwork
from o3d_denoise.io.atomic import replacing
from o3d_denoise.models import locate
from o3d_denoise.models.metadata import describe

OPSET = 18
NETWORK_KEY = "o3d_denoise_network"
GRAPHS: dict[str, Callable[[Any], Graph]] = {
    "fast": fast.graph_of,
    "pd-lts": pd_lts.graph_of,
    "daylight": daylight.graph_of,
    "ipcd": ipcd.graph_of,
}


@torch.no_grad()
def graph_of(network: Network) -> Graph:
    return GRAPHS[network.kind](network.eval())


@torch.no_grad()
def export(network: Network, path: Path) -> None:
    """The file is written only if ONNX Runtime agrees with PyTorch on every example."""
    graph = graph_of(network)
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        model = _converted(graph)
    _strip_notes(model.graph)
    origin = {NETWORK_KEY: json.dumps([network.kind, asdict(network.settings)])}
    onnx.helper.set_model_props(model, describe(graph.plan) | origin)
    onnx.checker.check_model(model, full_check=True)
    _check(graph, OnnxNetwork(model.SerializeToString()))
    with replacing(path) as file:
        file.write(model.SerializeToString())


def network_from(name: str) -> Any:
    """The PyTorch network behind a shipped model or an exported file, to fine-tune."""
    content = locate(name).read_bytes()
    metadata, graph = OnnxNetwork(content).metadata, onnx.load_from_string(content).graph
    weights = {tensor.name: torch.tensor(onnx.numpy_helper.to_array(tensor)) for tensor in graph.initializer}
    for node in graph.node:
        if node.op_type == "Identity" and node.input[0] in weights:  # equal weights are stored once
            weights[node.output[0]] = weights[node.input[0]]
    if NETWORK_KEY not in metadata:
        raise ValueError(f"{name}: is an ONNX file, but not one that `python -m export` wrote")
    network = recipes.build(*json.loads(metadata[NETWORK_KEY]))
    names = {key: key if key in weights else f"weights.{key}" for key in network.state_dict()}
    network.load_state_dict(
        {key: weights[name] for key, name in names.items() if name in weights}, strict=False
    )
    return network


def _converted(graph: Graph) -> onnx.ModelProto:
    module, example = graph.module.eval(), graph.examples[0]
    names: dict[str, Any] = {"input_names": list(graph.inputs), "output_names": list(graph.outputs)}
    if graph.is_traced:
        file: Any = io.BytesIO()
        options: dict[str, Any] = {"dynamic_axes": graph.inputs | graph.outputs, "do_constant_folding": False}
        torch.onnx.export(module, example, file, dynamo=False, opset_version=OPSET, **names, **options)
        return onnx.load_from_string(file.getvalue())
    sizes = {name: torch.export.Dim(name) for axes in graph.inputs.values() for name in axes.values()}
    shapes = tuple({axis: sizes[name] for axis, name in axes.items()} for axes in graph.inputs.values())
    program = torch.onnx.export(
        module, example, dynamic_shapes=shapes, opset_version=OPSET, verbose=False, **names
    )
    assert program is not None
    return program.model_proto


def _strip_notes(graph: onnx.GraphProto) -> None:
    """The exporter records stack traces, with the paths of the machine that it ran on."""
    for part in (graph, *graph.node, *graph.input, *graph.output, *graph.value_info, *graph.initializer):
        part.ClearField("metadata_props")
        part.ClearField("doc_string")
    # Long names would take a fifth of the file.
    kept = {"", *(part.name for part in (*graph.input, *graph.output, *graph.initializer))}
    short: dict[str, str] = {}
    for node in graph.node:
        node.ClearField("name")
        for names in (node.input, node.output):
            names[:] = [
                short.setdefault(n, f"t{len(short)}") if n[:1] == "/" and n not in kept else n for n in names
            ]


def _check(graph: Graph, exported: OnnxNetwork) -> None:
    for inputs in graph.examples:
        found = graph.module(*inputs)
        tensors = found if isinstance(found, tuple) else (found,)
        expected = dict(zip(graph.outputs, (tensor.numpy() for tensor in tensors), strict=True))
        results = {name: np.empty_like(values) for name, values in expected.items()}
        exported.run(dict(zip(graph.inputs, (tensor.numpy() for tensor in inputs), strict=True)), results)
        for name in graph.outputs:
            error = np.abs(expected[name] - results[name]).max()
            if not error <= graph.tolerance:
                raise ValueError(f"ONNX Runtime and PyTorch differ by {error:.2g} in {name}")
