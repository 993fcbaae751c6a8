"""The range of each column, and the scaling between it and [0, 1]."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from meterveil.core.errors import InputError
from meterveil.granules.model import Floats, Granules

_LARGEST = 1e150  # Squares and spans must stay finite.


def as_table(values: ArrayLike) -> Floats:
    """[row, column], from a table or from a single column."""
    table = np.asarray(values, np.float64)
    if table.ndim == 1:
        table = table[:, None]
    if table.ndim != 2 or not table.size:
        raise InputError("granules need a table with at least one row and one column")
    if not np.isfinite(table).all():
        raise InputError("the table holds NaN or infinity; leave those rows out")
    return table


@dataclass(frozen=True, eq=False)
class Bounds:
    lower: Floats
    upper: Floats

    def __post_init__(self) -> None:
        if not (np.abs([self.lower, self.upper]) <= _LARGEST).all():
            raise InputError(f"bounds must be numbers between -{_LARGEST:g} and {_LARGEST:g}")
        if not (self.lower < self.upper).all():
            raise InputError("each lower bound must be below its upper bound")

    @classmethod
    def of(cls, *pairs: tuple[float, float]) -> Self:
        """From (lower, upper) for each column."""
        return cls(*np.array(pairs, np.float64).T)

    @classmethod
    def around(cls, table: Floats) -> Self:
        """The data's own extremes. They give those values away, so they are not for private use."""
        lower, upper = table.min(axis=0), table.max(axis=0)
        return cls(lower, np.where(upper > lower, upper, lower + np.maximum(np.abs(lower), 1)))

    @property
    def span(self) -> Floats:
        return self.upper - self.lower

    def scaled(self, table: Floats) -> Floats:
        """Clipped to the bounds, which become 0 and 1."""
        if table.shape[1] != len(self.lower):
            raise InputError(f"there are {table.shape[1]} columns but {len(self.lower)} bounds")
        points = np.clip(table, self.lower, self.upper)
        points -= self.lower
        points /= self.span
        return points

    def scaled_granules(self, granules: Granules) -> Granules:
        return granules.mapped(1 / self.span, -self.lower / self.span)

    def restored(self, unit_granules: Granules) -> Granules:
        return unit_granules.mapped(self.span, self.lower)
