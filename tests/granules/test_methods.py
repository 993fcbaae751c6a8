from itertools import product
from typing import get_args

import numpy as np
import pytest
import skfuzzy
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import wasserstein_distance

from benchmarks.granules_paper import synthetic_set
from meterveil.core.errors import InputError
from meterveil.granules.bounds import Bounds
from meterveil.granules.cmeans import find_centers, fuzzy_c_means, memberships, nearest
from meterveil.granules.denoise import deconvolve, project
from meterveil.granules.frameworks import FRAMEWORKS
from meterveil.granules.histogram import bin_of, power_edges_w, power_granules, unit_edges
from meterveil.granules.indices import score
from meterveil.granules.justify import justified_reaches
from meterveil.granules.model import Granules
from meterveil.granules.protocols import Protocol
from meterveil.granules.shapes import Method
from meterveil.granules.table import Privacy, granulate, granulate_privately

seeds = st.integers(0, 2**32)
TEN_BY_TEN = Bounds.of((0, 10), (0, 10))


def test_histogram_vector():
    counts = np.array([[0, 40, 150, 170, 90, 70, 50, 25, 15, 12, 20, 18, 7, 0, 5, 0]], float)
    expected = [
        [0.1838, 0.0334, 0.3760, 0.7738],
        [0.7589, 0.4644, 0.9050, 0.1496],
        [2.5011, 1.6894, 2.5011, 0.0692],
        [6.4433, 5.5726, 6.5209, 0.0074],
    ]
    for edges_w in (unit_edges() * 10_000, power_edges_w(10_000), power_edges_w(None)):
        padded = np.pad(counts, ((0, 0), (0, len(edges_w) - 17)))
        kw = power_granules(edges_w, padded, 4, 10).of_row(0).mapped(1e-3)
        found = np.column_stack([kw.center, kw.lower, kw.upper, kw.share])
        np.testing.assert_allclose(found, expected, atol=0.002)


def test_loss_on_the_papers_synthetic_set():
    draws = [synthetic_set(np.random.default_rng(seed)) for seed in range(20)]
    losses = [
        np.mean([score(granulate(draw, method=Method(count)), draw).j for draw in draws])
        for count in range(2, 8)
    ]
    np.testing.assert_allclose(losses, [19.3, 12.0, 7.8, 6.0, 4.8, 4.0], rtol=0.05)


def test_one_reading_can_move_an_exact_granule_across_the_range():
    readings = np.repeat([0.1, 0.3, 0.5, 0.7], [300, 200, 100, 72])
    assert granulate(readings, Bounds.of((0, 10))).center[-1] == pytest.approx(0.7, abs=0.01)
    readings[0] = 10
    assert granulate(readings, Bounds.of((0, 10))).center[-1] == pytest.approx(10, abs=0.1)


@pytest.mark.parametrize(("rows", "columns", "count"), [(300, 1, 4), (800, 2, 3), (9000, 7, 7)])
def test_c_means_agrees_with_scikit_fuzzy(rows, columns, count):
    rng = np.random.default_rng(0)
    points = rng.beta(0.5, 2, (rows, columns))
    start = rng.random((1, count, columns))
    theirs, their_memberships, *_ = skfuzzy.cmeans(
        points.T, count, 2, error=0, maxiter=25, init=memberships(points, start)[0]
    )
    ours = fuzzy_c_means(points, np.ones((1, rows)), start, tolerance=0, max_rounds=25)
    np.testing.assert_allclose(ours.centers[0], theirs, atol=1e-9)
    np.testing.assert_allclose(memberships(points, ours.centers)[0], their_memberships, atol=1e-8)
    squared = ((points - theirs[:, None]) ** 2).sum(axis=2)
    assert ours.loss[0] == pytest.approx((their_memberships**2 * squared).sum())


