"""Names for the array types that the package passes around."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Floats = NDArray[np.floating[Any]]
Indices = NDArray[np.integer[Any]]
Mask = NDArray[np.bool_]
Resident = Any  # an array in the memory of whichever device the operators use

FEWEST_POINTS = 64  # every filter leaves a smaller cloud as it is
