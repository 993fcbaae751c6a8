"""Weighted fuzzy c-means with m = 2.

Points are [point, column]. Weights are [row, point]: each row is a data set of its own over the
same points, as when many meters share one histogram's bins.
"""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from meterveil.granules.model import Floats, Integers

TOLERANCE = 1e-5
_SQUARED_DISTANCE_FLOOR = 1e-18
_BLOCK_POINTS = 4096  # A block's intermediate arrays stay in the processor's cache.


@dataclass(frozen=True, eq=False)
class Clustering:
    centers: Floats  # [row, cluster, column]
    loss: Floats  # [row]: J at these centers.


def fuzzy_c_means(
    points: Floats,
    weights: Floats,
    start: Floats,
    tolerance: ArrayLike = TOLERANCE,
    max_rounds: int = 100,
) -> Clustering:
    """Runs each row from its `start` until no center moves by more than `tolerance`."""
    lifted = _lift(points)
    centers = np.array(start, np.float64)
    tolerances = np.broadcast_to(tolerance, len(centers))
    moving = np.arange(len(centers))
    for _ in _rounds(max_rounds, points.size):
        before = centers[moving]
        after = _round(lifted, weights[moving], before).centers
        centers[moving] = after
        moving = moving[np.linalg.norm(after - before, axis=2).max(axis=1) > tolerances[moving]]
        if not len(moving):
            break
    return Clustering(centers, _round(lifted, weights, centers).loss)


def find_centers(
    points: Floats, weights: Floats, count: int, tolerance: ArrayLike = TOLERANCE
) -> Floats:
    """The better result of two deterministic starts, sorted by the first column."""
    starts = _starts_on_a_line if points.shape[1] == 1 else _starts_in_space
    first, second = (
        fuzzy_c_means(points, weights, start, tolerance) for start in starts(points, weights, count)
    )
    centers = np.where((second.loss < first.loss)[:, None, None], second.centers, first.centers)
    return np.take_along_axis(centers, np.argsort(centers[..., :1], axis=1), axis=1)


def memberships(points: Floats, centers: Floats) -> Floats:
    """[row, cluster, point]; sums to 1 over the clusters."""
    closeness = 1 / _squared_distances(_lift(points), _factors(centers))
    return np.asarray(closeness / closeness.sum(axis=0)).transpose(1, 0, 2)


def nearest(points: Floats, centers: Floats) -> Integers:
    """[row, point]: the cell that each point lies in."""
    return np.asarray(_squared_distances(_lift(points), _factors(centers)).argmin(axis=0))


def cell_sums(cells: Integers, values: Floats | Integers, count: int) -> Floats:
    """[row, cluster]: adds up `values`, which like `cells` are [row, point]."""
    rows = len(cells)
    groups = cells + count * np.arange(rows)[:, None]
    sums = np.bincount(groups.ravel(), values.ravel(), rows * count)
    return np.asarray(sums, np.float64).reshape(rows, count)


def _rounds(max_rounds: int, numbers: int) -> Iterable[int]:
    if numbers < 1_000_000:
        return range(max_rounds)
    from tqdm import tqdm  # The daemon's histograms never get here, and it need not load this.

    return tqdm(range(max_rounds), "clustering", unit=" rounds", delay=1, leave=False, disable=None)


def _lift(points: Floats) -> Floats:
    """Rows x, 1 and |x|², so that all squared distances come from one matrix product."""
    return np.vstack([points.T, np.ones(len(points)), np.einsum("pd,pd->p", points, points)])


def _factors(centers: Floats) -> Floats:
    """[cluster, row, -2v and |v|² and 1]: the other side of that product."""
    flat = centers.transpose(1, 0, 2).reshape(-1, centers.shape[2])
    factors = np.column_stack([-2 * flat, np.einsum("cd,cd->c", flat, flat), np.ones(len(flat))])
    return factors.reshape(centers.shape[1], len(centers), -1)


def _squared_distances(lifted: Floats, factors: Floats) -> Floats:
    """[cluster, row, point]"""
    squared: Floats = factors.reshape(-1, len(lifted)) @ lifted
    squared[squared < _SQUARED_DISTANCE_FLOOR] = _SQUARED_DISTANCE_FLOOR
    return squared.reshape(*factors.shape[:2], -1)


def _round(lifted: Floats, weights: Floats, centers: Floats) -> Clustering:
    """The next centers, with the loss at the present ones."""
    rows, count, columns = centers.shape
    sums = np.zeros((count * rows, columns + 1))
    loss, factors = np.zeros(rows), _factors(centers)
    for first in range(0, lifted.shape[1], _BLOCK_POINTS):
        block = lifted[:, first : first + _BLOCK_POINTS]
        work = _squared_distances(block, factors)
        np.divide(1.0, work, out=work)
        # With m = 2, a point's term of J is its weight over the sum of its 1/d².
        inverse_total = 1 / work.sum(axis=0)
        terms = weights[:, first : first + _BLOCK_POINTS] * inverse_total
        loss += terms.sum(axis=1)
        work *= work
        work *= terms * inverse_total
        sums += work.reshape(count * rows, -1) @ block[: columns + 1].T
    means = (sums[:, :-1] / sums[:, -1:]).reshape(count, rows, columns)
    return Clustering(means.transpose(1, 0, 2), loss)


def _fractions(count: int) -> Floats:
    return (np.arange(count, dtype=np.float64) + 0.5) / count


def _quantile_points(keys: Floats, weights: Floats, count: int) -> Integers:
    order = np.argsort(keys, kind="stable")
    cumulative = np.cumsum(weights[:, order], axis=1)
    targets = cumulative[:, -1:] * _fractions(count)
    return np.asarray(order[(cumulative[:, None, :] < targets[:, :, None]).sum(axis=2)])


def _starts_on_a_line(points: Floats, weights: Floats, count: int) -> tuple[Floats, Floats]:
    """Weighted quantiles, and even steps from the smallest point to the largest."""
    values = points[:, 0]
    smallest = np.where(weights > 0, values, np.inf).min(axis=1, keepdims=True)
    largest = np.where(weights > 0, values, -np.inf).max(axis=1, keepdims=True)
    even = smallest + (largest - smallest) * _fractions(count)
    return points[_quantile_points(values, weights, count)], even[..., None]


def _starts_in_space(points: Floats, weights: Floats, count: int) -> tuple[Floats, Floats]:
    """Weighted quantiles along the main axis, and points far from each other."""
    pooled = weights.sum(axis=0)
    mean = np.average(points, axis=0, weights=pooled)
    centered = points - mean
    main_axis = np.linalg.eigh((centered.T * pooled) @ centered).eigenvectors[:, -1]
    quantiles = points[_quantile_points(centered @ main_axis, weights, count)]
    del centered

    lifted = _lift(points)
    apart = np.empty_like(quantiles)
    gaps = _squared_distances(lifted, _factors(np.tile(mean, (len(weights), 1, 1))))[0]
    for cluster in range(count):
        apart[:, cluster] = points[np.where(weights > 0, gaps, -1).argmax(axis=1)]
        gaps = np.minimum(gaps, _squared_distances(lifted, _factors(apart[:, cluster, None]))[0])
    # A center that starts on a lone outlier would stay there.
    return quantiles, (apart + mean) / 2
