"""How much of the contrast between shadow and sun `decompose` takes out of two real scans."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

import o3d_denoise
from benchmarks.common import parser, print_table
from o3d_denoise import picture
from o3d_denoise.arrays import Floats
from o3d_denoise.cli.painting import Painting
from o3d_denoise.intrinsic.colour import LUMINANCE, to_linear

# Model-labelled from views from above: a material, the middles of a disc in shadow and of one in the
# sun, in metres from the scan's least x and y, and their radius.
PAIRS = {
    "brighton_beach.laz": [
        ("road", (54.2, 56.4), (57.9, 50.8), 1.0),
        ("road", (55.6, 36.0), (63.9, 40.6), 1.0),
        ("road", (59.3, 85.1), (55.6, 76.3), 1.0),
        ("grass", (77.3, 49.9), (68.5, 54.1), 1.0),
        ("grass", (48.6, 55.5), (46.3, 44.8), 0.8),
    ],
    "ign_village_shadows.las": [
        ("grass", (65.4, 39.6), (57.7, 39.6), 1.5),
        ("grass", (88.5, 29.6), (71.5, 28.8), 1.2),
        ("gravel", (20.8, 24.5), (32.3, 24.2), 0.6),
        ("gravel", (19.2, 2.1), (13.1, 3.5), 0.8),
        ("roof", (76.9, 41.3), (76.9, 35.8), 1.2),
    ],
}
INDOORS = ("pcl_milk_kinect.pcd", "pcl_table_mug_stereo.pcd")


def log_colour(rows: Floats, middle: tuple[float, float], radius: float) -> Floats:
    places = rows[:, :2] - rows[:, :2].min(0)
    return np.log(np.median(to_linear(rows[np.hypot(*(places - middle).T) < radius, 3:]), axis=0))


def measures(folder: Path, model: str, pictures: Path | None) -> Iterator[list[str]]:
    for name, pairs in PAIRS.items():
        rows = Painting(folder / name).rows
        parts = o3d_denoise.decompose(rows, model=model)
        if pictures:
            panels = {"Input": rows[:, 3:], "Albedo": parts.albedo[:, 3:], "Shade": parts.shade[:, 3:]}
            picture.in_colour(rows[:, :3], panels, 640, np.eye(3)).save(
                pictures / f"{name.split('_')[0]}.jpg", quality=88
            )
        for material, shadow, sun, radius in pairs:
            steps = [log_colour(c, sun, radius) - log_colour(c, shadow, radius) for c in (rows, parts.albedo)]
            before, after = (step @ LUMINANCE for step in steps)
            blue = " to ".join(f"{step[0] - step[2]:.2f}" for step in steps)
            change = abs(log_colour(parts.albedo, sun, radius) - log_colour(rows, sun, radius)).max()
            removed = f"{1 - abs(after) / before:.0%}"
            yield [f"`{name}`", material, f"{before:.2f} to {after:.2f}", removed, blue, f"{change:.2f}"]
        print(f"<!-- {name}: {parts.sun} -->")


def indoors(folder: Path, model: str) -> Iterator[list[str]]:
    for name in INDOORS:
        rows = Painting(folder / name).rows
        parts = o3d_denoise.decompose(rows, model=model)
        yield [f"`{name}`", f"{255 * abs(parts.albedo - rows)[:, 3:].mean():.2f}", str(parts.sun)]


if __name__ == "__main__":
    command = parser(__doc__, model=False, scans="the folder of public scans")
    command.add_argument("--model", default="daylight")
    command.add_argument(
        "--pictures", type=Path, metavar="FOLDER", help="save before-and-after pictures there"
    )
    options = command.parse_args()
    header = [
        "Scan",
        "Material",
        "Log contrast",
        "Removed",
        "Log blueness of the shadow",
        "Log change in the sun",
    ]
    print_table(header, measures(options.scans, options.model, options.pictures))
    print_table(["Indoors", "Mean change, of 255", "Sun"], indoors(options.scans, options.model))
