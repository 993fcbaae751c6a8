"""What every method here gives back, and the array types that they share."""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray

Floats = NDArray[np.float64]
Integers = NDArray[np.int64]
Shape = Literal["interval", "hypercube", "hypersphere", "fuzzy"]  # An interval is a 1-D hypercube.

DEFAULT_COUNT = 4
DEFAULT_BETA = 10.0
MAX_COUNT, MAX_BETA = 32, 1000.0
ROUNDING = 1e-10  # Positions nearer than this part of the range count as one.


@dataclass(frozen=True, eq=False)
class Granules:
    """Positions are [..., granule, column]; leading axes hold a batch of data sets.

    `lower` and `upper` are a box's corners, a fuzzy granule's feet, or the box around a sphere.
    """

    center: Floats
    lower: Floats
    upper: Floats
    share: Floats  # [..., granule]: the part of the data that lies nearest to each center.
    shape: Shape = "hypercube"
    radius: Floats | None = None  # Of spheres, with each column's range taken as 1.

    def mapped(self, factor: ArrayLike, offset: ArrayLike = 0.0) -> "Granules":
        """The same granules in other units: position * factor + offset."""
        center, lower, upper = (
            position * np.asarray(factor) + np.asarray(offset)
            for position in (self.center, self.lower, self.upper)
        )
        return replace(self, center=center, lower=lower, upper=upper)

    def of_row(self, row: int) -> "Granules":
        """One member of a batch of boxes."""
        return Granules(self.center[row], self.lower[row], self.upper[row], self.share[row])
