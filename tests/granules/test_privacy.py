"""Two independent checks of ε: by observing outputs, and by following the noise exactly.

Run with -s to see the losses that were observed.
"""

from dataclasses import asdict
from unittest import mock

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from meterveil.granules import noise
from meterveil.granules.bounds import Bounds
from meterveil.granules.frameworks import FRAMEWORKS
from meterveil.granules.mechanisms import noisy_clustering, noisy_readings
from meterveil.granules.noise import Budget
from meterveil.granules.shapes import Method
from meterveil.granules.summary import Summariser, SummarySettings
from meterveil.granules.table import Privacy, granulate_privately

EPSILON = 1.0


def observed_loss(first, second):
    """A 99.9% lower bound on ε, from many outputs [trial, number] for each of two neighbours.

    Half of the trials choose the event that best tells the two apart; the others count it.
    """
    half = len(first) // 2
    middles = [np.median(outputs[:half], axis=0) for outputs in (first, second)]
    spread = np.abs(first[:half] - middles[0]).mean(axis=0) + 1e-9

    def leaning(outputs):
        return ((np.abs(outputs - middles[1]) - np.abs(outputs - middles[0])) / spread).sum(axis=1)

    def bound(part, least):
        hits, other_hits = (np.sum(leanings[part] >= least) for leanings in both)
        at_least = stats.beta.ppf(0.0005, hits, half - hits + 1)
        at_most = stats.beta.ppf(0.9995, other_hits + 1, max(half - other_hits, 1e-9))
        return np.log(at_least / at_most) if hits else -np.inf

    both = leaning(first), leaning(second)
    candidates = np.quantile(both[0][:half], 1 - np.geomspace(0.001, 0.9, 40)) - 1e-9
    least = max(candidates, key=lambda least: bound(slice(half), least))
    return bound(slice(half, None), least)


def es_ing(columns):
    def outputs(which, budget):
        return noisy_readings(np.full((20_000, columns), float(which)), budget)

    return outputs


def is_ing_i(which, budget):
    # The reading changes cell, and lies far enough from either center for the largest spread.
    # The other readings hold the centers still, so that the second step's loss shows too.
    points = np.array([[0.36], [0.86], [0.2], [0.3], [0.7], [0.8]])
    counts = np.tile([which, 1 - which, 800, 800, 800, 800], (400_000, 1))
    statistics = noisy_clustering(points, counts, 3201, budget, count=2, spacing="even").statistics
    return np.hstack([step.reshape(len(counts), -1) for step in statistics])


def published_counts(*powers_w):
    def outputs(which, budget):
        summariser = Summariser(SummarySettings(window="day", granules=1), 60)
        state = summariser.initial_state(4000)
        summariser.add(state, np.arange(len(state)), np.full(len(state), powers_w[which]))
        histograms = [s["histogram"] for s in summariser.close(state, budget.random_bytes)]
        return np.array([[*histogram["counts"], histogram["missing"]] for histogram in histograms])

    return outputs


WORST_CASES = {
    "es-ing": es_ing(1),
    "es-ing, two columns; also the literal is-ing-ii's two bounds": es_ing(2),
    "is-ing-i": is_ing_i,
    "is-ing-ii, a reading from 0 to beyond the range": published_counts(0, 1e9),
    "is-ing-ii, a reading that goes missing": published_counts(300, np.nan),
}


def loss_of(case, noise_factor):
    sampler = noise.discrete_laplace
    budget = Budget.covering(1, EPSILON, np.random.default_rng(2).bytes)
    with mock.patch.object(
        noise, "discrete_laplace", lambda scale, *rest: sampler(scale / noise_factor, *rest)
    ):
        loss = observed_loss(WORST_CASES[case](0, budget), WORST_CASES[case](1, budget))
    print(f"\n{case}, noise / {noise_factor}: loss of at least {loss:.2f}")
    return loss


@pytest.mark.parametrize("case", WORST_CASES)
def test_no_loss_above_epsilon_is_observed(case):
    assert EPSILON / 2 < loss_of(case, 1) <= EPSILON


