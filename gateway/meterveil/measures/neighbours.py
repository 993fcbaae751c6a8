"""Mutual information from nearest neighbours: Kraskov, Stögbauer and Grassberger's estimator 1."""

import math

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.spatial import cKDTree
from scipy.special import digamma

from meterveil.core.errors import InputError
from meterveil.measures.profile import Floats, load_profile


def neighbour_mutual_information(
    x: ArrayLike, y: ArrayLike, neighbours: int = 2, *, jitter: float = 1e-8, seed: int = 0
) -> float:
    """In bits, with the axes as they are. Chance can make it negative, and that is kept."""
    first = load_profile(x)
    second = first.with_values(y)
    count = len(first)
    if not 0 < neighbours < count:
        raise InputError(f"{count} values allow 1 to {count - 1} neighbours, not {neighbours}")
    if first.constant or second.constant:
        return 0.0
    points = np.stack([first.values, second.values], axis=1)
    points += np.random.default_rng(seed).uniform(-jitter, jitter, points.shape)
    tree = cKDTree(points, balanced_tree=False, compact_nodes=False)
    points = points[tree.indices]  # Neighbours in space are then neighbours in memory.
    radius = np.ravel(tree.query(points, [neighbours + 1], p=math.inf)[0])

    digammas = digamma(np.arange(1, count + 1))
    marginals = sum(digammas[_others_within(axis, radius)].mean() for axis in points.T)
    return float(digammas[neighbours - 1] + digammas[-1] - marginals) / math.log(2)


def _others_within(values: Floats, radius: Floats) -> NDArray[np.intp]:
    """How many other values lie strictly within each value's radius."""
    order = np.argsort(values)
    values, radius = values[order], radius[order]
    ahead = _count_ahead(values, radius)
    behind = _count_ahead(-values[::-1], radius[::-1])[::-1]
    return np.asarray(ahead + behind)


def _count_ahead(values: Floats, radius: Floats) -> NDArray[np.intp]:
    # The neighbour that set the radius sits exactly on it, and `values + radius` may round to
    # either side. So overshoot, then step back by the same subtraction that the tree made.
    limit = values + radius
    last = np.searchsorted(values, limit + 2 * np.spacing(np.abs(values) + radius), "right") - 1
    pending = np.flatnonzero(values[last] - values >= radius)
    places = np.arange(len(values))
    first_equal = np.maximum.accumulate(places * (np.diff(values, prepend=-np.inf) > 0))
    while len(pending):
        last[pending] = first_equal[last[pending]] - 1
        pending = pending[last[pending] > pending]
        pending = pending[values[last[pending]] - values[pending] >= radius[pending]]
    return np.asarray(np.maximum(last - places, 0))
