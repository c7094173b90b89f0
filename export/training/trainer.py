"""The training loop: a time budget, checkpoints, and on a CPU one process for each core."""

import multiprocessing
import os
import signal
import time
from pathlib import Path
from typing import Any

import torch

from export import checkpoints
from export.training.objective import Objective, Source
from export.training.optimiser import Optimiser

WARM_UP_STEPS = 100
REPORT_SECONDS = 240
VALIDATION_CROPS = {"even": 160, "dense": 48, "other": 24}


class Trainer:
    """Workers add gradients to one optimiser without waiting for each other.

    It steps once it holds as many as there are workers, so no gradient is much over a step old.
    """

    def __init__(self, objective: Objective[Any], crops: Source, batch: int, checkpoint: Path) -> None:
        self.objective, self.crops, self.batch, self.checkpoint = objective, crops, batch, checkpoint
        self.weights = list(objective.network.parameters())
        self.optimiser = Optimiser(objective.network, objective.phases == 1)
        self.seconds, self.crops_seen = 0.0, torch.zeros((), dtype=torch.int64)
        self._lock = multiprocessing.Lock()
        if checkpoint.exists():
            saved = checkpoints.read(checkpoint)
            self.seconds = saved["seconds"]
            for name, tensor in self._state().items():
                tensor.copy_(saved["state"][name])

    def train(self, held_out: Source, budget: float, pause: float, rate: float, workers: int) -> None:
        """Until `budget` seconds are spent in all, or `pause` seconds now, or an interrupt comes."""
        torch.manual_seed(0)
        self._validation = {
            kind: [
                held_out.of_kind(kind, self.batch)
                for _ in range(-(-VALIDATION_CROPS.get(kind, VALIDATION_CROPS["other"]) // self.batch))
            ]
            for kind in held_out.kinds
        }
        self._budget, self._rate, self._workers = budget, rate, workers
        self._find_gradients()  # compiles once, before the clock starts and the workers fork
        self._start = time.time() - self.seconds
        self._end = torch.tensor(min(budget, self.seconds + pause))
        if workers > 1:
            for tensor in (*self._state().values(), self._end):
                tensor.share_memory_()
        stops = (signal.SIGINT, signal.SIGTERM)
        handlers = [signal.signal(stop, lambda *_: self._end.zero_()) for stop in stops]
        helpers = [
            multiprocessing.get_context("fork").Process(target=self._work, args=(i, os.getpid()), daemon=True)
            for i in range(1, workers)
        ]
        try:
            for helper in helpers:
                helper.start()
            self._work(0, os.getppid())
            for helper in helpers:
                helper.join()
        finally:
            for stop, handler in zip(stops, handlers, strict=True):
                signal.signal(stop, handler)
        self._save_and_report()

    def _work(self, worker: int, parent: int) -> None:
        torch.manual_seed(1 + 1000 * int(self.crops_seen) + worker)
        reported = self.seconds
        while self.seconds < self._end and (worker == 0 or os.getppid() == parent):
            self._find_gradients()
            self.seconds = time.time() - self._start
            with self._lock:
                self._contribute()
            if worker == 0 and self.seconds > reported + REPORT_SECONDS:
                self._save_and_report()
                reported = self.seconds

    def _find_gradients(self) -> None:
        self._fetch(self.optimiser.weights)
        self.objective.progress = self.seconds / self._budget
        loss = self.objective.loss(self.crops.mixed(self.batch))[0]
        parts = torch.autograd.grad(loss, self.weights, materialize_grads=True)
        gradient = torch.cat([part.flatten() for part in parts]).nan_to_num(0, 0, 0)
        self._gradient = gradient / gradient.norm().clamp(min=1)

    def _contribute(self) -> None:
        self.optimiser.gradients += self._gradient
        if self.crops_seen.add_(self.batch) // self.batch % self._workers == 0:
            warm_up = (int(self.optimiser.steps) + 1) / WARM_UP_STEPS
            decay = 1.1 * (1 - min(self.seconds / self._budget, 0.9999) * self.objective.phases % 1) + 0.003
            self.optimiser.step(self._rate * min(warm_up, decay, 1))

    def _fetch(self, source: torch.Tensor) -> None:
        with self._lock, torch.no_grad():
            torch._foreach_copy_(self.weights, list(self.optimiser.named(source).values()))

    def _state(self) -> dict[str, torch.Tensor]:
        return {**self.optimiser.state(), "crops_seen": self.crops_seen}

    def _save_and_report(self) -> None:
        self._fetch(self.optimiser.averages)
        with self._lock:
            checkpoints.write(self.checkpoint, self.objective.network, self.seconds, self._state())
        self.objective.progress = 1
        scores = [
            f"{kind} {sum(float(self.objective.loss(crops)[1]) for crops in batches) / len(batches):.3f}"
            for kind, batches in self._validation.items()
        ]
        done = f"{self.seconds / 60:.1f} min, {int(self.crops_seen):,} crops"
        print(f"{done}; held out: {', '.join(scores)}", flush=True)
