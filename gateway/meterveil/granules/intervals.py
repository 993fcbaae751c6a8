"""Interval granules of one column, for many data sets at once."""

import numpy as np
from numpy.typing import ArrayLike

from meterveil.granules.cmeans import TOLERANCE, cell_sums, find_centers, nearest
from meterveil.granules.justify import justified_reaches
from meterveil.granules.model import Floats, Granules


def interval_granules(
    values: Floats,
    weights: Floats,
    count: int,
    beta: float,
    ranges: ArrayLike = 1.0,
    half_widths: ArrayLike = 0.0,
) -> Granules:
    """Clusters and justifies each row of `weights` over the shared `values`, in [0, its range]."""
    used = weights.any(axis=0)
    margins = np.broadcast_to(half_widths, len(values))[used]
    points, weights = values[used, None], weights[:, used]
    spans = np.broadcast_to(ranges, len(weights)).astype(np.float64)
    centers = find_centers(points, weights, count, TOLERANCE * spans)
    cells = nearest(points, centers)

    row, point = np.nonzero(weights)
    groups = row * count + cells[row, point]
    offsets = (points[point, 0] - centers.ravel()[groups]) / spans[row]
    reaches = justified_reaches(
        groups, offsets, weights[row, point], centers.size, beta, margins[point] / spans[row]
    )
    below, above = (reach.reshape(centers.shape) * spans[:, None, None] for reach in reaches)
    share = cell_sums(cells, weights, count) / weights.sum(axis=1, keepdims=True)
    return Granules(centers, np.maximum(centers - below, 0), centers + above, share)