@given(seeds, st.integers(1, 3))
def test_a_weight_is_a_repeated_point(seed, columns):
    rng = np.random.default_rng(seed)
    points, repeats = rng.random((20, columns)), rng.integers(0, 4, 20) + (np.arange(20) < 3)
    start = rng.random((1, 3, columns))
    weighted = fuzzy_c_means(points, repeats[None].astype(float), start, 0, 10)
    repeated = fuzzy_c_means(points.repeat(repeats, 0), np.ones((1, repeats.sum())), start, 0, 10)
    np.testing.assert_allclose(weighted.centers, repeated.centers, atol=1e-7)


def test_rows_of_a_batch_do_not_affect_each_other():
    rng = np.random.default_rng(0)
    points, weights = rng.random((50, 1)), rng.random((6, 50)) * (rng.random((6, 50)) < 0.5)
    alone = [find_centers(points, row[None], 4)[0] for row in weights]
    np.testing.assert_allclose(find_centers(points, weights, 4), alone, atol=1e-9)


@given(seeds, st.sampled_from([0.3, 1, 10, 200]))
def test_justified_intervals_are_the_best_of_all_pairs(seed, beta):
    rng = np.random.default_rng(seed)
    size = rng.integers(1, 60)
    groups, weights = rng.integers(0, 3, size), rng.random(size)
    offsets = rng.uniform(-0.5, 0.5, size).round(rng.integers(1, 4))
    found = np.transpose(justified_reaches(groups, offsets, weights, 4, beta))

    for group, (below, above) in enumerate(found):
        own, own_weights = offsets[groups == group], weights[groups == group]
        lows = np.array([-below, 0, *own[own < 0]])[:, None, None]
        highs = np.array([above, 0, *own[own > 0]])[None, :, None]
        coverage = ((lows <= own) & (own <= highs)) @ own_weights
        quality = coverage * (1 - highs + lows)[..., 0] ** beta
        assert quality[0, 0] == pytest.approx(quality.max(), rel=1e-6, abs=0)
    assert found[3].tolist() == [0, 0]


@pytest.fixture(scope="module")
def table():
    return synthetic_set(np.random.default_rng(0))[::4]


def q_of(granules, table, bounds=TEN_BY_TEN):
    return score(granules, table, bounds, beta=3).q


def test_no_other_radius_is_better(table):
    best = granulate(table, TEN_BY_TEN, Method(beta=3, shape="hypersphere"))
    for index, radius in product(range(4), np.linspace(0, 0.4, 41)):
        radii = np.where(np.arange(4) == index, radius, best.radius)
        other = Granules(best.center, best.lower, best.upper, best.share, "hypersphere", radii)
        assert q_of(other, table) <= q_of(best, table) + 1e-9


def test_no_other_triangle_is_better(table):
    column, bounds = table[:, 0], Bounds.of((0, 10))
    best = granulate(column, bounds, Method(count=1, beta=3, shape="fuzzy"))
    for below, above in product(np.linspace(0, 4, 21), repeat=2):
        other = Granules(best.center, best.center - below, best.center + above, best.share, "fuzzy")
        assert q_of(other, column, bounds) <= q_of(best, column, bounds) * 1.0001


def test_a_hypercubes_sides_are_each_columns_best_interval(table):
    cubes = granulate(table, TEN_BY_TEN, Method(count=1, beta=3))
    for index, column in enumerate(table.T):
        interval = granulate(column, Bounds.of((0, 10)), Method(count=1, beta=3))
        assert interval.shape == "interval"
        assert cubes.lower[0, index] == pytest.approx(interval.lower[0, 0])
        assert cubes.upper[0, index] == pytest.approx(interval.upper[0, 0])


@pytest.mark.parametrize("level_of", ["range", "center"])
def test_protocols_keep_their_constraints_and_freedom_pays(table, level_of):
    table, bounds = table**2 / 7, Bounds.of((-5, 15), (-5, 15))
    q = {}
    for protocol in get_args(Protocol):
        granules = granulate(table, bounds, Method(beta=3, protocol=protocol, level_of=level_of))
        size = np.abs(granules.center) if level_of == "center" else 20
        below = (granules.center - granules.lower) / size
        above = (granules.upper - granules.center) / size
        assert np.allclose(below, above) == protocol.endswith("-symmetric")
        assert np.allclose([below, above], [below[:1], above[:1]]) == protocol.startswith("uniform")
        q[protocol] = q_of(granules, table, bounds)
    assert min(q, key=q.get) == "uniform-symmetric"
    assert max(q, key=q.get) == "non-uniform-asymmetric"


