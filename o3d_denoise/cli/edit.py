"""o3d-denoise edit IN OUT --box ... (--colour COLOUR | --image FILE)"""

from argparse import Namespace

import numpy as np

from o3d_denoise import Parts, edit
from o3d_denoise.cli.painting import Painting
from o3d_denoise.intrinsic.editing import rows_in
from o3d_denoise.io import files


def run(arguments: Namespace) -> None:
    if len(arguments.box) not in (4, 6):
        raise ValueError(
            f"--box takes two corners, as x y x y or x y z x y z; got {len(arguments.box)} numbers"
        )
    files.check_writable(arguments.output, [arguments.input], arguments.overwrite)
    painting, paint = Painting(arguments.input), {"colour": arguments.colour, "image": arguments.image}
    rows = rows_in(np.reshape(arguments.box, (2, -1)), painting.file.points)
    edit(Parts(painting.rows[rows[:9]], painting.rows[rows[:9]]), [0], **paint)  # a bad paint fails at once
    painting.write(arguments.output, edit(painting.parts(arguments), rows, **paint), rows)
    if not arguments.quiet:
        print(f"{arguments.output}: {len(rows):,} points painted")
