"""How well granules describe data. Scores against true data are not private: keep them local."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from meterveil.granules.bounds import Bounds, as_table
from meterveil.granules.cmeans import fuzzy_c_means, nearest
from meterveil.granules.model import DEFAULT_BETA, ROUNDING, Floats, Granules, Integers


@dataclass(frozen=True)
class Indices:
    coverage: float  # The part of the data that lies in the granule of its own cell.
    specificity: float  # The mean over granules; 1 is a point, 0 the whole range.
    q: float  # Σ coverage · specificity^β
    j: float  # The c-means loss, with each column's range taken as 1.
    wasserstein: tuple[float, ...]  # Of each column: from the data to the shares at the centers.
    mean_error: tuple[float | None, ...]  # Of each column, relative; None where the mean is 0.


def score(
    granules: Granules,
    values: ArrayLike,
    bounds: Bounds | None = None,
    beta: float = DEFAULT_BETA,
    weights: ArrayLike | None = None,
) -> Indices:
    table = as_table(values)
    bounds = bounds or Bounds.around(table)
    points, unit = bounds.scaled(table), bounds.scaled_granules(granules)
    masses = np.ones(len(table)) if weights is None else np.asarray(weights, np.float64)
    shares = masses / masses.sum()

    cells = nearest(points, unit.center[None])[0]
    coverage = np.bincount(cells, shares * _membership(unit, points, cells), len(unit.center))
    specificity = _specificity(unit)
    means = zip(granules.share @ granules.center, shares @ table, strict=True)
    return Indices(
        coverage=float(coverage.sum()),
        specificity=float(specificity.mean()),
        q=float(coverage @ specificity**beta),
        j=float(fuzzy_c_means(points, masses[None], unit.center[None], max_rounds=0).loss[0]),
        wasserstein=tuple(
            _wasserstein(column, shares, centers, granules.share)
            for column, centers in zip(table.T, granules.center.T, strict=True)
        ),
        mean_error=tuple(float(abs(ours / true - 1)) if true else None for ours, true in means),
    )


def _membership(unit: Granules, points: Floats, cells: Integers) -> Floats:
    """How far each point belongs to the granule of its cell."""
    if unit.radius is not None:
        distances = np.linalg.norm(points - unit.center[cells], axis=1)
        return np.asarray(distances <= unit.radius[cells] + ROUNDING, np.float64)
    membership = np.ones(len(points))
    for values, centers, lower, upper in zip(
        points.T, unit.center.T, unit.lower.T, unit.upper.T, strict=True
    ):
        offsets = values - centers[cells]
        reaches = np.abs([lower - centers, upper - centers])[(offsets > 0).astype(np.intp), cells]
        distances = np.maximum(np.abs(offsets) - ROUNDING, 0)
        if unit.shape == "fuzzy":
            membership = np.clip(1 - distances / np.maximum(reaches, ROUNDING), 0, membership)
        else:
            membership *= distances <= reaches
    return membership


def _specificity(unit: Granules) -> Floats:
    if unit.radius is not None:
        size = unit.radius / np.sqrt(unit.center.shape[1])
    else:
        size = (unit.upper - unit.lower).mean(axis=1) / (2 if unit.shape == "fuzzy" else 1)
    return np.asarray(np.maximum(1 - size, 0))


def _wasserstein(values: Floats, shares: Floats, others: Floats, other_shares: Floats) -> float:
    """The area between two cumulative distributions. scipy's takes a second to import."""
    positions = np.append(values, others)
    order = np.argsort(positions)
    gaps = np.cumsum(np.append(shares, -other_shares)[order])[:-1]
    return float(np.abs(gaps) @ np.diff(positions[order]))
