"""One run of a task over many files: read, group, deal, work, write."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from o3d_denoise import __version__
from o3d_denoise.io import files
from o3d_denoise.progress import Advance, progress_bar
from o3d_denoise.survey import runners
from o3d_denoise.survey.runners import Order
from o3d_denoise.survey.sources import Source, grouped
from o3d_denoise.survey.task import Task
from o3d_denoise.survey.units import Units
from o3d_denoise.survey.workspace import Workspace


@dataclass
class Written:
    source: Path
    targets: list[Path]
    points: int
    found: dict[str, Any]  # noise, typical_move, spacing and removed; or the sun
    left_out: dict[Path, list[str]]  # what each target has no place for


@dataclass
class Report:
    written: list[Written] = field(default_factory=list)
    skipped: list[Path] = field(default_factory=list)  # done by an earlier run that was stopped
    failed: dict[Path, Exception] = field(default_factory=dict)


@dataclass
class Job:
    task: Task
    pairs: dict[Path, list[Path]]
    output: Path
    memory: int
    scheduler: Any = None
    on_written: Callable[[Written], object] = lambda written: None
    look_at: Callable[[Units], object] | None = None  # is shown the largest group, with its results

    def run(self) -> Report:
        self._report, is_finished = Report(), False
        self._task = task = self.task.prepared(self.memory, self.scheduler is not None)
        settings = __version__, replace(task, options=replace(task.options, progress=None)), task.digest
        self._workspace = Workspace(
            self.output, [t for targets in self.pairs.values() for t in targets], settings
        )
        try:
            with progress_bar(task.label, task.options.progress) as advance:
                groups = self._groups()
                self._largest = max(groups, key=_size, default=None)
                orders = self._orders(groups, advance)
                outcomes = (
                    runners.run_here(task, orders, advance)
                    if self.scheduler is None
                    else runners.run_on_cluster(task, orders, advance, self.scheduler)
                )
                for order, outcome in outcomes:
                    order.units.store(order.number, outcome)
                    if not order.units.waiting:
                        self._write(order.units)
            is_finished = not self._report.failed
        finally:
            self._workspace.close(is_finished)
        return self._report

    def _groups(self) -> list[list[Source]]:
        sources, room = [], self._task.capacity
        for source in (Source(*pair) for pair in self.pairs.items()):
            if self._workspace.is_done(source):
                self._report.skipped.append(source.path)
                if source.path.samefile(source.targets[0]):  # it holds the result now, and must not lend it
                    continue
            try:
                scan = files.open_scan(source.path)
                with files.naming(source.path):
                    names = self._task.columns(scan, source.path, source.targets)
                source.survey(scan, names, room if len(self.pairs) == 1 else 0)
                self._task.check(source)
                sources.append(source)
            except (ValueError, OSError) as error:
                self._report.failed[source.path] = error
        self._done = set(self._report.skipped)
        return [group for group in grouped(sources) if any(source.path not in self._done for source in group)]

    def _orders(self, groups: list[list[Source]], advance: Advance) -> Iterator[Order]:
        """A group is dealt only when its turn comes, so the disk holds few at a time."""
        total = sum(map(_size, groups))
        for group in groups:
            units = Units(group, self._task, self._workspace)
            waiting = units.waiting
            advance((units.total - sum(units.sizes[unit] for unit in waiting)) / total)
            if not waiting:
                self._write(units)
            shared = self._task.shared(units) if waiting else None
            yield from (Order(units, unit, shared, units.sizes[unit] / total) for unit in waiting)

    def _write(self, units: Units) -> None:
        for source in (source for source in units.group if source.path not in self._done):
            try:
                changes, found = self._task.changes(source, units)
                left_out = {
                    t: files.write(t, source.scan(), source.path, c)
                    for t, c in zip(source.targets, changes, strict=True)
                }
                if len(self.pairs) > 1:
                    self._workspace.note_done(source)
            except (ValueError, OSError) as error:
                self._report.failed[source.path] = error
                continue
            self._report.written.append(Written(source.path, source.targets, source.count, found, left_out))
            self.on_written(self._report.written[-1])
        if self.look_at and units.group is self._largest:
            self.look_at(units)
        if not any(source.path in self._report.failed for source in units.group):
            units.remove()


def _size(group: list[Source]) -> int:
    return sum(source.count for source in group)
