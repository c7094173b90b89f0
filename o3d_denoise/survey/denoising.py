"""`denoise` as a task on files, with stray points and points that are held still."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, fields, replace
from pathlib import Path
from typing import Any

import numpy as np

from o3d_denoise.arrays import Array, Floats, Mask
from o3d_denoise.denoising import loading
from o3d_denoise.denoising.pipeline import Summary, denoise_arrays
from o3d_denoise.io import files, scan
from o3d_denoise.io.scan import CLASS, NORMAL, POSITION, Change, Columns, Scan, stacked
from o3d_denoise.progress import Advance
from o3d_denoise.strays import scores_of
from o3d_denoise.survey.sources import Source, points_of, usable
from o3d_denoise.survey.task import RECORD, Outcome, Task, Types, fill, new_records, results_for
from o3d_denoise.survey.units import Units

DISPLACEMENT, STRAY_SCORE = "displacement", "stray_score"


@dataclass
class Denoising(Task):
    label, family, halo, axes, bytes_a_point = "Denoising", loading.DENOISERS, 44, np.eye(3), 2100

    hold_classes: tuple[int, ...] = ()
    stray_threshold: float | None = None  # remove the points that score above it
    stray_score: bool = False
    displacement: bool = False

    def columns(self, scan: Scan, source: Path, targets: Sequence[Path]) -> list[str]:
        if self.hold_classes and CLASS not in scan.names:
            raise ValueError("has no classification, so no classes can be held still")
        if self.stray_threshold and scan.why_no_drops and files.is_rewritten(source, targets[0], True):
            raise ValueError(f"strays cannot be removed, because {scan.why_no_drops}")
        return [*POSITION, *NORMAL * (set(NORMAL) <= set(scan.names)), *[CLASS] * bool(self.hold_classes)]

    def record_types(self, group: Sequence[Source]) -> Types:
        return self._types(self.options.return_normals or any("nx" in source.names for source in group))

    def records(self, source: Source, first: int, block: Columns, kind: np.dtype[Any]) -> Array:
        takes_part = usable(block) & ~np.isin(block.get(CLASS, -1), self.hold_classes)
        records = new_records(first, takes_part, points_of(block), kind)
        if "nx" in block:
            records["normal"] = stacked(block, NORMAL, np.float32)[takes_part]
        return records

    def shared(self, units: Units) -> Floats | None:
        """The middle of the whole group, which new normals face away from."""
        footprints = [source.footprint for source in units.group if source.footprint is not None]
        return np.mean(footprints, axis=(0, 1)) if len(units.sizes) > 1 else None

    def run(self, model: Any, records: Array, shared: Floats | None, advance: Advance) -> Outcome:
        before = np.ascontiguousarray(records["point"])
        normals = records["normal"] if "normal" in (records.dtype.names or ()) else None
        if normals is not None and shared is not None:
            outward = (before - shared) / np.linalg.norm(before - shared, axis=1, keepdims=True).clip(1e-300)
            normals = np.where(normals.any(1, keepdims=True), normals, outward)
        scores = scores_of(before) if self.stray_threshold or self.stray_score else None
        is_stray = (
            scores[:, None] > self.stray_threshold
            if scores is not None and self.stray_threshold
            else np.zeros((1, 1), bool)
        )
        after, normals, summary = denoise_arrays(
            model, np.where(is_stray, np.nan, before), normals, replace(self.options, progress=advance)
        )
        after = np.where(is_stray, before, after)
        results = results_for(
            records, {"point": after, "normal": normals, "score": scores}, self._types(normals is not None)[1]
        )
        return results, asdict(summary) | {"longest": float(abs(after - before).max(initial=0))}

    def changes(self, source: Source, units: Units) -> tuple[list[Change], dict[str, Any]]:
        found = [summary for summary in units.summaries_of(source) if summary["spacing"]]
        summary = Summary(*(float(np.median([s[f.name] for s in found] or [0])) for f in fields(Summary)))
        with_normals = self.options.return_normals or "nx" in source.names
        names = (
            *POSITION,
            *NORMAL * with_normals,
            *[DISPLACEMENT] * self.displacement,
            *[STRAY_SCORE] * self.stray_score,
        )

        def scores(rows: slice) -> Floats:
            return fill(
                np.zeros(rows.stop - rows.start, np.float32), "score", units, source.first + rows.start
            )

        def apply(rows: slice, old: Columns) -> tuple[Columns, Mask | None]:
            start, before = source.first + rows.start, points_of(old)
            after = fill(before.copy(), "point", units, start)
            new = dict(zip(POSITION, after.T, strict=True))
            if with_normals:
                normals = stacked(old, NORMAL) if "nx" in source.names else np.zeros_like(after)
                new |= dict(
                    zip(
                        NORMAL,
                        (normals if self.options.is_idle else fill(normals, "normal", units, start)).T,
                        strict=True,
                    )
                )
            if self.displacement:
                new[DISPLACEMENT] = np.nan_to_num(np.linalg.norm(after - before, axis=1)).astype(np.float32)
            if self.stray_score:
                new[STRAY_SCORE] = scores(rows)
            return new, scores(rows) <= self.stray_threshold if self.stray_threshold else None

        blocks = (
            slice(start, min(start + scan.BLOCK_ROWS, source.count))
            for start in range(0, source.count, scan.BLOCK_ROWS)
        )
        dropped = (
            sum(int((scores(rows) > self.stray_threshold).sum()) for rows in blocks)
            if self.stray_threshold
            else 0
        )
        longest = max((s["longest"] for s in found), default=0)
        bounds = None if source.bounds is None else source.bounds + np.array([[-longest], [longest]])
        return [Change(names, apply, summary.resolution, bounds, dropped)], asdict(summary) | {
            "removed": dropped
        }

    def _types(self, with_normals: bool) -> Types:
        normal, score = (
            [("normal", "f4", 3)] * with_normals,
            [("score", "f4")] * bool(self.stray_threshold or self.stray_score),
        )
        return np.dtype([*RECORD, *normal]), np.dtype([("row", "i8"), ("point", "f8", 3), *normal, *score])
