"""The operators of `patches`, as kernels."""

from o3d_denoise.denoising.plan import PATCH_POINTS
from o3d_denoise.gpu.memory import DeviceArray
from o3d_denoise.ops.cuda_base import CudaBase
from o3d_denoise.ops.patches import Cover, Patches


class CudaPatchOps(CudaBase):
    def uncovered(self, points: DeviceArray, unit: DeviceArray, strays: DeviceArray) -> Cover:
        after = self._arena.empty(points.shape, "f8")
        claims = self._filled("uncover", len(points), unit.shape, "u8", points, strays, after)
        return Cover(points, unit, after, claims)

    def count_waiting(self, cover: Cover) -> int:
        with self.scratch():
            total = self.zeros((1,), "u8")
            self._launch("count_waiting", len(cover.claims), cover.claims, total)
            return int(self.download(total)[0])

    def farthest(self, cover: Cover, count: int) -> DeviceArray:
        """One launch for each seed, and the host waits for none of them."""
        seeds, size = self._arena.empty((count,), "i4"), len(cover.points)
        with self.scratch():
            scores, best = self._arena.empty((size,), "f4"), self.zeros((count,), "u8")
            cloud = cover.points, cover.unit, cover.claims, *self._frame_of(cover.points)
            for step in range(count):
                self._launch("find_farthest", size, *cloud, step, scores, best)
            self._launch("name_seeds", count, best, seeds)
        return seeds

    def cut_patches(self, cover: Cover, seeds: DeviceArray, reach: float, scale: float) -> Patches:
        shape, empty = (len(seeds), PATCH_POINTS), self._arena.empty
        patches = Patches(
            empty((*shape, 3), "f4"), empty(shape, "i4"), empty(shape, "u8"), empty(shape[:1], "f8")
        )
        with self.scratch():
            distances, tree = empty(shape, "f4"), self._tree(cover.points)
            unzoom = 1 / self._frame_of(cover.points)[3]
            found = patches.members, distances
            self._launch("find_members", len(seeds), seeds, len(cover.points), *tree, unzoom, *found)
            cloud = cover.points, cover.unit, cover.claims
            made = patches.points, patches.claims, patches.scales
            self._launch(
                "fill_patches", shape[0] * shape[1], seeds, *found, float(reach), scale, *cloud, *made
            )
        return patches

    def stitch(self, cover: Cover, patches: Patches, results: DeviceArray) -> None:
        made = patches.points, patches.members, patches.claims, patches.scales, results
        cloud = cover.points, cover.unit, cover.claims, cover.after
        self._launch("stitch", len(results) * PATCH_POINTS, *made, *cloud)
