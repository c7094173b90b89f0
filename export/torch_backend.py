"""The back-end contract in PyTorch, to test the kernels and the pipeline on a GPU with no TensorRT."""

from collections.abc import Mapping
from contextlib import nullcontext
from typing import Any

import torch

from export.onnx_model import graph_of, network_from
from o3d_denoise.arrays import Resident
from o3d_denoise.denoising.loading import on_cpu, on_gpu
from o3d_denoise.denoising.model import Model
from o3d_denoise.gpu.device import Gpu


class TorchNetwork:
    points = 1 << 24

    def __init__(self, module: torch.nn.Module, gpu: Gpu | None) -> None:
        self.rows = 1 << 18 if gpu else 4096
        self._device = torch.device("cuda", gpu.index) if gpu else torch.device("cpu")
        self._stream = torch.cuda.ExternalStream(gpu.stream_handle, self._device) if gpu else None
        self._module = module.to(self._device)

    def run(self, inputs: Mapping[str, Resident], outputs: Mapping[str, Resident]) -> None:
        with torch.no_grad(), torch.cuda.stream(self._stream) if self._stream else nullcontext():
            results = self._module(
                *(torch.as_tensor(array, device=self._device) for array in inputs.values())
            )
            results = results if isinstance(results, tuple) else (results,)
            for target, result in zip(outputs.values(), results, strict=True):
                torch.as_tensor(target, device=self._device).copy_(result)


def torch_model(model: str, gpu: Gpu | None) -> Model:
    graph: Any = graph_of(network_from(model))
    runner = TorchNetwork(graph.module, gpu)
    return on_gpu(gpu, runner, graph.plan) if gpu else on_cpu(runner, graph.plan)
