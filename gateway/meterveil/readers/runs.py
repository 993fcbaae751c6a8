"""Stretches of equal values, of which a column has few however long it is."""

from typing import Any

import numpy as np
from numpy.typing import NDArray


def runs(values: NDArray[Any]) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """Where each starts, and its length. There must be a value."""
    edges = np.concatenate(([True], values[1:] != values[:-1], [True])).nonzero()[0]
    return edges[:-1], edges[1:] - edges[:-1]
