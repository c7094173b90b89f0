"""A training run and its folder: sampled clouds, a checkpoint and the exported model."""

import json
import math
import multiprocessing
import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch

from export import checkpoints, recipes
from export.data import library
from export.networks.base import Network
from export.training.trainer import Trainer
from o3d_denoise.io.atomic import replacing
from o3d_denoise.io.meshes import SUFFIXES as MESH_SUFFIXES
from o3d_denoise.parallel import core_count

LIBRARY_FILES = ("training.npz", "held-out.npz")
HELD_OUT_ONE_IN = 12
FINE_TUNING_RATE = 0.3
DEFAULT_MINUTES = 60


@dataclass
class Run:
    folder: Path
    model: str | None
    changes: Sequence[str]
    meshes: Sequence[Path]
    exclude: Sequence[str]
    generated: int
    minutes: float | None
    pause_after: float | None
    start_from: str | None
    device: str
    crop: int | None
    batch: int | None
    workers: int | None
    compile: bool

    def train(self) -> None:
        if self.start_from and (self.model or self.changes):
            raise ValueError("--from fixes the network, so it goes with neither --model nor --set")
        if self.crop is not None and not 64 <= self.crop <= library.FEWEST_POINTS // 2:
            raise ValueError(f"--crop must be from 64 to {library.FEWEST_POINTS // 2}, got {self.crop}")
        if (
            min(
                self.minutes or 1,
                self.pause_after or 1,
                self.batch or 1,
                self.workers or 1,
                self.generated + 1,
            )
            <= 0
        ):
            raise ValueError("minutes and counts must be positive")
        gpu = torch.cuda.is_available()
        device = torch.device(("cuda" if gpu else "cpu") if self.device == "auto" else self.device)
        if device.type == "cuda" and not gpu:
            raise ValueError("--device cuda: PyTorch finds no CUDA device")
        forks = device.type == "cpu" and "fork" in multiprocessing.get_all_start_methods()
        workers = (self.workers or core_count()) if forks else 1
        if forks:
            torch.set_num_threads(1)
        torch.set_flush_denormal(True)
        is_resumed = all((self.folder / name).exists() for name in LIBRARY_FILES)
        meshes = find_meshes(self.meshes, self.exclude) if self.meshes or not is_resumed else []
        record, checkpoint = self._record(meshes, is_resumed), self.folder / "checkpoint.pt"
        network = checkpoints.network_from(checkpoint) if checkpoint.exists() else _first_network(record)
        self.folder.mkdir(parents=True, exist_ok=True)
        with replacing(self.folder / "run.json") as stream:
            stream.write(json.dumps(record, indent=1).encode())
        recipe = recipes.RECIPES[network.kind]
        crop, batch = (
            self.crop or recipe.crop,
            self.batch or (4 if device.type == "cpu" else recipe.gpu_batch),
        )
        training, held_out = (recipe.source(clouds, crop, device) for clouds in self._libraries(meshes))
        trainer = Trainer(
            recipe.objective(network.to(device), device, self.compile), training, batch, checkpoint
        )
        rate = FINE_TUNING_RATE if record["from"] else 1
        trainer.train(held_out, 60 * record["minutes"], 60 * (self.pause_after or math.inf), rate, workers)
        from export import onnx_model

        onnx_model.export(network.cpu(), self.folder / "model.onnx")
        print(f"Wrote {self.folder / 'model.onnx'}")

    def _record(self, meshes: Sequence[Path], is_resumed: bool) -> dict[str, Any]:
        """The run's budget and first model, which a resume need not repeat."""
        file = self.folder / "run.json"
        names = sorted(mesh.name for mesh in meshes)
        asked = {"meshes": names, "from": self.start_from, "model": self.model, "set": list(self.changes)}
        record: dict[str, Any] = {**asked, "minutes": DEFAULT_MINUTES}
        if is_resumed and file.exists():
            record = json.loads(file.read_bytes())
            for key, value in asked.items():
                if value and value != record[key]:
                    other = "on other meshes" if key == "meshes" else f"with another --{key}"
                    raise ValueError(f"{self.folder}: holds a run {other}; give this one a new folder")
        return record | {"minutes": self.minutes or record["minutes"]}

    def _libraries(self, meshes: Sequence[Path]) -> list[library.Library]:
        files = [self.folder / name for name in LIBRARY_FILES]
        if not all(file.exists() for file in files):
            training, held_out = split(meshes)
            print(f"Training on {len(training)} meshes. Held out: {', '.join(p.stem for p in held_out)}")
            parts = [(training, self.generated), (held_out, 0 if held_out else 2)]
            for seed, (file, (paths, generated)) in enumerate(zip(files, parts, strict=True)):
                with replacing(file) as stream:
                    np.savez(stream, **library.build(paths, generated, seed))  # type: ignore[arg-type]
        return [dict(np.load(file)) for file in files]


def _first_network(record: dict[str, Any]) -> Network:
    torch.manual_seed(0)
    if record["from"]:
        from export import onnx_model

        return onnx_model.network_from(record["from"])
    return recipes.fresh(record["model"] or "fast", record["set"])


def find_meshes(places: Sequence[Path], exclude: Sequence[str]) -> list[Path]:
    if not places:
        raise ValueError("a new run needs at least one mesh, or a folder of meshes")
    found = []
    for place in places:
        files = sorted(place.rglob("*")) if place.is_dir() else [place]
        meshes = [file for file in files if file.suffix.lower() in MESH_SUFFIXES and file.is_file()]
        if not meshes:
            raise ValueError(f"{place}: no {', '.join(MESH_SUFFIXES)} mesh there")
        found += [mesh for mesh in meshes if mesh.stem not in exclude]
    return list(dict.fromkeys(found))


def split(meshes: Sequence[Path]) -> tuple[list[Path], list[Path]]:
    """Training and held-out meshes, chosen by name so that the choice survives a move."""
    shuffled = sorted(meshes, key=lambda mesh: zlib.crc32(mesh.name.encode()))
    count = len(shuffled) // HELD_OUT_ONE_IN
    return shuffled[count:], shuffled[:count]
