"""Relights, paints and registers a coloured scan, and draws each result.

Usage: python examples/repaint.py SCAN FOLDER
"""

import sys
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFont
from scipy.spatial.transform import Rotation

import o3d_denoise
from o3d_denoise import picture
from o3d_denoise.cli.painting import Painting

FROM_ABOVE = np.eye(3)


def draw(scan: Path, folder: Path) -> None:
    cloud = Painting(scan).rows  # (N, 6): x, y, z, and sRGB from 0 to 1
    points, middle = cloud[:, :3], np.median(cloud[:, :3], axis=0)
    parts, radius = o3d_denoise.decompose(cloud), np.median(np.linalg.norm(points - middle, axis=1))

    evening = o3d_denoise.relight(parts, azimuth=250, elevation=25)
    panels = {"Input": cloud[:, 3:], "Sun in the west": evening[:, 3:]}
    picture.in_colour(points, panels, view=FROM_ABOVE).save(folder / "relight.jpg", quality=88)

    sign = Image.new("RGBA", (300, 150))
    ImageDraw.Draw(sign).text((150, 75), "SITE 7", "white", ImageFont.load_default(90), "mm", stroke_width=2)
    box = middle[:2] + radius * np.array([[-0.35, 0.05], [0.42, 0.42]])
    painted, signed = o3d_denoise.edit(parts, box, colour="#d8b060"), o3d_denoise.edit(parts, box, image=sign)
    panels = {"A colour": painted[:, 3:], "An image": signed[:, 3:]}
    picture.in_colour(points, panels, view=FROM_ABOVE).save(folder / "edit.jpg", quality=88)

    morning, later = cloud[::2], evening[1::2].copy()
    later[:, :3] = (
        Rotation.from_euler("z", 7, degrees=True).apply(later[:, :3] - middle) + middle + radius / 25
    )
    matrix = o3d_denoise.register(later, morning).transformation
    aligned = later[:, :3] @ matrix[:3, :3].T + matrix[:3, 3]
    colours, sheet = (
        np.r_[morning[:, 3:], later[:, 3:]],
        Image.new("RGB", (2 * picture.SIZE, picture.SIZE + 36)),
    )
    for index, (caption, moved) in enumerate({"Two scans": later[:, :3], "Registered": aligned}.items()):
        panel = picture.in_colour(np.r_[morning[:, :3], moved], {caption: colours}, view=FROM_ABOVE)
        sheet.paste(panel, (index * picture.SIZE, 0))
    sheet.save(folder / "register.jpg", quality=88)
    print(f"Registered to within {np.linalg.norm(aligned - points[1::2], axis=1).max():.3f}")


if __name__ == "__main__":
    draw(*map(Path, sys.argv[1:3]))