def test_the_freest_protocol_is_justifiable_granularity_on_a_grid(table):
    column, bounds = table[:, 1], Bounds.of((0, 10))
    exact, on_grid = (
        q_of(granulate(column, bounds, Method(beta=3, protocol=protocol)), column, bounds)
        for protocol in (None, "non-uniform-asymmetric")
    )
    assert 0.99 * exact < on_grid <= exact


@pytest.mark.parametrize("protocol", get_args(Protocol))
def test_levels_average_to_the_budget(table, protocol):
    granules = granulate(table, TEN_BY_TEN, Method(beta=3, protocol=protocol, mean_level=0.12))
    assert np.mean(granules.upper - granules.lower) == pytest.approx(1.2)


def test_a_budget_is_shared_out_in_the_best_way(table):
    method = Method(2, 3, protocol="non-uniform-symmetric", mean_level=0.1)
    best = granulate(table, TEN_BY_TEN, method)
    for first in np.linspace(0, 0.2, 201):
        reach = np.array([[first], [0.2 - first]]) * 5
        other = Granules(best.center, best.center - reach, best.center + reach, best.share)
        assert q_of(other, table) <= q_of(best, table) + 1e-9


def test_indices_of_a_case_worked_by_hand():
    center, lower, upper = np.array([[2.0, 8], [1, 7], [4, 9]])[..., None]
    values, bounds, share = [1, 2, 3, 4.5, 8], Bounds.of((0, 10)), np.array([0.8, 0.2])
    boxes = score(Granules(center, lower, upper, share), values, bounds, beta=2)
    assert (boxes.coverage, boxes.specificity) == pytest.approx((0.8, 0.75))
    assert boxes.q == pytest.approx(0.6 * 0.7**2 + 0.2 * 0.8**2)
    assert boxes.wasserstein == pytest.approx([wasserstein_distance(values, [2, 8], None, share)])
    assert boxes.mean_error == pytest.approx([1 - 3.2 / 3.7])
    fuzzy = score(Granules(center, lower, upper, share, "fuzzy"), values, bounds, beta=2)
    assert fuzzy.q == pytest.approx(0.3 * 0.85**2 + 0.2 * 0.9**2)


def test_bins_are_closed_on_the_left_and_the_last_on_both_sides():
    assert bin_of(np.array([-1, 0, 1, 1.5, 2, 9]), np.arange(3.0)).tolist() == [0, 0, 1, 1, 1, 1]


def test_projection():
    assert project(np.array([3.0, 1, -9, 2]), 3).tolist() == [2, 0, 0, 1]
    assert project(np.array([5.0, -1, 1]), 11).tolist() == [7, 1, 3]


def test_deconvolution_finds_what_the_noise_smeared():
    rng = np.random.default_rng(0)
    noisy = np.clip(
        rng.choice([0.1, 0.7], 20_000, p=[0.8, 0.2]) + rng.laplace(0, 0.3, 20_000), 0, 1
    )
    shares = deconvolve(noisy.round(3), np.array([0.1, 0.4, 0.7, 1.0]), 0.3)
    np.testing.assert_allclose(shares, [0.8, 0, 0.2, 0], atol=0.03)


@pytest.mark.parametrize("framework", ["es-ing", "is-ing-i", "is-ing-ii"])
def test_with_little_noise_every_framework_finds_the_clusters(framework):
    rng = np.random.default_rng(0)
    centers = np.array([[2.0, 3, 4], [8, 6, 5]])
    values = rng.normal(centers.repeat([1500, 500], axis=0), 0.3)
    granules = granulate_privately(
        values, Bounds.of(*[(0, 10)] * 3), Privacy(100, framework), Method(2), rng.bytes
    )
    np.testing.assert_allclose(granules.center, centers, atol=0.25)
    np.testing.assert_allclose(granules.share, [0.75, 0.25], atol=0.02)


