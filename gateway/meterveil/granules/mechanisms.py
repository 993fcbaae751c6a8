"""Every step that turns readings into something publishable, each with its privacy argument.

Neighbours are two data sets of the same public length that differ in one reading (one row of a
table), by any amount, or in whether it is missing. Readings are scaled so that the public range
is [0, 1]. Whatever is computed from these functions' results alone is as private as they are.
"""

from dataclasses import dataclass

import numpy as np

from meterveil.granules.cmeans import cell_sums, memberships, nearest
from meterveil.granules.denoise import project
from meterveil.granules.histogram import Spacing, spaced
from meterveil.granules.model import Floats, Granules, Integers
from meterveil.granules.noise import Budget

GRID = 1024  # Steps across the range: noise is added to whole numbers only.
COUNT_SENSITIVITY = 2
_SPREAD_CAP = 0.1  # IS-InG-I counts a distance from the center up to this part of the range.


def noisy_readings(points: Floats, budget: Budget) -> Integers:
    """ES-InG, and the literal IS-InG-II: values [..., column] in grid steps, each with noise.

    One row moves each of its D columns by at most the whole grid: sensitivity D · GRID.
    """
    noisy = budget.perturb(_on_grid(points), points.shape[-1] * GRID)
    return np.clip(noisy, 0, GRID)


def noisy_counts(counts: Integers, budget: Budget) -> Integers:
    """IS-InG-II: counts in fixed public bins, with one more bin for missing readings.

    One reading leaves one bin and enters another: sensitivity 2. Empty bins get noise too.
    """
    return budget.perturb(counts, COUNT_SENSITIVITY)


@dataclass(frozen=True, eq=False)
class NoisyClustering:
    granules: Granules
    statistics: list[Integers]  # All that was learnt about the data, step by step.


def noisy_clustering(
    points: Floats,
    counts: Integers,
    total: int,
    budget: Budget,
    count: int,
    spacing: Spacing = "log",
    rounds: int = 1,
) -> NoisyClustering:
    """IS-InG-I: c-means that sees the data only through noisy sums.

    `counts` [row, point] says how often each point occurs among `total` readings. The start and
    the number of rounds are public; the rounds and the last step share the budget equally.

    In a round, a reading adds u² and u²·x to each cluster, and its u² sum to at most 1. In the
    last step, it adds 1 and D capped distances to one cell. Either way it gives at most 1 + D, so
    replacing it has sensitivity 2(1 + D). Each reading's part is rounded down on its own.
    """
    rows, columns = len(counts), points.shape[1]
    points = np.clip(points, 0, 1)
    step_budget = budget.split(rounds + 1)
    sensitivity = 2 * (1 + columns) * GRID
    start = spaced((np.arange(count, dtype=np.float64) + 0.5) / count, spacing)
    centers = np.tile(start[:, None], (rows, 1, columns))

    statistics = []
    for _ in range(rounds):
        pull = memberships(points, centers) ** 2
        sums = [
            np.einsum("rcp,rp->rc", _on_grid(pull * factor), counts) for factor in (1, *points.T)
        ]
        noisy = step_budget.perturb(np.stack(sums, axis=-1), sensitivity)
        statistics.append(noisy)
        trusted = noisy[..., :1] > step_budget.scale(sensitivity)
        centers = np.where(trusted, _clipped_means(noisy), centers)

    cells = nearest(points, centers)
    parts = [np.ones(cells.shape)] + [
        np.abs(column - np.take_along_axis(centers[..., index], cells, axis=1)) / _SPREAD_CAP
        for index, column in enumerate(points.T)
    ]
    # One more cell holds the missing readings, so that `total` is all there is to know of length.
    tallies = np.stack([cell_sums(cells, _on_grid(p) * counts, count + 1) for p in parts], axis=-1)
    tallies[:, count, 0] = (total - counts.sum(axis=1)) * GRID
    noisy = step_budget.perturb(tallies.astype(np.int64), sensitivity)
    statistics.append(noisy)
    return NoisyClustering(_boxes(centers, noisy, total), statistics)


def _boxes(centers: Floats, noisy_tallies: Integers, total: int) -> Granules:
    half_widths = 2 * _SPREAD_CAP * _clipped_means(noisy_tallies[:, :-1])
    sizes = project(noisy_tallies[..., 0] / GRID, total)[:, :-1]
    sizes[~sizes.any(axis=1)] = 1
    order = np.argsort(centers[..., :1], axis=1)
    center, lower, upper, share = (
        np.take_along_axis(np.clip(field, 0, 1), order, axis=1)
        for field in (
            centers,
            centers - half_widths,
            centers + half_widths,
            (sizes / sizes.sum(axis=1, keepdims=True))[..., None],
        )
    )
    return Granules(center, lower, upper, share[..., 0])


def _clipped_means(sizes_and_sums: Integers) -> Floats:
    sizes, sums = sizes_and_sums[..., :1], sizes_and_sums[..., 1:]
    return np.asarray(np.clip(sums / np.maximum(sizes, GRID), 0, 1))


def _on_grid(values: Floats) -> Integers:
    return np.asarray(np.floor(np.clip(values, 0, 1) * GRID), np.int64)