@pytest.mark.parametrize("case", WORST_CASES)
def test_halved_noise_is_caught(case):
    assert loss_of(case, 2) > EPSILON


def exact_loss(release, first, second):
    """The most that the log-likelihood of what `release(first)` drew can differ for `second`.

    The second run is handed the first one's noisy values. Its result must then be the same,
    which shows that the data reach the result through those values alone.
    """
    perturb, sampler = Budget.perturb, noise.discrete_laplace
    steps, scales, losses = [], [], []

    def sample(scale, *rest):
        scales.append(scale)
        return sampler(scale, *rest)

    def record(budget, values, sensitivity):
        noisy = perturb(budget, values, sensitivity)
        steps.append((values.copy(), noisy.copy(), scales.pop()))
        return noisy

    def replay(budget, values, sensitivity):
        first_values, noisy, scale = steps.pop(0)
        losses.append(int(np.abs(values - first_values).sum()) / scale)
        return noisy

    with (
        mock.patch.object(Budget, "perturb", record),
        mock.patch.object(noise, "discrete_laplace", sample),
    ):
        result = release(first)
    with mock.patch.object(Budget, "perturb", replay):
        np.testing.assert_equal(release(second), result)
    assert losses and not steps
    return sum(losses)


def table_release(framework, columns, rows):
    def release(table):
        bounds, privacy = Bounds.of(*[(0, 1)] * columns), Privacy(EPSILON, framework, rows)
        seeded = np.random.default_rng(3).bytes
        return asdict(granulate_privately(table, bounds, privacy, Method(count=2), seeded))

    return release


def summary_release(**options):
    summariser = Summariser(SummarySettings(**options), 30)

    def release(powers_w):
        state = summariser.initial_state(1)
        for power_w in powers_w:
            summariser.add(state, [0], [power_w])
        return summariser.close(state, np.random.default_rng(3).bytes)

    return release


@pytest.mark.parametrize("framework", FRAMEWORKS)
@settings(max_examples=20)
@given(seed=st.integers(0, 2**32), columns=st.integers(1, 3), rows=st.integers(1, 3))
def test_tables_lose_at_most_epsilon(framework, seed, columns, rows):
    columns = 1 if framework == "es-ing-deconvolved" else columns
    rng = np.random.default_rng(seed)
    first = rng.uniform(-0.5, 1.5, (rng.integers(rows, 30), columns))
    second = first.copy()
    second[:rows] = rng.choice([-1e9, 0.0, rng.random(), 1.0, 1e9], (rows, columns))
    assert exact_loss(table_release(framework, columns, rows), first, second) <= EPSILON


@pytest.mark.parametrize("framework", ["es-ing", "is-ing-ii"])
@pytest.mark.parametrize("columns", [1, 3])
def test_tables_get_no_more_noise_than_epsilon_needs(framework, columns):
    first, second = np.zeros((2, columns)), np.ones((2, columns))
    assert exact_loss(table_release(framework, columns, rows=2), first, second) == EPSILON


@pytest.mark.parametrize("framework", ["is-ing-ii", "is-ing-i", "es-ing"])
@pytest.mark.parametrize("of", ["released", "raw"])
@pytest.mark.parametrize(
    ("protects", "slots"), [("reading", 1), ("hour", 2), ("day", 48), ("window", 336)]
)
def test_summaries_lose_at_most_epsilon_for_the_unit_they_name(framework, of, protects, slots):
    release = summary_release(framework=framework, of=of, protects=protects, range_w=10_000)
    rest = np.random.default_rng(4).lognormal(6, 1, 336 - slots)
    losses = [
        exact_loss(release, [*[before_w] * slots, *rest], [*[after_w] * slots, *rest])
        for before_w, after_w in [(0, 1e9), (np.nan, 9000), (2700, 6600)]
    ]
    assert EPSILON / 2 < max(losses) <= EPSILON


def test_the_default_range_tells_nothing_of_a_sites_size():
    release = summary_release(of="raw", protects="window")
    assert exact_loss(release, [100] * 336, [5e6] * 336) == EPSILON
