"""PLD's kernels against their CPU twin, and the networks that decompose on the GPU path."""

import numpy as np
import pytest
import yard
from numpy.testing import assert_allclose

from o3d_denoise import decompose
from o3d_denoise.gpu import requirements
from o3d_denoise.intrinsic.colour import to_linear
from o3d_denoise.intrinsic.pld import pld
from o3d_denoise.ops.cpu import CpuOps
from o3d_denoise.ops.cuda import CudaOps


def test_pld_matches(gpu):
    points, colours = np.hsplit(yard.cloud(), 2)
    assert_allclose(*(pld(ops, points, to_linear(colours)) for ops in (CudaOps(gpu), CpuOps())), atol=1e-3)


@pytest.mark.parametrize("setup", ["emulated_engines", "real"])
@pytest.mark.parametrize(
    ("model", "precision"), [("daylight", "float32"), ("daylight", "float16"), ("ipcd", "float32")]
)
def test_the_gpu_agrees_with_the_cpu(request, setup, model, precision):
    request.getfixturevalue(setup)
    if gap := requirements.first_gap():
        pytest.skip(str(gap))
    rows = yard.cloud(count=6000)
    found, expected = (
        decompose(rows, model=model, device=d, precision=precision, sun=yard.SUN) for d in ("cuda", "cpu")
    )
    assert yard.psnr(found.albedo, expected.albedo) > 45
