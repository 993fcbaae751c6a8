"""The seven tests that a sound measure should pass, and how far measures agree with each other.

The paper gives no grids for its perturbations; these are a reconstruction.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from scipy import special, stats

from meterveil.core.errors import InputError
from meterveil.measures.catalogue import MEASURES
from meterveil.measures.profile import Floats, Profile
from meterveil.measures.wavelets import haar_compress

TESTS = ("AN", "IN", "C", "SY", "BP1", "BP2", "LP")
NOISE_SHARES = np.linspace(0.1, 1, 10)  # Of the mean load.
BLOCK_LENGTHS = (2, 3, 4, 6, 8, 12, 16, 24, 32, 48)
DROPPED_SHARES = np.linspace(0.5, 0.95, 10)
MIN_LOADS = 4


def add_noise(values: Floats, amplitude: float, chance: np.random.Generator) -> Floats:
    """Uniform noise that leaves the load non-negative and keeps its total."""
    noisy = np.maximum(values + chance.uniform(-amplitude, amplitude, len(values)), 0)
    return np.asarray(noisy * (values.sum() / noisy.sum())) if noisy.any() else noisy


def block_means(values: Floats, length: int) -> Floats:
    block = np.arange(len(values)) // length
    return np.asarray(np.bincount(block, values) / np.bincount(block))[block]


def passes(average: float) -> bool:
    return 0.9 <= round(average, 9) <= 1.1


@dataclass(frozen=True)
class Findings:
    names: tuple[str, ...]
    scores: Floats  # By measure and test, averaged over the loads. NaN where undefined.
    consistency: Floats  # By measure and measure.


def check_requirements(
    loads: Sequence[Profile],
    names: Sequence[str] = tuple(MEASURES),
    *,
    seed: int = 0,
    on_load_done: Callable[[], object] = lambda: None,
) -> Findings:
    """`loads` are real users' loads over the same intervals."""
    if len(loads) < MIN_LOADS or any(
        not np.array_equal(x.position, loads[0].position) for x in loads
    ):
        raise InputError(f"the tests need at least {MIN_LOADS} loads over the same intervals")
    chance = np.random.default_rng(seed)
    measures = [MEASURES[name] for name in names]
    signs = np.array([1 if measure.higher_is_private else -1 for measure in measures])

    def privacy(x: Profile, others: Sequence[Profile]) -> Floats:
        values = np.array([[measure(x, y) for y in others] for measure in measures])
        return np.asarray(signs[:, None] * values.round(10))  # Rounding error must not rank.

    perturbed_by_load, crossed_by_load = [], []
    for x in loads:
        series = [x.with_values(values) for values in _perturbations(x.values, chance)]
        perturbed_by_load.append(privacy(x, series).reshape(len(measures), 4, -1))
        crossed_by_load.append(privacy(x, loads))
        on_load_done()
    perturbed = np.stack(perturbed_by_load, axis=1)  # Measure, load, perturbation, strength.
    crossed = np.stack(crossed_by_load, axis=1)  # Measure, true load, released load.

    ranks = _unit_ranks(_off_diagonal(crossed))
    consistency = np.einsum("ail,bil->ab", ranks, ranks) / len(loads)
    return Findings(tuple(names), _score(perturbed, crossed).mean(axis=1), consistency)


def _perturbations(values: Floats, chance: np.random.Generator) -> list[Floats]:
    amplitudes, flat = NOISE_SHARES * values.mean(), np.full_like(values, values.mean())
    return [
        *(add_noise(values, amplitude, chance) for amplitude in amplitudes),
        *(block_means(values, length) for length in BLOCK_LENGTHS),
        *(haar_compress(values, share) for share in DROPPED_SHARES),
        *(add_noise(flat, amplitude, chance) for amplitude in amplitudes),
    ]


def _score(perturbed: Floats, crossed: Floats) -> Floats:
    """By measure, load and test."""
    measures, loads, _, strengths = perturbed.shape
    trend = _unit_ranks(perturbed) @ _unit_ranks(np.arange(strengths, dtype=np.float64))
    # The two-sided t-test of Spearman's correlation, written as an incomplete beta function.
    p_value = special.betainc((strengths - 2) / 2, 0.5, np.clip(1 - trend[..., 3] ** 2, 0, 1))

    to_others, from_others = _off_diagonal(crossed), _off_diagonal(crossed.swapaxes(1, 2))
    with np.errstate(invalid="ignore", divide="ignore"):
        symmetry = from_others.std(axis=2).round(10) / to_others.std(axis=2).round(10)
    symmetry[~np.isfinite(symmetry)] = np.nan

    hidden, pure_noise = perturbed[:, :, :3].reshape(measures, loads, -1), perturbed[:, :, 3]
    below_noise = (hidden < pure_noise.min(axis=2, keepdims=True)).mean(axis=2)
    everything = np.concatenate([hidden, pure_noise, to_others], axis=2)
    above_unchanged = (everything > crossed.diagonal(axis1=1, axis2=2)[..., None]).mean(axis=2)
    return np.dstack([trend[..., :3], symmetry, p_value >= 0.1, below_noise, above_unchanged])


def _off_diagonal(crossed: Floats) -> Floats:
    measures, loads, _ = crossed.shape
    return crossed[:, ~np.eye(loads, dtype=bool)].reshape(measures, loads, loads - 1)


def _unit_ranks(values: Floats) -> Floats:
    """Dot products of these are Spearman correlations, and 0 for a constant sequence."""
    ranks = stats.rankdata(values, axis=-1) - (values.shape[-1] + 1) / 2
    length = np.linalg.norm(ranks, axis=-1, keepdims=True)
    return np.asarray(ranks / np.where(length > 0, length, 1))
