"""Builds and runs engines with TensorRT 10.3 to 11, or with TensorRT-RTX."""

from collections.abc import Mapping
from contextlib import nullcontext
from functools import cache
from importlib import import_module
from typing import Any

from o3d_denoise.backends.profile import Profile
from o3d_denoise.gpu import requirements
from o3d_denoise.gpu.device import Gpu
from o3d_denoise.gpu.memory import DeviceArray


@cache
def library() -> Any:
    for finding in (requirements.check_tensorrt(), requirements.check_onnx()):
        if not finding.found:
            raise RuntimeError(f"{finding}; {finding.mend}")
    return import_module(requirements.tensorrt_module())


def is_portable() -> bool:
    """TensorRT-RTX builds one engine for all the GPUs that it supports, and needs none to do so."""
    return bool(library().__name__ == "tensorrt_rtx")


def version() -> str:
    return f"{library().__name__} {library().__version__}"


@cache
def _logger() -> Any:
    """TensorRT keeps the first logger that it is given, so there is one. It holds the latest errors."""
    trt = library()

    class Errors(trt.ILogger):  # type: ignore[misc, name-defined]
        def __init__(self) -> None:
            trt.ILogger.__init__(self)
            self.latest: list[str] = []

        def log(self, severity: Any, message: str) -> None:
            if int(severity) <= int(trt.ILogger.ERROR):
                self.latest = [*self.latest[-1:], message]

    return Errors()


def _required(result: Any, step: str) -> Any:
    """TensorRT reports a failure as None or False, and gives the cause only to its logger."""
    if result is None or result is False:
        causes, _logger().latest = _logger().latest, []
        raise RuntimeError(f"TensorRT could not {step}: {' '.join(causes) or 'it gave no cause'}")
    return result


def build(graph: bytes, profile: Profile, gpu: Gpu | None) -> bytes:
    trt = library()
    with gpu.active() if gpu else nullcontext():
        builder = trt.Builder(_logger())
        network = builder.create_network(1 << int(trt.NetworkDefinitionCreationFlag.STRONGLY_TYPED))
        parser = trt.OnnxParser(network, _logger())
        _required(parser.parse(graph), "read the model")
        config, shapes = builder.create_builder_config(), builder.create_optimization_profile()
        config.set_memory_pool_limit(trt.MemoryPoolType.WORKSPACE, profile.workspace_mib << 20)
        if hasattr(trt.BuilderFlag, "TF32"):
            config.clear_flag(trt.BuilderFlag.TF32)
        for tensor in map(network.get_input, range(network.num_inputs)):
            limits = [
                profile.limit(tensor.get_dimension_name(axis)) if size < 0 else size
                for axis, size in enumerate(tensor.shape)
            ]
            smallest = [1 if size < 0 else size for size in tensor.shape]
            usual = [
                min(limit, profile.rows) if size < 0 else size
                for limit, size in zip(limits, tensor.shape, strict=True)
            ]
            shapes.set_shape(tensor.name, smallest, usual, limits)
        config.add_optimization_profile(shapes)
        return bytes(_required(builder.build_serialized_network(network, config), "build the engine"))


class TensorRtNetwork:
    def __init__(self, engine: bytes, profile: Profile, gpu: Gpu) -> None:
        self.rows, self.points, self._gpu = profile.rows, profile.points, gpu
        with gpu.active():
            self._runtime = library().Runtime(_logger())
            self._engine = _required(self._runtime.deserialize_cuda_engine(engine), "load the engine")
            self._context = _required(
                self._engine.create_execution_context(), "reserve memory for the engine"
            )

    def run(self, inputs: Mapping[str, DeviceArray], outputs: Mapping[str, DeviceArray]) -> None:
        """The caller's job holds the GPU's lock, so no other thread uses this context."""
        for name, array in inputs.items():
            _required(self._context.set_input_shape(name, array.shape), f"take {name} of shape {array.shape}")
        for name, array in {**inputs, **outputs}.items():
            _required(self._context.set_tensor_address(name, array.address), f"bind {name}")
        _required(self._context.execute_async_v3(self._gpu.stream_handle), "run the engine")
