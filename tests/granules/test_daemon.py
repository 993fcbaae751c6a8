"""Summaries as a subscriber gets them from `meterveil run`."""

import numpy as np
import pytest

from meterveil.granules.histogram import bin_of
from tests.support.broker import wait_until
from tests.support.commands import meterveil
from tests.support.gateway import MONDAY_S, Peer, status, write_config, write_history
from tests.support.graphs import COUNTING, NOISY

DAY, WEEK = 96, 672


@pytest.fixture
def replay(mosquitto, tmp_path):
    """Runs the daemon on each meter's history, and gives all that the subscriber has had so far."""
    with Peer(mosquitto) as peer:

        def run(histories, name="{}", **settings):
            sources = [
                {
                    "kind": "file",
                    "path": write_history(tmp_path / f"{meter}.csv", powers_w),
                    "id": name.format(meter),
                }
                for meter, powers_w in histories.items()
            ]
            run.config = write_config(tmp_path, mosquitto.url, *sources, **settings)
            meterveil("run", "-c", run.config)
            peer.publish("end", b"")  # The broker keeps order, so this arrives last.
            wait_until(lambda: peer.messages and peer.messages[-1][0] == "end")
            peer.messages.pop()
            return peer.messages

        yield run


def load(typical_w, slots):
    return (typical_w * np.random.default_rng(0).lognormal(0, 0.5, slots)).round(1).tolist()


def test_one_default_serves_a_flat_and_a_factory(replay):
    histories = {"flat": load(150, WEEK), "factory": load(800_000, WEEK)}
    messages = replay(histories)
    for meter, powers_w in histories.items():
        [summary] = messages.of("summary", meter)
        assert (summary["of"], summary["protects"], summary["epsilon"]) == (
            "released",
            "reading",
            1,
        )
        main = max(summary["granules"], key=lambda granule: granule["share"])
        assert 0.4 < main["center_w"] / np.median(powers_w) < 1.6
    assert len({str(summary["histogram"]["edges_w"]) for summary in messages.of("summary")}) == 1
    assert messages.of("bill") == []


def test_raw_counts_survive_a_restart_and_leave_out_filled_slots(replay):
    powers_w = load(400, WEEK)
    powers_w[100:130] = [None] * 30
    settings = {"model": COUNTING, "summary": {"of": "raw", "protects": "reading", "epsilon": 1000}}
    assert replay({"home": powers_w[:300]}, **settings).of("summary") == []
    [summary] = replay({"home": powers_w}, **settings).of("summary")
    histogram = summary["histogram"]
    known_w = np.array([power_w for power_w in powers_w if power_w])
    bins = bin_of(known_w, np.array(histogram["edges_w"]))
    assert histogram["counts"] == np.bincount(bins, minlength=len(histogram["counts"])).tolist()
    assert histogram["missing"] == 30


@pytest.mark.parametrize(
    ("framework", "protects", "noise_scale"),
    [("is-ing-ii", "hour", 16), ("is-ing-i", "day", 768), ("es-ing", "window", 768)],
)
def test_settings_reach_the_summary(replay, framework, protects, noise_scale):
    chosen = {"framework": framework, "protects": protects, "of": "raw", "epsilon": 0.5}
    messages = replay(
        {"home": load(400, 3 * DAY)},
        summary=chosen | {"window": "day", "range_w": 20_000, "granules": 3},
        stream={"enabled": False},
    )
    summaries = messages.of("summary")
    assert len(messages) == len(summaries) == 3
    for summary in summaries:
        assert summary.items() >= chosen.items() and 1 <= len(summary["granules"]) <= 3
        assert summary["histogram"]["edges_w"][-1] == 20_000
        assert summary["histogram"]["noise_scale"] == noise_scale
    assert min(min(summary["histogram"]["counts"]) for summary in summaries) < 0


def test_nothing_refills_the_budget_and_status_shows_it(replay):
    assert len(replay({"home": load(400, WEEK + DAY)}).of("summary")) == 1
    other = {"epsilon": 2, "of": "raw", "window": "day"}
    messages = replay({"home": load(900, WEEK + 2 * DAY)}, "new-{}", model=NOISY, summary=other)
    assert messages.starts_s(kind="summary") == [MONDAY_S, MONDAY_S + 8 * 86_400]

    [meter] = status(replay.config)["budget"]["meters"]
    assert (meter["epsilon_spent"], meter["spent_until"]) == (3, "2026-01-14T00:00:00Z")
    assert "2026-01-14" in meterveil("status", "-c", replay.config).stdout


def test_a_framework_without_its_range_stops_the_daemon(mosquitto, tmp_path):
    source = {"kind": "file", "path": write_history(tmp_path / "home.csv", [100] * 4)}
    config = write_config(tmp_path, mosquitto.url, source, summary={"framework": "es-ing"})
    assert "set range_w" in meterveil("run", "-c", config, exit_code=2).stderr
