"""The four ways to allocate granularity: boxes v - γψ·s to v + (1 - γ)ψ·s, with the best Q."""

from typing import Literal

import numpy as np

from meterveil.granules.model import ROUNDING, Floats, Integers

Protocol = Literal[
    "uniform-symmetric", "uniform-asymmetric", "non-uniform-symmetric", "non-uniform-asymmetric"
]


def allocate(
    points: Floats,
    weights: Floats,
    cells: Integers,
    centers: Floats,
    sizes: Floats,
    beta: float,
    protocol: Protocol,
    steps: int,
    mean_level: float | None = None,
) -> tuple[Floats, Floats]:
    """The lower and upper corners. `sizes` holds each granule's s for each column.

    A uniform protocol gives all granules one level ψ and one γ; a symmetric one has γ = ½.
    Levels lie on a grid of `steps` steps. With `mean_level`, they must average to it.
    """
    levels = np.linspace(0.0, 1.0, steps + 1)
    skews = np.linspace(0.0, 1.0, 101) if protocol.endswith("asymmetric") else np.array([0.5])
    quality = np.stack(  # [granule, level, skew]
        [
            _quality(points[cells == j], weights[cells == j], center, size, levels, skews, beta)
            for j, (center, size) in enumerate(zip(centers, sizes, strict=True))
        ]
    )
    if protocol.startswith("uniform"):
        quality = np.broadcast_to(quality.sum(axis=0), quality.shape)
    by_level = quality.max(axis=2)
    if mean_level is None:
        chosen = by_level.argmax(axis=1)
    elif protocol.startswith("uniform"):
        chosen = np.full(len(centers), round(mean_level * steps))
    else:
        chosen = _share_out(by_level, round(mean_level * steps * len(centers)))
    skew = skews[quality[np.arange(len(centers)), chosen].argmax(axis=1), None]
    return _corners(centers, levels[chosen, None] * sizes, skew)


def _corners(centers: Floats, widths: Floats, skew: float | Floats) -> tuple[Floats, Floats]:
    return np.maximum(centers - skew * widths, 0), np.minimum(centers + (1 - skew) * widths, 1)


def _quality(
    points: Floats,
    weights: Floats,
    center: Floats,
    size: Floats,
    levels: Floats,
    skews: Floats,
    beta: float,
) -> Floats:
    """One cell's coverage · specificity^β, for each level and skew."""
    gaps = points - center
    offsets = np.where(np.abs(gaps) < ROUNDING, 0, gaps) / np.maximum(size, ROUNDING)
    below, above = (-offsets).max(axis=1, initial=0), offsets.max(axis=1, initial=0)
    quality = np.empty((len(levels), len(skews)))
    for index, skew in enumerate(skews):
        needed = np.maximum(below / max(skew, 1e-9), above / max(1 - skew, 1e-9))
        first_level = np.ceil(np.minimum(needed * (len(levels) - 1) - 1e-9, len(levels)))
        covered = np.bincount(first_level.astype(np.int64), weights, len(levels) + 1)[:-1].cumsum()
        lower, upper = _corners(center, levels[:, None] * size, skew)
        quality[:, index] = covered * (1 - (upper - lower).mean(axis=1)) ** beta
    return quality


def _share_out(quality: Floats, total: int) -> Integers:
    """The levels, one a granule, with this total and the highest sum of quality: a knapsack."""
    best = np.full(total + 1, -np.inf)
    best[0] = 0
    choices = np.zeros((len(quality), total + 1), np.int64)
    for choice, by_level in zip(choices, quality, strict=True):
        before, best = best, np.full(total + 1, -np.inf)
        for level, gain in enumerate(by_level[: total + 1]):
            candidate = before[: total + 1 - level] + gain
            better = candidate > best[level:]
            best[level:][better], choice[level:][better] = candidate[better], level
    chosen = np.empty(len(quality), np.int64)
    for granule in reversed(range(len(quality))):
        chosen[granule] = choices[granule, total]
        total -= chosen[granule]
    return chosen
