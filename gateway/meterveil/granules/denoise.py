"""Estimates true counts from noisy ones. This is post-processing: it spends no budget."""

import math

import numpy as np

from meterveil.granules.model import Floats

# The prior of `denoise`, for each bin. Chosen on simulated homes, offices and works.
_STEP_SCALE = 0.6  # Of the change in log(count + 1) from one bin to the next.
_JUMP_CHANCE = 0.05  # That the next count is unrelated to this one.
_START_CHANCE = 0.3  # That the occupied bins begin here, if they have not yet.
_END_CHANCE = 0.6  # That they end after a count that the noise hides; less after a larger one.
_RESTART_CHANCE = 1e-5  # That they begin again far above, as for a plant that is off or on.
_LEVEL_RATIO = 1.35


def project(noisy: Floats, total: float) -> Floats:
    """The nearest counts, along the last axis, that are not negative and sum to `total`."""
    descending = -np.sort(-noisy, axis=-1)
    shifts = (np.cumsum(descending, axis=-1) - total) / np.arange(1, noisy.shape[-1] + 1)
    return np.asarray(np.maximum(noisy - shifts.max(axis=-1, keepdims=True), 0))


def deconvolve(noisy_values: Floats, midpoints: Floats, scale: float) -> Floats:
    """The shares at `midpoints` that best explain values with Laplace noise, by EM."""
    values, repeats = np.unique(noisy_values, return_counts=True)
    distances = np.abs(values[:, None] - midpoints)
    likelihood = np.exp((distances.min(axis=1, keepdims=True) - distances) / scale)
    shares = np.full(len(midpoints), 1 / len(midpoints))
    for _ in range(200):
        shares = repeats @ _normalised(shares * likelihood) / len(noisy_values)
    return shares


def denoise(noisy: Floats, variance: float, total: float | None = None) -> Floats:
    """Posterior mean counts, [row, bin], of at most `total` readings a row. No row is all zero.

    A threshold cannot serve a scale that runs to megawatts: one empty bin that survives up there
    outweighs a whole home. So the counts are taken as a hidden Markov chain along the bins: empty,
    then a run in which neighbours are alike, then empty again. A small count beside large ones
    is believed, and the same count far from them is not.
    """
    scale = max(math.sqrt(variance / 2), 0.05)
    limits = _level_limits(total or max(float(noisy.max()), 0) + 4 * scale)
    step = _transitions(limits, scale)
    # States: the levels, then "not begun" and "ended", which look like the level of zero.
    lows, highs = (np.append(ends, ends[[0, 0]]) for ends in (limits[:-1], limits[1:]))
    by_bin = np.asarray(noisy, np.float64).T[..., None]
    likelihood = _mean_laplace_density(by_bin, lows, highs, scale)

    belief = np.empty_like(likelihood)
    ahead = step[-2]
    for position, evidence in enumerate(likelihood):
        belief[position] = _normalised(ahead * evidence)
        ahead = belief[position] @ step
    behind = np.ones(len(step))
    behind[-2] = 0  # The run has to begin somewhere.
    for position in reversed(range(len(belief))):
        belief[position] = _normalised(belief[position] * behind)
        behind = _normalised((behind * likelihood[position]) @ step.T)

    occupied = belief[..., 1:-2]
    counts = (occupied * np.clip(by_bin, lows[1:-2] + 0.5, highs[1:-2] - 0.5)).sum(axis=-1)
    chance = occupied.sum(axis=-1)
    return np.where(chance >= chance.max(axis=0) / 2, counts, 0.0).T


def _level_limits(largest: float) -> Floats:
    """Levels are runs of whole counts: 0, 1, 2, then ever wider. These are their borders."""
    firsts = [0, 1]
    while firsts[-1] <= max(largest, 1):
        firsts.append(max(firsts[-1] + 1, round(firsts[-1] * _LEVEL_RATIO)))
    return np.array(firsts, np.float64) - 0.5


def _transitions(limits: Floats, scale: float) -> Floats:
    borders = np.log(limits + 1.0)
    middles, widths = (borders[1:] + borders[:-1]) / 2, np.diff(borders)
    anywhere = _normalised(widths)
    nearby = _normalised(widths * np.exp(-np.abs(middles[:, None] - middles) / _STEP_SCALE))
    ending = _END_CHANCE * np.maximum(1 / (1 + ((limits[:-1] + 0.5) / scale) ** 2), _JUMP_CHANCE)

    step = np.zeros((len(middles) + 2,) * 2)
    step[:-2, :-2] = ((1 - _JUMP_CHANCE) * nearby + _JUMP_CHANCE * anywhere) * (1 - ending[:, None])
    step[:-2, -1] = ending
    for state, chance in ((-2, _START_CHANCE), (-1, _RESTART_CHANCE)):
        step[state, 1:-2] = chance * _normalised(widths[1:])
        step[state, state] = 1 - chance
    return step


def _mean_laplace_density(noisy: Floats, lows: Floats, highs: Floats, scale: float) -> Floats:
    """The likelihood of each level, up to a factor for each bin."""
    # Beyond the levels, the likelihoods' ratios no longer change.
    noisy = np.clip(noisy, lows[0], highs.max())
    closest = np.clip(noisy, lows, highs)
    inside = -np.expm1((lows - closest) / scale) - np.expm1((closest - highs) / scale)
    # The floor keeps every path possible, so that no belief underflows to all zeros.
    decay = np.exp(-np.minimum(np.abs(noisy - closest) / scale, 200))
    return np.asarray(inside * decay / (highs - lows))


def _normalised(values: Floats) -> Floats:
    return np.asarray(values / values.sum(axis=-1, keepdims=True))
