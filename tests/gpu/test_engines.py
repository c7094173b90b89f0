"""Building, storing, checking and refusing engines, and the commands around them."""

import json
import runpy
from pathlib import Path

import emulation
import numpy as np
import pytest
from shapes import cube, noisy, sphere

from o3d_denoise import Denoiser, denoise, models
from o3d_denoise.backends import tensorrt
from o3d_denoise.gpu import requirements
from o3d_denoise.metrics import chamfer
from o3d_denoise.models import loader

pytest.importorskip("tensorrt_rtx")
pytest.importorskip("onnxruntime")

ROOT = Path(__file__).parents[2]
SHIPPED = [path.stem for path in Path(models.__file__).parent.glob("*.onnx")]


@pytest.mark.parametrize(("precision", "profile"), [("float32", "workstation"), ("float16", "jetson-small")])
@pytest.mark.parametrize("model", SHIPPED)
def test_every_shipped_model_builds(cli, tmp_path, model, precision, profile):
    profile = ROOT / "engines" / "profiles" / f"{profile}.json"
    options = ["--model", model, "--precision", precision, "--profile", profile, "--output", tmp_path]
    status, out, _ = cli("engine", "build", *options)
    engine = Path(out.strip())
    assert status == 0
    assert engine.stat().st_size > 100_000
    described = cli("engine", "inspect", tmp_path)[1]
    for words in ("intact", f"{model} in {precision}", f"rows {json.loads(profile.read_text())['rows']:,}"):
        assert words in described
    engine.write_bytes(engine.read_bytes()[:-9])
    assert "damaged" in cli("engine", "inspect", engine)[1]


def test_float16_costs_under_one_percent_of_chamfer_distance(emulated_engines):
    for clean in (sphere(4000), cube(26)):
        full, half = (denoise(noisy(clean, 0.02), device="cuda", precision=p) for p in ("float32", "float16"))
        assert not np.array_equal(full, half)
        assert chamfer(half, clean) < 1.01 * chamfer(full, clean)


def test_an_engine_is_reused_until_it_is_damaged_or_stale(
    emulated_engines, built, cli, tmp_path, monkeypatch
):
    def builds():
        before = len(built)
        loader.verified_engine.cache_clear()
        Denoiser(device="cuda", engines=tmp_path)
        return len(built) - before

    (tmp_path / "small.json").write_text('{"rows": 1000}')
    engine = Path(
        cli("engine", "build", "--output", tmp_path, "--profile", tmp_path / "small.json")[1].strip()
    )
    assert builds() == 0
    engine.write_bytes(b"x" + engine.read_bytes()[1:])
    assert (builds(), builds()) == (1, 0)
    monkeypatch.setattr(tensorrt, "version", lambda: "a newer one")
    assert builds() == 1
    assert built[-1][2].rows == 1000
    built.clear()  # intact, but it no longer loads
    assert builds() == 1
    engine.with_suffix(".json").write_text("[")
    assert builds() == 1


def test_an_engine_that_disagrees_is_refused(emulated_engines, monkeypatch, ball):
    monkeypatch.setattr(emulation.Engine, "execute_async_v3", lambda *_: True)
    with pytest.raises(RuntimeError, match="refused: it differs from ONNX Runtime"):
        denoise(ball, device="cuda")
    with pytest.warns(UserWarning, match="using the CPU"):
        assert np.array_equal(denoise(ball), denoise(ball, device="cpu"))


def test_bench_and_doctor_report_a_working_gpu(emulated_engines, cli):
    status, out, _ = cli("engine", "bench", "--points", 500)
    assert status == 0
    assert "500 points: GPU" in out
    assert "'auto' takes cuda:0" in cli("doctor")[1]


def test_doctor_says_why_the_cpu_is_taken(cli, monkeypatch):
    monkeypatch.setattr(
        requirements, "CHECKS", [lambda: requirements.check_module("X", "absent_x", "pip install x")]
    )
    status, out, _ = cli("doctor")
    assert status == 0
    for words in (
        "ok       ONNX Runtime",
        "X: absent_x is not installed",
        "pip install x",
        "takes the CPU, because of PyCUDA",
    ):
        assert words in out


def test_cuda_with_no_gpu_is_one_line_and_writes_nothing(cli, tmp_path):
    np.savetxt(tmp_path / "in.xyz", sphere(100))
    status, out, err = cli("denoise", tmp_path / "in.xyz", tmp_path / "out.xyz", "--device", "cuda")
    assert (status, out) == (1, "")
    assert err == "o3d-denoise: cannot use device 'cuda': PyCUDA: absent; run `o3d-denoise doctor`\n"
    assert [path.name for path in tmp_path.iterdir()] == ["in.xyz"]


@pytest.mark.parametrize("content", ["{", '{"rows": 0}', '{"colour": 1}', "[]"])
def test_a_bad_profile_is_refused_by_name(cli, tmp_path, content):
    (tmp_path / "bad.json").write_text(content)
    status, _, err = cli("engine", "build", "--profile", tmp_path / "bad.json", "--output", tmp_path / "out")
    assert status == 1
    assert "bad.json: is not a profile" in err
    assert not (tmp_path / "out").exists()


def test_the_depth_example_cleans_its_frames(emulated_engines):
    example = runpy.run_path(ROOT / "examples" / "depth_frames.py")
    errors = list(example["clean_stream"](frames=2, width=96, height=72))
    assert len(errors) == 2
    assert all(after < 0.5 * before for before, after, _ in errors)
