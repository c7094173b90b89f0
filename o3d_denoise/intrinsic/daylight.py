"""Runs the `daylight` network's rounds over a whole cloud, a slice at a time, on any device."""

from functools import cache, partial

import numpy as np

from o3d_denoise.arrays import Array, Floats, Indices, Resident
from o3d_denoise.intrinsic.colour import BLACK
from o3d_denoise.intrinsic.model import Decomposer, Estimate, Light
from o3d_denoise.intrinsic.plan import FACTS, ROUND_INPUTS, ROUND_OUTPUTS, DaylightPlan
from o3d_denoise.intrinsic.pyramid import Pyramid, colour_facts, sources
from o3d_denoise.intrinsic.site import SLOTS, Site
from o3d_denoise.progress import Advance

DARKEST = -5.0  # log shade
# Below this mean belief in daylight a cloud is left alone, and above that all its shade is taken out.
UNLIT, DAYLIT = 0.3, 0.55


class DaylightModel(Decomposer):
    plan: DaylightPlan

    def estimate(self, site: Site, colours: Floats, light: Light, advance: Advance) -> Estimate:
        """It predicts only the shade, so texture stays as sharp as it was."""
        verdicts = np.nan_to_num(self.verdicts(site, colours, light, advance))
        if light.belief is None:
            light.belief = float(np.mean(0.5 + 0.5 * np.tanh(verdicts[:, 3] / 2)))
        strength = min(max(0, (light.belief - UNLIT) / (DAYLIT - UNLIT)), 1)
        return Estimate(-strength * verdicts[:, :3].clip(DARKEST, 0), None)

    def verdicts(self, site: Site, colours: Floats, light: Light, advance: Advance) -> Floats:
        ops, plan, pyramid = self.ops, self.plan, Pyramid(site, max(self.plan.levels))
        levels = pyramid.levels_of(
            np.hstack([pyramid.geometry(light.sun), *colour_facts(np.log(colours + BLACK))])
        )
        context = np.zeros((1, 3 + plan.state_size), np.float32)
        context[0, :3] = light.sun.direction if light.sun else 0
        table, rows = cache(pyramid.table), [len(levels[level]) for level in plan.levels]
        each = 4 * (FACTS + SLOTS + plan.greeting_size + plan.state_size + 4)
        with ops.job(each * (sum(rows) + 2 * sum(map(len, levels)) + 4 * self.network.rows) + (1 << 20)):
            facts, states = [ops.upload(level) for level in levels], dict[int, Resident]()
            greetings = ops.zeros((rows[0], plan.greeting_size), np.float32)
            for index, (level, source) in enumerate(sources(plan.levels)):
                # Nothing listens to the last round, so only its verdicts are kept.
                sizes = (0, 0, 4) if index == len(rows) - 1 else (plan.state_size, plan.greeting_size, 4)
                new = [ops.zeros((rows[index], size), np.float32) if size else None for size in sizes]
                shared = (
                    ops.upload(np.array([index], np.int32)),
                    ops.upload(context),
                    facts[source],
                    greetings,
                )
                work = partial(
                    self._run, shared, facts[level], states.get(level), ops.upload(table(level, source)), new
                )
                ops.for_chunks(work, rows[index], self.network.rows)
                states[level], greetings, verdicts = new
                if index == plan.context_after:
                    if light.context is None:
                        light.context = np.average(ops.download(states[level]), 0, _counts(pyramid, level))
                    context[0, 3:] = light.context
                advance(rows[index] / sum(rows))
            return ops.download(verdicts)

    def _run(
        self,
        shared: tuple[Resident, ...],
        facts: Resident,
        state: Resident,
        table: Indices,
        new: list[Resident],
        rows: slice,
    ) -> None:
        def part(whole: Resident, size: int) -> Resident:
            return (
                self.ops.zeros((rows.stop - rows.start, size), np.float32) if whole is None else whole[rows]
            )

        sizes = self.plan.state_size, self.plan.greeting_size, 4
        inputs = *shared, facts[rows], part(state, sizes[0]), self.ops.columns(table, rows)
        outputs = map(part, new, sizes)
        self.network.run(
            dict(zip(ROUND_INPUTS, inputs, strict=True)), dict(zip(ROUND_OUTPUTS, outputs, strict=True))
        )


def _counts(pyramid: Pyramid, level: int) -> Array:
    counts: Array = np.ones(len(pyramid.site.points))
    for grid in pyramid.grids[:level]:
        counts = np.bincount(grid.parents, counts)
    return counts
