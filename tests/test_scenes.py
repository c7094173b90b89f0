"""The scene generator, and the training of the networks that decompose. None of this needs Open3D."""

import json

import numpy as np
import pytest
import torch
import yard
from numpy.testing import assert_allclose, assert_array_equal

from export import onnx_model, recipes
from export.__main__ import main
from export.data import ipcd_views, lit_views
from export.scenes import paper_set, views
from export.scenes.assets import Assets
from export.scenes.scanners import Shot
from export.training import cpu_ops, tensor_ops
from export.training.daylight_objective import DaylightObjective
from export.training.optimiser import Optimiser
from o3d_denoise import decompose
from o3d_denoise.intrinsic import loading
from o3d_denoise.intrinsic.colour import to_linear
from o3d_denoise.intrinsic.model import Light
from o3d_denoise.intrinsic.site import Site
from o3d_denoise.intrinsic.sun import Sun
from o3d_denoise.io import files
from o3d_denoise.placement import Placement

CPU = torch.device("cpu")
DEVICES = [
    "cpu",
    pytest.param("cuda", marks=pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU")),
]
pytest.importorskip("embreex")


@pytest.fixture(scope="module")
def scanned(assets):
    return list(views.views("suburb", Assets(assets, False), np.random.default_rng(0), 64))


def test_test_scenes_share_no_texture_with_training(assets):
    rng = np.random.default_rng(0)
    seen = [
        {Assets(assets, test).texture("concrete", rng).tobytes() for _ in range(60)} for test in (False, True)
    ]
    assert list(map(len, seen)) == [5, 2]
    assert not seen[0] & seen[1]


def test_the_paper_set_has_its_split_and_its_times():
    assert [paper_set.name_of(n) for n in paper_set.TEST_NUMBERS][-2:] == ["city24", "forest28"]
    times = {n: [f"{time:%H:%M}" for time in paper_set.times_of(n)] for n in (4, 16, 28, 30)}
    assert times == {
        4: ["07:30", "11:30", "15:30"],
        16: ["08:30", "13:30", "16:30"],
        28: ["07:50", "12:50", "16:50"],
        30: ["08:10", "13:10", "17:10"],
    }


def test_a_scene_is_written_with_lit_equal_to_albedo_times_shade(assets, tmp_path):
    main(["scenes", str(assets), str(tmp_path), "--points", "20000", "--only", "4", "5"])
    assert sorted(p.name for p in tmp_path.glob("*/*light2")) == ["city04-light2", "city05-light2"]
    folder = tmp_path / "test" / "city04-light1"
    lit, albedo, shade = (
        to_linear(files.read(folder / f"{name}.ply").colours / 255) for name in ("lit", "albedo", "shade")
    )
    assert len(lit) == 20_000
    assert_allclose(lit[shade < 1], (albedo * shade)[shade < 1], atol=0.012)
    assert 0.1 < np.mean(shade[:, 0] < 0.4) < 0.8
    assert 80 < json.loads((folder / "sun.json").read_text())["azimuth"] < 110
    again = paper_set.shoot(paper_set.world_of(assets, 4), 4, 20_000)
    assert_array_equal(again.points.astype("f4"), files.read(folder / "lit.ply").points)


def test_every_scanner_gives_finite_light_with_sun_and_shadow(scanned):
    assert {view.kind for view in scanned} == {"clean", "drone", "lidar", "all round"}
    light = np.concatenate([view.shot.lights[0] for view in scanned])
    assert np.isfinite(light).all()
    assert light.min() >= 0
    assert light[:, 1].max() <= 1.001
    assert min(np.mean(light[:, 0] < 0.05), np.mean(abs(light[:, 0] - 1) < 0.2)) > 0.1


def test_compiled_messages_match_their_twin():
    torch.manual_seed(0)
    own, other, matrix, trust = (
        torch.randn(s, requires_grad=True) for s in ((130, 6), (50, 6), (6, 5), (2, 8, 130))
    )
    edges, table = torch.randn(8, 130, 5), torch.randint(50, (8, 130))
    heard = [ops.messages(own, other, edges, matrix, trust, table) for ops in (cpu_ops, tensor_ops)]
    torch.testing.assert_close(*heard, atol=1e-4, rtol=0)
    gradients = (torch.autograd.grad(h.sin().sum(), (own, other, matrix, trust)) for h in heard)
    torch.testing.assert_close(*gradients, atol=1e-3, rtol=1e-4)


def test_the_runtime_computes_what_training_did(monkeypatch):
    rows = yard.cloud(count=6000)
    colours = to_linear(rows[:, 3:]).astype("f4")
    shot = Shot(rows[:, :3], colours, np.zeros(len(rows), int), [np.ones((len(rows), 8))])
    packed = lit_views.pack(views.View("clean", shot, yard.SUN, None), np.random.default_rng(0))
    monkeypatch.setattr(
        lit_views, "photograph", lambda *_: (torch.tensor(colours), torch.tensor(colours), "sunny")
    )
    monkeypatch.setattr(lit_views, "MISSED_SUN_SHARE", 0)
    lit = lit_views.LitSource({f"clean/0/{k}": v for k, v in packed.items()}, 0, CPU).mixed(2)
    trained = DaylightObjective(onnx_model.network_from("daylight"), CPU).verdicts(lit)[0].detach().numpy()
    light = Light(np.zeros(3), 1, Sun.towards(packed["sun"]))
    served = loading.load(Placement("daylight")).verdicts(
        Site.of(rows[:, :3]), colours, light, lambda _: None
    )
    assert_allclose(np.tile(served[packed["scored"], :3], (2, 1)), trained[:, :3], atol=0.03)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize(
    ("model", "changes"),
    [
        ("daylight", []),
        ("ipcd", []),
        ("ipcd-base", []),
        ("ipcd", ["shared_encoder=false", "sphere_net=false"]),
    ],
)
def test_a_few_steps_lower_the_loss(scanned, device, model, changes):
    torch.manual_seed(1)
    network, device = recipes.fresh(model, changes).to(device), torch.device(device)
    packed = (lit_views if model == "daylight" else ipcd_views).pack(scanned[0], np.random.default_rng(0))
    recipe = recipes.RECIPES[network.kind]
    objective = recipe.objective(network, device, False)
    optimiser, objective.progress = Optimiser(network, objective.phases == 1), 0
    first, losses = optimiser.named(optimiser.weights.clone()), []
    batch = recipe.source({f"clean/0/{name}": values for name, values in packed.items()}, 0, device).mixed(1)
    for _ in range(14):
        losses.append(objective.loss(batch)[0])
        gradients = torch.autograd.grad(losses[-1], list(network.parameters()), materialize_grads=True)
        optimiser.gradients += torch.cat([gradient.flatten() for gradient in gradients])
        optimiser.step(0.5)
        network.load_state_dict(optimiser.named(optimiser.weights))
    assert losses[-1] < 0.97 * losses[0]
    if model == "ipcd-base":  # the shade's network waits for its turn
        assert all(
            torch.equal(w, first[name]) for name, w in network.named_parameters() if "encoders.1" in name
        )


def test_fine_tuning_on_scenes_exports_a_working_model(assets, tmp_path, monkeypatch):
    monkeypatch.setattr("export.training.trainer.VALIDATION_CROPS", {"other": 1})
    monkeypatch.setattr(torch, "set_flush_denormal", lambda _: None)
    monkeypatch.setattr(recipes.RECIPES["daylight"].origin, "largest_side", 64)
    options = [
        "--from",
        "daylight",
        "--generated",
        "1",
        "--pause-after",
        "0.01",
        "--no-compile",
        "--workers",
        "1",
    ]
    main(["train", str(assets), "--run", str(tmp_path), *options])
    rows = yard.cloud(count=6000)
    tuned, shipped = (decompose(rows, model=model).albedo for model in (tmp_path / "model.onnx", "daylight"))
    assert 30 < yard.psnr(tuned, shipped) < 120
    with pytest.raises(SystemExit, match="has no textures"):
        main(["train", str(tmp_path), "--run", str(tmp_path / "other"), "--model", "ipcd"])
