"""The public filters on files."""

import re
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from o3d_denoise.denoising.options import Options
from o3d_denoise.intrinsic.sun import Sun
from o3d_denoise.intrinsic.upright import turn_for
from o3d_denoise.placement import Placement
from o3d_denoise.strays import THRESHOLD, checked_threshold

if TYPE_CHECKING:
    from o3d_denoise.survey.inputs import Place
    from o3d_denoise.survey.job import Report, Written
    from o3d_denoise.survey.task import Task

MEMORY = "2GB"
_PLACEMENT = ("model", "device", "precision", "engines", "progress")


class FilesFailed(ValueError):
    """Raised once all the other files are done."""

    def __init__(self, report: "Report") -> None:
        self.report = report
        self.causes = [
            f"{e.filename}: {e.strerror}" if isinstance(e, OSError) and e.filename else str(e)
            for e in report.failed.values()
        ]
        super().__init__("\n".join(self.causes))


def denoise_files(
    inputs: "Place | Iterable[Place]",
    output: "Place",
    *,
    hold_classes: Iterable[int] = (),
    remove_strays: bool | float = False,
    stray_score: bool = False,
    displacement: bool = False,
    **options: Any,
) -> "Report":
    """Denoises a file, a folder, a pattern or a list of them, however large.

    Args:
        output: A file for one input file, or else a folder.
        hold_classes: LAS classes whose points stay as they are.
        remove_strays: True, or the score above which a point is removed.
        stray_score, displacement: Add a column of that name.
        options: Those of `denoise`, and `format`, `memory`, `scheduler`, `overwrite`, `preview` and `show`.
    """
    from o3d_denoise.survey.denoising import Denoising

    own = _taken(options, (*_PLACEMENT, "strength", "along_normals", "return_normals"))
    threshold = (
        None
        if remove_strays is False
        else checked_threshold(THRESHOLD if remove_strays is True else remove_strays)
    )
    classes = tuple(sorted(map(int, hold_classes)))
    task = Denoising(
        Options(**own),
        hold_classes=classes,
        stray_threshold=threshold,
        stray_score=bool(stray_score),
        displacement=bool(displacement),
    )
    return _run(task, inputs, [output], **options)


def decompose_files(
    inputs: "Place | Iterable[Place]",
    albedo: "Place | None" = None,
    shade: "Place | None" = None,
    *,
    up: Any = "z",
    sun: Sun | tuple[float, float] | None = None,
    **options: Any,
) -> "Report":
    """Writes the albedo, the shade or both of each file. Inputs and options are as for `denoise_files`."""
    from o3d_denoise.survey.decomposing import Decomposing

    outputs = {part: place for part, place in {"albedo": albedo, "shade": shade}.items() if place is not None}
    if not outputs:
        raise ValueError("name an output for the albedo, the shade or both")
    turn_for(up)
    options.setdefault("model", "daylight")
    placement = Placement(**_taken(options, _PLACEMENT))
    task = Decomposing(placement, parts=tuple(outputs), up=up, sun=None if sun is None else Sun.of(sun))
    return _run(task, inputs, list(outputs.values()), **options)


def _run(
    task: "Task",
    inputs: "Place | Iterable[Place]",
    outputs: "list[Place]",
    format: str | None = None,
    memory: str | int = MEMORY,
    scheduler: Any = None,
    overwrite: bool = False,
    preview: "Place | None" = None,
    show: bool = False,
    on_written: "Callable[[Written], object]" = lambda written: None,
) -> "Report":
    from o3d_denoise.survey.inputs import pair_up
    from o3d_denoise.survey.job import Job

    limit, viewer = _bytes_in(memory), None
    if preview or show:
        from o3d_denoise.survey.preview import Viewer

        viewer = Viewer(Path(preview) if preview else None, show)
    pairs = pair_up(inputs, outputs, format, overwrite)
    report = Job(
        task, pairs, Path(outputs[0]), limit, scheduler, on_written, viewer.take if viewer else None
    ).run()
    if viewer and report.written + report.skipped:
        viewer.present()
    if report.failed:
        raise FilesFailed(report)
    return report


def _taken(options: dict[str, Any], names: tuple[str, ...]) -> dict[str, Any]:
    return {name: options.pop(name) for name in names if name in options}


def _bytes_in(size: str | int) -> int:
    found = re.fullmatch(r"(\d{1,15}(?:\.\d+)?) ?(?:([kmgt])(i?))?b?", str(size).strip().lower())
    if not found:
        raise ValueError(f"memory must be a size such as 2GB or 800MB, got {size!r}")
    return int(float(found[1]) * (1024 if found[3] else 1000) ** " kmgt".index(found[2] or " "))