def test_private_boxes_reach_values_that_sit_on_a_bound():
    rng = np.random.default_rng(0)
    values, bounds = np.column_stack([rng.normal(5, 0.5, 5000), np.zeros(5000)]), TEN_BY_TEN
    granules = granulate_privately(values, bounds, Privacy(), Method(1, 1), rng.bytes)
    assert score(granules, values, bounds).coverage > 0.9


def assert_well_formed(granules, bounds):
    slack = 1e-9 * bounds.span + 4 * np.spacing(np.abs(bounds.upper))
    chain = np.broadcast_arrays(
        bounds.lower, granules.lower, granules.center, granules.upper, bounds.upper
    )
    assert (np.diff(chain, axis=0) >= -slack).all()
    assert (np.diff(granules.center[:, 0]) >= -slack[0]).all()
    assert (granules.share >= 0).all() and granules.share.sum() == pytest.approx(1)


awkward_tables = st.integers(1, 3).flatmap(
    lambda columns: st.lists(
        st.tuples(*[st.sampled_from([0.0, 1.0]) | st.floats(-1e12, 1e12)] * columns),
        min_size=1,
        max_size=12,
    )
)
methods = st.builds(
    Method, st.integers(1, 6), shape=st.sampled_from(["hypercube", "hypersphere", "fuzzy"])
) | st.builds(
    Method,
    st.integers(1, 3),
    protocol=st.sampled_from(get_args(Protocol)),
    level_of=st.just("center"),
)


@pytest.mark.filterwarnings("error")
@given(awkward_tables, methods)
def test_any_table_gives_well_formed_granules(rows, method):
    granules = granulate(rows, method=method)
    assert_well_formed(granules, Bounds.around(np.array(rows)))
    indices = score(granules, rows)
    assert 0 <= indices.q <= indices.coverage + 1e-9 <= 1 + 2e-9


@pytest.mark.filterwarnings("error")
@given(awkward_tables, st.sampled_from(list(FRAMEWORKS)), st.sampled_from([0.001, 1, 1000]))
def test_any_table_gives_well_formed_private_granules(rows, framework, epsilon):
    values = np.array(rows)[:, : 1 if framework == "es-ing-deconvolved" else None]
    bounds = Bounds.of(*[(-1, 3)] * values.shape[1])
    random_bytes = np.random.default_rng(0).bytes
    privacy = Privacy(epsilon, framework)
    assert_well_formed(granulate_privately(values, bounds, privacy, Method(), random_bytes), bounds)


def test_repeated_values_are_covered_by_granules_of_no_width():
    values = np.repeat([0.0, 5, 7], [90, 5, 5])
    granules = granulate(values, method=Method(3))
    np.testing.assert_allclose(granules.center[:, 0], [0, 5, 7], atol=1e-6)
    assert nearest(values[:, None], granules.center[None]).max() == 2
    assert score(granules, values).q == pytest.approx(1, abs=1e-4)


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: granulate([]), "at least one row"),
        (lambda: granulate([1, np.nan]), "NaN"),
        (lambda: granulate([1, 2], weights=[1, -1]), "weight"),
        (lambda: granulate([1, 2], TEN_BY_TEN), "1 columns but 2 bounds"),
        (lambda: granulate([[1, 2]], method=Method(shape="interval")), "one column"),
        (lambda: granulate(np.ones((2, 201))), "at most 200 columns"),
        (lambda: Bounds.of((1, 1)), "below its upper"),
        (lambda: Bounds.of((0, np.inf)), "must be numbers"),
        (lambda: Method(shape="fuzzy", protocol="uniform-symmetric"), "protocol"),
        (lambda: Method(mean_level=0.1), "protocol"),
        (lambda: Method(beta=np.nan), "beta"),
        (lambda: Privacy(np.nan), "epsilon"),
    ],
)
def test_mistakes_are_named(call, cause):
    with pytest.raises(InputError, match=cause):
        call()
