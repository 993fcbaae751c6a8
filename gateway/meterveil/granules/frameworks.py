"""The private frameworks for a table: one step from `mechanisms`, then post-processing."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

import numpy as np

from meterveil.core.errors import InputError
from meterveil.granules.denoise import deconvolve, denoise
from meterveil.granules.histogram import (
    BINS,
    Spacing,
    bin_of,
    noise_variance,
    spread_evenly,
    unit_edges,
)
from meterveil.granules.mechanisms import (
    COUNT_SENSITIVITY,
    GRID,
    noisy_clustering,
    noisy_counts,
    noisy_readings,
)
from meterveil.granules.model import Floats, Granules
from meterveil.granules.noise import Budget
from meterveil.granules.shapes import Method, build

Framework = Literal["es-ing", "es-ing-deconvolved", "is-ing-i", "is-ing-ii", "is-ing-ii-literal"]

_STAND_INS = 256  # Points that stand for the rows in one bin of the first column.


@dataclass(frozen=True, eq=False)
class Plan:
    """All that a framework knows besides the points. None of it may come from the data."""

    method: Method
    budget: Budget
    spacing: Spacing
    origin: Floats


def _es_ing(points: Floats, plan: Plan) -> Granules:
    noisy = noisy_readings(points, plan.budget) / GRID
    return build(noisy, np.ones(len(noisy)), plan.method, plan.origin)


def _es_ing_deconvolved(points: Floats, plan: Plan) -> Granules:
    if points.shape[1] > 1:
        raise InputError("es-ing-deconvolved takes one column; choose it, or use es-ing")
    edges = unit_edges(BINS, plan.spacing)
    noisy = noisy_readings(points, plan.budget)[:, 0] / GRID
    shares = deconvolve(noisy, (edges[1:] + edges[:-1]) / 2, plan.budget.scale(1))
    return _of_histogram(edges, shares, plan)


def _is_ing_i(points: Floats, plan: Plan) -> Granules:
    if not plan.method.makes_boxes or plan.method.protocol:
        raise InputError("is-ing-i sets its own bounds, so it takes no other shape or protocol")
    once = np.ones((1, len(points)), np.int64)
    clustering = noisy_clustering(
        points, once, len(points), plan.budget, plan.method.count, plan.spacing
    )
    return clustering.granules.of_row(0)


def _is_ing_ii(points: Floats, plan: Plan) -> Granules:
    if points.shape[1] > 1:
        return _is_ing_ii_of_many_columns(points, plan)
    # More rows, or less noise, can afford finer bins. Both are public.
    fineness = (len(points) * plan.budget.epsilon / 1000) ** (1 / 3)
    edges = unit_edges(round(BINS * np.clip(fineness, 1, 8)), plan.spacing)
    counts = np.bincount(bin_of(points[:, 0], edges), minlength=len(edges) - 1)
    noisy = noisy_counts(counts[None], plan.budget).astype(np.float64)
    variance = noise_variance(plan.budget.scale(COUNT_SENSITIVITY))
    return _of_histogram(edges, denoise(noisy, variance, len(points))[0], plan)


def _is_ing_ii_of_many_columns(points: Floats, plan: Plan) -> Granules:
    """A full grid would be nearly all noise, so count the first column against each other one.

    The D - 1 tables share the budget. Given the first column, the others are taken as independent.
    """
    tables = points.shape[1] - 1
    budget = plan.budget.split(tables)
    bins = round(np.clip(3 * (len(points) * budget.epsilon) ** (1 / 4), 4, 64))
    edges = unit_edges(bins, plan.spacing)
    first, *others = bin_of(points, edges).T
    counts = np.stack([np.bincount(first * bins + other, minlength=bins**2) for other in others])
    noisy = noisy_counts(counts, budget).reshape(tables, bins, bins).astype(np.float64)

    variance = noise_variance(budget.scale(COUNT_SENSITIVITY))
    margin = noisy.sum(axis=2).mean(axis=0)
    sizes = denoise(margin[None], variance * bins / tables, len(points))[0]
    occupied = np.flatnonzero(sizes)
    given_first = [denoise(table[occupied], variance, sizes.max()) for table in noisy]
    by_column = np.stack([np.eye(bins)[occupied], *given_first])

    # Evenly spread quantiles of each column, paired at random. This is not the noise.
    shuffler = np.random.default_rng(0)
    fractions = (np.arange(_STAND_INS) + 0.5) / _STAND_INS
    centers, half_widths, fine = spread_evenly(edges, by_column)
    picks = np.reshape(
        [
            np.searchsorted(cumulative, shuffler.permutation(fractions) * cumulative[-1])
            for cumulative in fine.reshape(-1, len(centers)).cumsum(axis=1)
        ],
        (tables + 1, -1),
    ).T
    weights = np.repeat(sizes[occupied], _STAND_INS)
    return build(centers[picks], weights, plan.method, plan.origin, half_widths[picks])


def _is_ing_ii_literal(points: Floats, plan: Plan) -> Granules:
    """As the paper prints it. One row can move every bound across the range, so it is useless."""
    if not plan.method.makes_boxes:
        raise InputError("is-ing-ii-literal perturbs intervals or hypercubes; drop the shape")
    exact = build(points, np.ones(len(points)), plan.method, plan.origin)
    corners = np.stack([exact.lower, exact.upper])
    noisy = noisy_readings(corners.ravel(), plan.budget).reshape(corners.shape) / GRID
    lower, upper = noisy.min(axis=0), noisy.max(axis=0)
    order = np.argsort((lower + upper)[:, 0])
    lower, upper = lower[order], upper[order]
    return Granules((lower + upper) / 2, lower, upper, np.full(len(order), 1 / len(order)))


def _of_histogram(edges: Floats, counts: Floats, plan: Plan) -> Granules:
    centers, half_widths, weights = spread_evenly(edges, counts)
    return build(centers[:, None], weights, plan.method, plan.origin, half_widths[:, None])


FRAMEWORKS: dict[Framework, Callable[[Floats, Plan], Granules]] = {
    "es-ing": _es_ing,
    "es-ing-deconvolved": _es_ing_deconvolved,
    "is-ing-i": _is_ing_i,
    "is-ing-ii": _is_ing_ii,
    "is-ing-ii-literal": _is_ing_ii_literal,
}
