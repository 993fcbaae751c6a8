"""The principle of justifiable granularity: the bounds that maximise coverage · specificity^β."""

import numpy as np
from numpy.typing import ArrayLike

from meterveil.granules.model import Floats, Integers

# Inside an evenly filled bin, many intervals tie. Take the lowest, not the one rounding favours.
_TIE_BREAK = 1e-7


def justified_reaches(
    groups: Integers,
    offsets: Floats,
    weights: Floats,
    group_count: int,
    beta: float,
    half_widths: ArrayLike = 0.0,
) -> tuple[Floats, Floats]:
    """How far each group's best interval reaches below and above its center.

    A point lies at `offsets` from its group's center, as a fraction of the range. If it stands
    for a sub-interval, covering it means reaching `half_widths` further, to that one's edge.
    """
    margins = np.broadcast_to(half_widths, len(offsets))
    distances = np.abs(offsets)
    own_sides = 2 * groups + (offsets > 0)
    # The sub-interval that holds the center has a part on the other side of it.
    split = np.flatnonzero(distances < margins)
    overhangs = (margins - distances)[split]
    own_weights = np.array(weights, np.float64)
    overhang_weights = own_weights[split] * overhangs / (2 * margins[split])
    own_weights[split] -= overhang_weights
    # Each side also gets the candidate of not reaching out at all.
    nothing = np.zeros(2 * group_count)
    sides = np.concatenate([np.arange(2 * group_count), own_sides, own_sides[split] ^ 1])
    reaches = np.concatenate([nothing, distances + margins, overhangs])
    order = np.argsort(reaches)
    # Narrow integers are sorted by counting.
    order = order[sides.astype(np.min_scalar_type(len(nothing)))[order].argsort(kind="stable")]
    sides, reaches = sides[order], reaches[order]
    cumulative = np.cumsum(np.concatenate([nothing, own_weights, overhang_weights])[order])
    # Of points at one distance, all are covered or none.
    lasts = np.flatnonzero(np.append((np.diff(reaches) != 0) | (np.diff(sides) != 0), True))
    sides = sides[lasts]
    firsts = np.searchsorted(sides, np.arange(2 * group_count + 1))
    before = np.append(0, cumulative[lasts])[firsts]
    return best_pairs(reaches[lasts], cumulative[lasts] - before[sides], firsts, beta)


def best_pairs(
    reaches: Floats, gains: Floats, firsts: Integers, beta: float
) -> tuple[Floats, Floats]:
    """Maximises (gain below + gain above) · (1 - reach below - reach above)^β in every group.

    Group g's candidates below are firsts[2g]:firsts[2g+1], and those above follow up to
    firsts[2g+2]; along each run, reach and gain never fall. The objective's logarithm is a sum of
    concave functions of sums, so the further one side reaches, the less the other should. Solving
    the middle candidate therefore splits the rest in two: exact, in n log n rather than n².
    """
    best_score = np.full(len(reaches), -np.inf)
    partner = np.zeros(len(reaches), np.int64)
    low, high = firsts[:-1:2], firsts[1::2] - 1
    partner_low, partner_high = firsts[1::2], firsts[2::2] - 1
    while len(low):
        middle = (low + high) // 2
        lengths = partner_high - partner_low + 1
        starts = np.cumsum(lengths) - lengths
        below = np.repeat(middle, lengths)
        above = np.arange(len(below)) + np.repeat(partner_low - starts, lengths)
        with np.errstate(divide="ignore"):
            scores = np.log(gains[below] + gains[above]) + beta * np.log(
                np.maximum(1 - reaches[below] - reaches[above], 0)
            )
        scores += _TIE_BREAK * (reaches[below] - reaches[above])
        winner = _first_maxima(scores, starts)
        best_score[middle], partner[middle] = scores[winner], above[winner]

        low, high = np.append(low, middle + 1), np.append(middle - 1, high)
        partner_low = np.append(above[winner], partner_low)
        partner_high = np.append(partner_high, above[winner])
        low, high, partner_low, partner_high = np.stack([low, high, partner_low, partner_high])[
            :, low <= high
        ]
    chosen = _first_maxima(best_score, firsts[:-1:2])
    return reaches[chosen], reaches[partner[chosen]]


def _first_maxima(values: Floats, starts: Integers) -> Integers:
    """The index of the first largest value in each run."""
    maxima = np.repeat(np.maximum.reduceat(values, starts), np.diff(starts, append=len(values)))
    at_maximum = np.flatnonzero(values == maxima)
    return at_maximum[np.searchsorted(at_maximum, starts)]
