import math
from fractions import Fraction

import numpy as np
import pytest
from scipy import stats

from meterveil.granules.histogram import noise_variance
from meterveil.granules.noise import Budget, discrete_laplace


def draw(scale, size=200_000):
    return discrete_laplace(Fraction(scale), size, np.random.default_rng(1).bytes)


def fit(samples, scale):
    """The p-value of Pearson's test against the exact distribution."""
    exact = stats.dlaplace(1 / float(scale))
    limits = np.unique(np.floor(stats.laplace(0, float(scale)).ppf(np.linspace(1e-3, 0.999, 400))))
    expected = np.diff([0, *exact.cdf(limits), 1]) * len(samples)
    seen = np.bincount(np.searchsorted(limits, samples), minlength=len(expected))
    return stats.chisquare(seen, expected).pvalue


@pytest.mark.parametrize(
    "scale",
    [Fraction(1, 3), 1, 2, Fraction(20, 7), 192, 8192, 2**34 + 1, 2 / Fraction(str(1 / 3))],
    ids=str,
)
def test_samples_fit_the_exact_distribution(scale):
    assert fit(draw(scale), scale) > 0.001


def test_the_fit_rejects_near_misses():
    rounded = np.rint(np.random.default_rng(1).laplace(0, 2, 200_000))
    assert fit(rounded, 2) < 1e-6
    assert fit(draw(Fraction(41, 20)), 2) < 1e-6


def test_known_moments_at_scale_two():
    samples = draw(2, 1_000_000)
    assert np.mean(samples == 0) == pytest.approx(0.2449, abs=0.0015)
    assert samples.var() == pytest.approx(7.835, abs=0.06)
    assert noise_variance(2) == pytest.approx(7.835, abs=0.001)


def test_neighbouring_samples_are_uncorrelated():
    sizes = np.abs(draw(2))
    assert abs(np.corrcoef(sizes[1:], sizes[:-1])[0, 1]) < 4 / math.sqrt(len(sizes))


@pytest.mark.parametrize("scale", [0, -1, 2**49])
def test_a_scale_that_cannot_be_sampled_exactly_is_refused(scale):
    with pytest.raises(ValueError, match="scale"):
        draw(scale)


def test_epsilon_is_taken_as_written():
    assert Budget.covering(96, 0.1, bytes).split(2).epsilon == Fraction(1, 1920)
