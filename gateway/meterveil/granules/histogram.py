"""Fixed public bins, and the granules of counts in them."""

import math
from collections.abc import Sequence
from typing import Literal, TypedDict

import numpy as np

from meterveil.granules.denoise import denoise
from meterveil.granules.intervals import interval_granules
from meterveil.granules.model import DEFAULT_BETA, DEFAULT_COUNT, Floats, Granules, Integers

Spacing = Literal["log", "even"]

BINS = 16
SUB_INTERVALS = 8
HOME_RANGE_W = 10_000
_WIDE_BINS = 44  # A home's 16 bins, continued at the same ratio to 32 MW.
_KNEE = 0.01  # Log bins are about even below this fraction of the range.


class PowerGranule(TypedDict):
    lower_w: int
    center_w: int
    upper_w: int
    share: float


def spaced(fractions: Floats, spacing: Spacing) -> Floats:
    """Maps even steps through [0, 1] to positions in the range."""
    return fractions if spacing == "even" else _KNEE * ((1 + 1 / _KNEE) ** fractions - 1)


def unit_edges(bins: int = BINS, spacing: Spacing = "log") -> Floats:
    return spaced(np.linspace(0.0, 1.0, bins + 1), spacing)


def power_edges_w(range_w: int | None) -> Floats:
    """Whole watts. Without a range, one scale serves every site, so it says nothing about any."""
    fractions = np.arange((BINS if range_w else _WIDE_BINS) + 1, dtype=np.float64) / BINS
    return np.rint(spaced(fractions, "log") * (range_w or HOME_RANGE_W))


def bin_of(values: Floats, edges: Floats) -> Integers:
    """Bins are closed on the left. Values beyond either end fall in the bin there."""
    return np.searchsorted(edges[1:-1], values, side="right")


def noise_variance(scale: float) -> float:
    """Of integer Laplace noise."""
    return 2 * math.exp(-1 / scale) / math.expm1(-1 / scale) ** 2


def spread_evenly(edges: Floats, counts: Floats) -> tuple[Floats, Floats, Floats]:
    """Splits the bins into sub-intervals; gives their centers, half-widths and weights."""
    half_widths = np.repeat(np.diff(edges) / (2 * SUB_INTERVALS), SUB_INTERVALS)
    centers = edges[0] + np.cumsum(2 * half_widths) - half_widths
    return centers, half_widths, np.repeat(counts / SUB_INTERVALS, SUB_INTERVALS, axis=-1)


def power_granules(edges_w: Floats, counts: Floats, count: int, beta: float) -> Granules:
    """Granules of each row of `counts`, which are not negative.

    On the wide scale, specificity is judged against a home's range or the top of the site's own
    bins, whichever is higher.
    """
    top_w = np.where(counts > 0, edges_w[1:], 0).max(axis=1)
    range_w = np.maximum(top_w, edges_w[: BINS + 1][-1])
    centers_w, half_widths_w, weights = spread_evenly(edges_w, counts)
    return interval_granules(centers_w, weights, count, beta, range_w, half_widths_w)


def in_whole_watts(granules_w: Granules) -> list[list[PowerGranule]]:
    """A batch as messages carry it. Granules with no share are left out."""
    positions = np.concatenate([granules_w.lower, granules_w.center, granules_w.upper], axis=-1)
    rows = zip(np.rint(positions).astype(int).tolist(), granules_w.share.tolist(), strict=True)
    return [
        [
            PowerGranule(lower_w=lower, center_w=center, upper_w=upper, share=round(share, 7))
            for (lower, center, upper), share in zip(bounds, shares, strict=True)
            if share > 5e-8
        ]
        for bounds, shares in rows
    ]


def merged_granules(
    edges_w: Sequence[float],
    summed_counts: Sequence[float],
    summed_variance: float,
    count: int = DEFAULT_COUNT,
) -> list[PowerGranule]:
    """Granules of many summaries' noisy counts, added up."""
    counts = denoise(np.array([summed_counts], np.float64), summed_variance)
    granules_w = power_granules(np.array(edges_w, np.float64), counts, count, DEFAULT_BETA)
    return in_whole_watts(granules_w)[0]
