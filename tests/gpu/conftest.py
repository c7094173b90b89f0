"""Most tests here run twice: on an emulated GPU, and on a real one if there is one."""

import shutil
from types import SimpleNamespace

import emulation
import pytest

from o3d_denoise.backends import tensorrt
from o3d_denoise.denoising import loading
from o3d_denoise.denoising.options import Options
from o3d_denoise.gpu import device, requirements
from o3d_denoise.models import loader

FIRST_GAP = requirements.first_gap


@pytest.fixture
def driver():
    if not shutil.which("c++"):
        pytest.skip("needs a C++ compiler to build the kernels for the host")
    driver = emulation.Driver()
    yield driver
    assert not driver.pushed


@pytest.fixture
def emulated(without_gpu, driver, monkeypatch):
    gpu = device.Gpu(driver, 0)
    monkeypatch.setattr(device, "nvrtc", SimpleNamespace(cubin=lambda source, architecture: source))
    monkeypatch.setattr(device, "open_gpu", lambda index: gpu)
    monkeypatch.setattr(requirements, "first_gap", lambda: None)
    return gpu


@pytest.fixture(scope="session")
def built():
    """What each engine was built from, in the order of building."""
    return []


@pytest.fixture
def emulated_engines(emulated, driver, built, monkeypatch):
    """The whole GPU path. TensorRT-RTX really builds the engines; only running them is emulated."""
    pytest.importorskip("onnxruntime")
    trt, real_build = pytest.importorskip("tensorrt_rtx"), tensorrt.build

    def build(graph, profile, gpu):
        built.append((real_build(graph, profile, gpu), graph, profile))
        return built[-1][0]

    def deserialize(engine):
        return next((emulation.Engine(driver, *origin) for made, *origin in built if made == engine), None)

    monkeypatch.setattr(tensorrt, "build", build)
    monkeypatch.setattr(tensorrt, "library", lambda: trt)
    monkeypatch.setattr(trt, "Runtime", lambda logger: SimpleNamespace(deserialize_cuda_engine=deserialize))
    loader.verified_engine.cache_clear()
    return emulated


@pytest.fixture
def real(without_gpu, monkeypatch):
    monkeypatch.setattr(requirements, "first_gap", FIRST_GAP)
    for check in requirements.KERNEL_CHECKS:
        if not (finding := check()).found:
            pytest.skip(f"needs a GPU ({finding})")
    return device.open_gpu(0)


@pytest.fixture(params=["emulated", "real"])
def gpu(request):
    return request.getfixturevalue(request.param)


@pytest.fixture
def model():
    return "fast"


@pytest.fixture(params=["emulated_engines", "real"])
def models(request, model):
    """A shipped model on the GPU and on the CPU. With no TensorRT, PyTorch runs both networks."""
    gpu = request.getfixturevalue(request.param)
    if requirements.first_gap():
        from export.torch_backend import torch_model

        return torch_model(model, gpu), torch_model(model, None)
    return loading.load(Options(model, device="cuda")), loading.load(Options(model, device="cpu"))
