"""Published scans go through the command with count, order and attributes intact."""

import laspy
import numpy as np
import pypcd4
import pytest
from numpy.testing import assert_array_equal
from pye57 import libe57
from scipy.spatial import KDTree

from o3d_denoise.io import e57_nodes, e57_station, files

NAMES = """3dmatch_cloud_bin_0.ply 3dmatch_cloud_bin_1.ply autzen_trim.las brighton_beach.laz bunnyData.pts
ign_extra_bytes.laz ign_village_shadows.las lion_takanawa.copc.laz lone-star.copc.laz pcl_milk_kinect.pcd
pcl_room_scan1.pcd pcl_street_mincut.pcd pcl_table_mug_stereo.pcd ruemadame.xyz stanford_bun000.ply
kitti_000000.bin pump.e57"""


def las_contents(path):
    las = laspy.read(path)
    records = [r for r in [*las.vlrs, *(las.evlrs or [])] if r.user_id != "copc"]
    fields = (
        "version",
        "uuid",
        "file_source_id",
        "system_identifier",
        "generating_software",
        "creation_date",
    )
    return (
        [(r.user_id, r.record_id, r.description, r.record_data_bytes()) for r in records],
        [getattr(las.header, name) for name in fields] + [las.header.global_encoding.value],
        [las.points.array[name].tobytes() for name in las.points.array.dtype.names[3:]],
    )


def pcd_contents(path):
    header, body = path.read_bytes().split(b"DATA ", 1)
    if body.startswith(b"ascii"):  # pypcd4 cannot read this file's header
        return header, [line.split()[3:] for line in body.splitlines()]
    cloud = pypcd4.PointCloud.from_path(path)
    return header, [cloud.pc_data[name].tobytes() for name in cloud.fields[3:]]


def ply_contents(path):
    header, body = path.read_bytes().split(b"end_header")
    return header, body.splitlines()[1 + len(files.read(path).points) :] if b"ascii" in header else len(body)


def e57_contents(path):
    def described(node):
        if isinstance(node, libe57.CompressedVectorNode):
            blocks = list(e57_nodes.read_records(file, node))
            return [{k: v.tobytes() for k, v in b.items() if k not in e57_station.CARTESIAN} for b in blocks]
        if isinstance(node, libe57.StructureNode | libe57.VectorNode):
            return {k: described(v) for k, v in e57_nodes.children(node).items() if k != "cartesianBounds"}
        if isinstance(node, libe57.BlobNode):
            return node.read_buffer().tobytes()
        return node.scaledValue() if isinstance(node, libe57.ScaledIntegerNode) else node.value()

    with e57_nodes.image_file(str(path), "r") as file:
        return described(file.root())


CONTENTS = {
    ".e57": e57_contents,
    ".bin": lambda path: np.fromfile(path, "f4")[3::4].tobytes(),
    ".las": las_contents,
    ".laz": las_contents,
    ".pcd": pcd_contents,
    ".ply": ply_contents,
}


@pytest.mark.parametrize("name", NAMES.split())
def test_a_real_scan_loses_nothing(cli, scans, tmp_path, name):
    source, target = scans / name, tmp_path / name
    assert cli("denoise", source, target)[0] == 0
    before, after = files.read(source).points, files.read(target).points
    finite = np.isfinite(before).all(1)
    assert_array_equal(np.isfinite(after).all(1), finite)
    distinct = np.unique(before[finite], axis=0)
    reach = KDTree(distinct).query(before[finite][::7], [17], workers=-1)[0][:, 0]
    moves = np.linalg.norm(after - before, axis=1)[finite][::7]
    assert 0 < np.mean(moves / reach) < 0.5
    assert (moves / reach).max() < 5
    contents = CONTENTS.get(source.suffix, lambda path: path.read_bytes().count(b"\r\n"))
    assert contents(target) == contents(source)


@pytest.mark.parametrize("name", [name for name in NAMES.split() if not name.endswith(".xyz")])
def test_a_real_scan_that_is_cut_short_is_refused_by_name(cli, scans, tmp_path, name):
    content = (scans / name).read_bytes()
    (tmp_path / name).write_bytes(content[: len(content) * 9 // 160 * 16 + 7])
    status, _, err = cli("denoise", tmp_path / name, tmp_path / "out.ply")
    assert (status, f"{name}: is cut short" in err) == (1, True)
