"""Runs a network on the CPU."""

from collections.abc import Mapping

from o3d_denoise.arrays import Array


class OnnxNetwork:
    """One run uses one core. Callers spread cache-sized chunks over the cores, which is faster."""

    rows, points = 1000, 2**31 - 1

    def __init__(self, model: bytes) -> None:
        import onnxruntime  # the kernels can be tested on a machine without it

        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        options.log_severity_level = 4  # failures arrive as exceptions
        try:
            self._session = onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"])
        except Exception as error:  # ONNX Runtime's errors share no base class
            raise ValueError("is not an ONNX model that ONNX Runtime can load") from error
        self.metadata: Mapping[str, str] = self._session.get_modelmeta().custom_metadata_map

    def run(self, inputs: Mapping[str, Array], outputs: Mapping[str, Array]) -> None:
        for target, result in zip(outputs.values(), self._session.run(list(outputs), inputs), strict=True):
            target[...] = result
