import subprocess
import sys
from datetime import UTC, datetime

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import ValidationError

from benchmarks import granules_utility as utility
from meterveil.core.messages import SummaryMessage
from meterveil.granules.histogram import bin_of, merged_granules, noise_variance
from meterveil.granules.summary import Summariser, SummarySettings
from meterveil.granules.table import granulate


def summaries(windows, **settings):
    return utility.summaries(windows, np.random.default_rng(0).bytes, **settings)


def mean_w(granules):
    return sum(granule["center_w"] * granule["share"] for granule in granules)


def test_raw_readings_protect_a_day_unless_told_otherwise():
    assert SummarySettings().protects == "reading"
    assert SummarySettings(of="raw").protects == "day"
    assert SummarySettings(of="raw", protects="hour").protects == "hour"


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"framework": "es-ing"}, "set range_w"),
        ({"epsilon": 0}, "epsilon"),
        ({"epsilon": float("inf")}, "epsilon"),
        ({"seed": 1}, "seed"),
    ],
)
def test_bad_settings_are_named(settings, cause):
    with pytest.raises(ValidationError, match=cause):
        SummarySettings(**settings)


def test_frameworks_may_be_spelled_as_in_the_paper():
    assert SummarySettings(framework="IS-InG-I", range_w=10_000).framework == "is-ing-i"


def test_windows_start_at_midnight_utc_and_weeks_on_monday():
    sunday_s = int(datetime(2025, 3, 30, 23, 59, tzinfo=UTC).timestamp())
    for window, day in (("week", 24), ("day", 30)):
        start_s = Summariser(SummarySettings(window=window), 15).window_start_s(sunday_s)
        assert start_s == datetime(2025, 3, day, tzinfo=UTC).timestamp()


def test_layout_changes_when_stored_counts_would_mean_something_else():
    def layout(minutes=15, **settings):
        return Summariser(SummarySettings(**settings), minutes).layout

    others = [layout(30), layout(of="raw"), layout(window="day"), layout(range_w=10_000)]
    others += [layout(range_w=20_000), layout(range_w=10_000, framework="es-ing")]
    assert len({layout(), *others}) == 7
    assert layout(epsilon=2, granules=3, protects="day") == layout()


def test_more_readings_than_slots_are_never_summarised():
    summariser = Summariser(SummarySettings(window="day"), 60)
    with pytest.raises(ValueError, match="more readings than slots"):
        summariser.close(summariser.initial_state(1) + 1)


@pytest.mark.filterwarnings("error")
@given(
    framework=st.sampled_from(["is-ing-ii", "is-ing-i", "es-ing", None]),
    of=st.sampled_from(["released", "raw"]),
    epsilon=st.sampled_from([0.001, 1 / 3, 1, 1000]),
    range_w=st.sampled_from([500, 10_000, 10**9]),
    powers_w=st.lists(st.just(np.nan) | st.floats(0, 1e12), min_size=1, max_size=4),
)
def test_every_summary_is_a_valid_message(framework, of, epsilon, range_w, powers_w):
    chosen = {"framework": framework, "range_w": range_w} if framework else {}
    [fields] = summaries(np.resize(powers_w, (1, 48)), of=of, epsilon=epsilon, **chosen)
    message = SummaryMessage(start=0, end=86_400, **fields)
    assert sum(granule.share for granule in message.granules) == pytest.approx(1, abs=1e-6)
    assert all(g.lower_w <= g.center_w <= g.upper_w for g in message.granules)
    assert (message.histogram is None) == (of == "released" and framework in ("is-ing-i", "es-ing"))


@pytest.mark.parametrize("typical_w", [80, 400, 30_000, 2_000_000])
def test_the_default_suits_a_flat_and_a_factory(typical_w):
    weeks = typical_w * np.random.default_rng(1).lognormal(0, 0.6, (200, 336))
    means_w = [mean_w(summary["granules"]) for summary in summaries(weeks)]
    errors = np.abs(means_w / weeks.mean(axis=1) - 1)
    assert np.median(errors) < 0.05 and errors.max() < 0.5


@pytest.mark.parametrize("slots_on", [56, 280])
def test_a_plant_that_is_either_off_or_on_keeps_both_states(slots_on):
    weeks = np.tile(np.repeat([0, 500_000], [336 - slots_on, slots_on]), (50, 1))
    for summary in summaries(weeks):
        on = sum(g["share"] for g in summary["granules"] if g["center_w"] > 100_000)
        assert on == pytest.approx(slots_on / 336, abs=0.08)


@pytest.mark.parametrize("chosen", [{}, {"framework": "is-ing-i", "range_w": 10_000}])
def test_raw_counts_add_up_without_bias(chosen):
    homes = 2000
    weeks = np.random.default_rng(1).lognormal(6, 0.7, (homes, 336))
    weeks[:, :8] = np.nan
    histograms = [s["histogram"] for s in summaries(weeks, of="raw", protects="hour", **chosen)]
    noisy = np.array([[*histogram["counts"], histogram["missing"]] for histogram in histograms])
    edges_w = np.array(histograms[0]["edges_w"])
    true = np.bincount(bin_of(weeks[:, 8:].ravel(), edges_w), minlength=len(edges_w))
    true[-1] = 8 * homes
    variance = homes * noise_variance(histograms[0]["noise_scale"])
    errors = (noisy.sum(axis=0) - true) / np.sqrt(variance)
    assert noisy.min() < 0
    assert np.abs(errors).max() < 4 and 0.5 < errors.std() < 1.5
    merged = merged_granules(edges_w, noisy.sum(axis=0)[:-1], variance)
    assert mean_w(merged) == pytest.approx(np.nanmean(weeks), rel=0.1)


def test_real_weeks_keep_their_quality_and_beat_es_ing(shared):
    homes = utility.read_homes(sorted((shared / "data/homes").glob("*.csv.gz")))
    weeks = utility.whole_weeks(homes, every=7)
    methods = utility.methods(weeks, np.random.default_rng(0).bytes)
    exact, default, es_ing = (
        utility.mean_scores(methods[name](), weeks) for name in ("no noise", "default", "es-ing")
    )
    assert len(weeks) > 400
    assert default[0] >= 0.95 * exact[0]
    assert default[1] <= es_ing[1] / 10


def test_with_little_noise_a_summary_is_close_to_the_exact_granules():
    week = np.random.default_rng(1).normal([150, 700, 2000, 5000], 30, (84, 4)).ravel()
    [summary] = summaries(week[None], epsilon=1000)
    centers_w = [granule["center_w"] for granule in summary["granules"]]
    np.testing.assert_allclose(centers_w, granulate(week).center[:, 0], rtol=0.15)


def test_summaries_need_no_heavy_library():
    code = (
        "import sys; from meterveil.granules.summary import *;"
        "s = Summariser(SummarySettings(), 15); s.close(s.initial_state(1));"
        "assert not {'scipy', 'pandas', 'torch', 'matplotlib', 'tqdm'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)
