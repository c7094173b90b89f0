"""The time to denoise, as a ratio to Open3D's MLS in the same run. Keep the machine otherwise idle."""

import json
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np

import o3d_denoise
from benchmarks.common import load, machine, parser, print_table, python, tensor_cloud
from o3d_denoise.arrays import Floats
from o3d_denoise.timing import seconds

_IN_A_NEW_PROCESS = """
import sys, numpy, o3d_denoise, o3d_denoise.timing
points = numpy.load(sys.argv[1])
print([o3d_denoise.timing.seconds(lambda: o3d_denoise.denoise(points, model=sys.argv[2]), n) for n in (1, 3)])
"""


def rows(camel: Floats, folder: Path, model: str) -> Iterator[list[str]]:
    cloud = tensor_cloud(camel)
    calls = (
        partial(cloud.smooth_mls, radius=0.06, max_nn=120),
        partial(o3d_denoise.denoise, cloud, model=model),
    )
    # In turn, so that a machine whose speed drifts treats both alike.
    mls, ours = np.median([[seconds(call, 3) for call in calls] for _ in range(5)], axis=0)
    np.save(folder / "points.npy", camel)
    fresh = [json.loads(python("-c", _IN_A_NEW_PROCESS, folder / "points.npy", model)) for _ in range(5)]
    first, later = np.median(fresh, axis=0)
    yield ["`smooth_mls(radius=0.06, max_nn=120)`", f"{mls:.2f}", ""]
    yield ["`denoise`", f"{ours:.2f}", f"{ours / mls:.2f} of MLS"]
    yield ["First call in a new process", f"{first:.2f}", f"{first / later:.2f} of later ones"]
    yield ["`import o3d_denoise`", f"{seconds(lambda: python('-c', 'import o3d_denoise')):.2f}", ""]
    yield ["`o3d-denoise --help`", f"{seconds(lambda: python('-m', 'o3d_denoise', '--help')):.2f}", ""]


if __name__ == "__main__":
    options = parser(__doc__, punet="the folder that holds PUNet/ and examples/").parse_args()
    camel = load(options.punet / "examples" / "PUNet_50000_poisson_0.02", "camel")
    print(machine())
    with tempfile.TemporaryDirectory() as scratch:
        print_table(["`camel`, 50K points", "Seconds", "Ratio"], rows(camel, Path(scratch), options.model))
