"""o3d-denoise register SOURCE TARGET [--output OUT]"""

import json
from argparse import Namespace
from importlib.util import find_spec

import numpy as np

from o3d_denoise import register
from o3d_denoise.cli import say_left_out
from o3d_denoise.cli.painting import Painting
from o3d_denoise.intrinsic.site import spacing_of
from o3d_denoise.io import files
from o3d_denoise.io.scan import NORMAL, POSITION


def run(arguments: Namespace) -> None:
    if not find_spec("open3d"):
        raise ValueError("register needs Open3D; run `pip install open3d`")
    if arguments.output:
        files.check_writable(arguments.output, [arguments.source, arguments.target], arguments.overwrite)
    init = None
    if arguments.init:
        with files.naming(arguments.init):
            init = np.loadtxt(arguments.init.read_text("utf-8-sig").replace(",", " ").splitlines())
            if init.shape != (4, 4):
                raise ValueError("expected four rows of four numbers")
    source, target = Painting(arguments.source), Painting(arguments.target)
    result = register(source.parts(arguments), target.parts(arguments), init)
    matrix, points = np.asarray(result.transformation), source.file.points
    if arguments.output:
        is_finite = np.asarray(np.isfinite(points).all(1))
        moved = np.where(
            is_finite[:, None],
            np.nan_to_num(points, posinf=0, neginf=0) @ matrix[:3, :3].T + matrix[:3, 3],
            points,
        )
        new = dict(zip(POSITION, moved.T, strict=True))
        if (normals := source.file.normals) is not None:
            new |= dict(zip(NORMAL, matrix[:3, :3] @ normals.T, strict=True))
        resolution = spacing_of(np.unique(points[is_finite], axis=0)) / 25
        say_left_out(arguments.output, source.file.write(arguments.output, new, resolution))
    if arguments.json:
        print(
            json.dumps(
                {
                    "transformation": matrix.tolist(),
                    "fitness": result.fitness,
                    "inlier_rmse": result.inlier_rmse,
                }
            )
        )
    else:
        print(*(" ".join(map(repr, row)) for row in matrix.tolist()), sep="\n")
        print(f"# fitness {result.fitness:.3f}, inlier RMSE {result.inlier_rmse:.3g}")
