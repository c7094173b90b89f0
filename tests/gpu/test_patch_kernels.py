"""The patch kernels against their CPU twins."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from shapes import lidar_frame, noisy, sphere

from o3d_denoise.ops.cpu import CpuOps
from o3d_denoise.ops.cuda import CudaOps

BALL = noisy(sphere(5000), 0.01)
CLOUDS = {
    "ball": BALL + 4e6,
    "lidar": lidar_frame(),
    "small": BALL[:300],
    "islands": np.r_[BALL[:200], BALL[:30] + 90, BALL[:2000] - 50, [[1e9, 0, 0]]],
}


def covered(ops, points, scale):
    """One pass, with a stand-in for the network that tells the patches apart."""
    with ops.job(64 << 20):
        points = ops.upload(points)
        table, distances = ops.nearest(points, 16)
        cover = ops.uncovered(points, ops.local_unit(table, distances), ops.strays(table, distances))
        before, seeds = ops.count_waiting(cover), ops.farthest(cover, 7)
        patches = ops.cut_patches(cover, seeds, 0.15, scale)
        inputs = ops.download(patches.points)
        ops.stitch(cover, patches, ops.upload(inputs * np.float32(0.6)))
        return before, ops.count_waiting(cover), ops.download(seeds), inputs, ops.download(cover.after)


@pytest.mark.parametrize("scale", [0.0, 2.0])
@pytest.mark.parametrize("name", CLOUDS)
def test_seeds_patches_and_stitching_match(gpu, name, scale):
    points = CpuOps().distinct(CLOUDS[name])[0]
    found, expected = covered(CudaOps(gpu), points, scale), covered(CpuOps(), points, scale)
    assert found[:2] == expected[:2]
    assert_array_equal(found[2], expected[2])
    assert_allclose(np.sort(found[3], 1), np.sort(expected[3], 1), rtol=1e-4, atol=1e-6)
    assert_allclose(found[4] - points, expected[4] - points, rtol=1e-3, atol=1e-6)
    assert (found[4] != points).any()
