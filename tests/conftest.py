import os
from pathlib import Path

import numpy as np
import pytest
import trimesh
from PIL import Image
from shapes import noisy, sphere

from o3d_denoise import denoise
from o3d_denoise.cli import main
from o3d_denoise.gpu import requirements


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("O3D_DENOISE_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(autouse=True)
def without_gpu(monkeypatch):
    """Outside tests/gpu, `auto` takes the CPU on every machine."""
    monkeypatch.setattr(
        requirements, "first_gap", lambda: requirements.Finding("PyCUDA", False, "absent", "")
    )


@pytest.fixture(scope="session")
def ball():
    points = noisy(sphere(4000), 0.02)
    points.flags.writeable = False
    return points


@pytest.fixture(scope="session")
def cleaned(ball):
    return denoise(ball, device="cpu")


@pytest.fixture(scope="session")
def scans(data):
    return data / "scans"


@pytest.fixture(scope="session")
def data():
    folder = os.environ.get("O3D_DENOISE_DATA")
    if not folder:
        pytest.skip("needs the public data listed in docs/development.md; set O3D_DENOISE_DATA")
    return Path(folder)


@pytest.fixture
def cli(capsys):
    """Runs the command, and returns its status, output and errors."""

    def run(*arguments):
        status = main(list(map(str, arguments)))
        return status, *capsys.readouterr()

    return run


@pytest.fixture(scope="session")
def assets(tmp_path_factory):
    """Made-up textures and one prop, in the layout that scenes are built from."""
    folder, rng = tmp_path_factory.mktemp("assets"), np.random.default_rng(0)
    (folder / "textures" / "concrete").mkdir(parents=True)
    for number in range(8):
        pixels = rng.uniform(90, 170) + rng.normal(0, 9, (16, 16, 1)) + rng.normal(0, 6, 3)
        Image.fromarray(pixels.astype("u1")).save(folder / "textures" / "concrete" / f"{number}.png")
    (folder / "props").mkdir()
    box = trimesh.creation.box(bounds=[[-1, -2, 0], [1, 2, 2]])
    colours = np.tile(np.uint8([200, 30, 30]), (12, 1))
    np.savez(folder / "props" / "vehicle_box.npz", vertices=box.vertices, faces=box.faces, face_srgb=colours)
    return folder
