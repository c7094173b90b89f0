"""Stand-ins for PyCUDA's driver and for a TensorRT engine, which work on host memory.

The kernels are the real source, compiled for the host. The rules of the real interfaces are asserted.
"""

import ctypes
import re
import struct
import subprocess
import tempfile
import threading
from functools import cache
from pathlib import Path
from types import SimpleNamespace

import numpy as np

STREAM_HANDLE = 7


def view(address, shape, dtype):
    size = int(np.prod(shape)) * np.dtype(dtype).itemsize
    return np.frombuffer((ctypes.c_char * size).from_address(address), dtype).reshape(shape)


@cache
def compiled(source):
    launchers = "".join(f"\nLAUNCHER({name})" for name in re.findall(r"^KERNEL (\w+)", source, re.MULTILINE))
    with tempfile.TemporaryDirectory() as folder:
        header = Path(__file__).with_name("host.hpp")
        command = ["c++", "-std=c++17", "-O2", "-shared", "-fPIC", "-include", header, "-x", "c++", "-"]
        subprocess.run(
            [*command, "-o", f"{folder}/kernels.so"], input=source + launchers, text=True, check=True
        )
        return ctypes.CDLL(f"{folder}/kernels.so")


class Block:
    def __init__(self, driver, size):
        self.driver, self.size = driver, size
        self.bytes = np.full(size + 256, 0xFF, np.uint8)  # NaN or -1, wherever it is read unwritten
        driver.blocks.append(self)

    def __int__(self):
        return -(-self.bytes.ctypes.data // 256) * 256

    def free(self):
        self.driver.check()
        self.driver.blocks.remove(self)


class Kernel:
    def __init__(self, driver, function):
        self.driver, self.function = driver, function

    def prepare(self, codes):
        self.codes = codes
        return self

    def prepared_async_call(self, grid, block, stream, *values):
        self.driver.check(stream)
        packed = struct.pack(self.codes, *values)
        assert self.function(grid[0], block[0], packed, len(packed)), "wrong number of arguments"


class Driver:
    class Error(Exception):
        pass

    def __init__(self):
        self.blocks, self.allocations, self.transfers, self.free = [], 0, [], 8 << 30
        self.pushed, self.Context = [], self

    def check(self, stream=None):
        assert self.pushed[-1:] == [threading.get_ident()], "the context is not current in this thread"
        assert stream is None or stream.handle == STREAM_HANDLE

    def push(self):
        assert set(self.pushed) <= {threading.get_ident()}, "two threads share the stream"
        self.pushed.append(threading.get_ident())

    def pop(self):
        self.check()
        self.pushed.pop()

    def Device(self, index):
        return SimpleNamespace(
            name=lambda: "Emulated GPU",
            compute_capability=lambda: (8, 7),
            retain_primary_context=lambda: self,
        )

    def Stream(self, flags):
        self.check()
        return SimpleNamespace(handle=STREAM_HANDLE, synchronize=self.check)

    def mem_get_info(self):
        self.check()
        return self.free, 8 << 30

    def mem_alloc(self, size):
        self.check()
        if size > self.free:
            raise self.Error("cuMemAlloc failed: out of memory")
        self.allocations += 1
        return Block(self, size)

    def memory(self, address, size, stream):
        self.check(stream)
        return view(address, (size,), np.uint8)

    def memset_d8_async(self, address, value, size, stream):
        self.memory(address, size, stream)[:] = value

    def memcpy_htod_async(self, address, source, stream):
        self.transfers.append(("up", source.nbytes))
        self.memory(address, source.nbytes, stream)[:] = np.frombuffer(source, np.uint8)

    def memcpy_dtoh_async(self, target, address, stream):
        self.transfers.append(("down", target.nbytes))
        np.frombuffer(target, np.uint8)[:] = self.memory(address, target.nbytes, stream)

    def module_from_buffer(self, source):
        self.check()
        return SimpleNamespace(
            get_function=lambda name: Kernel(self, getattr(compiled(source), f"launch_{name}"))
        )


def with_real_rounding(graph):
    """ONNX Runtime drops the casts around a float16 product, so this spells its rounding out."""
    import onnx

    model, nodes = onnx.load_from_string(graph), []
    make = onnx.helper.make_node
    for node in model.graph.node:
        if node.op_type == "MatMul" and node.output[0].endswith(".half"):
            nodes += [
                make("Cast", [name], [f"{name}.wide"], to=onnx.TensorProto.FLOAT) for name in node.input
            ]
            nodes.append(make("MatMul", [f"{name}.wide" for name in node.input], [f"{node.output[0]}.wide"]))
            node = make("Cast", [f"{node.output[0]}.wide"], node.output, to=onnx.TensorProto.FLOAT16)
        nodes.append(node)
    old = model.graph
    model.graph.CopyFrom(onnx.helper.make_graph(nodes, old.name, old.input, old.output, old.initializer))
    return model.SerializeToString()


class Engine:
    """Runs the graph that TensorRT was given, through ONNX Runtime."""

    def __init__(self, driver, graph, profile):
        import onnxruntime

        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        self.session = onnxruntime.InferenceSession(with_real_rounding(graph), options)
        self.driver, self.profile, self.shapes, self.addresses = driver, profile, {}, {}

    def create_execution_context(self):
        return self

    def set_input_shape(self, name, shape):
        (declared,) = (tensor.shape for tensor in self.session.get_inputs() if tensor.name == name)
        self.shapes[name] = shape
        return all(
            n <= self.profile.limit(d) if isinstance(d, str) else n == d
            for n, d in zip(shape, declared, strict=True)
        )

    def set_tensor_address(self, name, address):
        self.addresses[name] = address
        return address % 256 == 0

    def execute_async_v3(self, stream):
        self.driver.check(SimpleNamespace(handle=stream))
        types = {"tensor(float)": "f4", "tensor(int32)": "i4"}
        inputs = {
            t.name: view(self.addresses[t.name], self.shapes[t.name], types[t.type])
            for t in self.session.get_inputs()
        }
        for tensor, result in zip(self.session.get_outputs(), self.session.run(None, inputs), strict=True):
            view(self.addresses[tensor.name], result.shape, result.dtype)[...] = result
        return True
