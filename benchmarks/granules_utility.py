"""How much of a home's true granules a private summary keeps, for weeks and for single days.

Usage: python benchmarks/granules_utility.py [FOLDER of load files] [EVERY]
Takes every EVERYth week (default 1) of each file, and one day of each such week. Without the
folder, it takes simulated homes.
"""

import sys
from pathlib import Path
from zoneinfo import ZoneInfo

import numpy as np
from tqdm import tqdm

from meterveil.core.series import DAY_S
from meterveil.granules.bounds import Bounds
from meterveil.granules.denoise import project
from meterveil.granules.histogram import HOME_RANGE_W, power_granules
from meterveil.granules.indices import score
from meterveil.granules.model import DEFAULT_BETA, DEFAULT_COUNT, Granules
from meterveil.granules.summary import Summariser, SummarySettings
from meterveil.granules.table import Privacy, granulate, granulate_privately
from meterveil.readers.history import read_history
from meterveil.readers.options import ReadOptions
from meterveil.simulator.sites import simulate_site

HOMES = Path(__file__).resolve().parents[2] / "shared/data/homes"
SLOT_MINUTES = 30
DAY_SLOTS = DAY_S // (60 * SLOT_MINUTES)
HOME = Bounds.of((0, HOME_RANGE_W))


def read_homes(paths):
    options = ReadOptions(timezone=ZoneInfo("UTC"))
    return [read_history(path, options) for path in paths]


def whole_weeks(sites, every):
    """[week, slot], of the weeks that lack no reading."""
    weeks = []
    for site in sites:
        slots = site.in_slots(SLOT_MINUTES)
        starts_s = Summariser(SummarySettings(), SLOT_MINUTES).window_start_s(slots.start_s)
        pieces = np.split(slots.power_w, np.flatnonzero(np.diff(starts_s)) + 1)
        weeks += [piece for piece in pieces if len(piece) == 7 * DAY_SLOTS]
    return np.array(weeks[::every])


def one_day_of_each(weeks):
    return weeks.reshape(len(weeks), 7, DAY_SLOTS)[np.arange(len(weeks)), np.arange(len(weeks)) % 7]


def summaries(windows, random_bytes, **settings):
    """What the daemon would publish for each row."""
    window = "day" if windows.shape[1] == DAY_SLOTS else "week"
    summariser = Summariser(SummarySettings(window=window, **settings), SLOT_MINUTES)
    state = summariser.initial_state(len(windows))
    for slot in windows.T:
        summariser.add(state, np.arange(len(windows)), slot)
    return summariser.close(state, random_bytes)


def published(windows, random_bytes, **settings):
    def granules(summary):
        center, lower, upper, share = (
            np.array([[granule[key]] for granule in summary["granules"]], float)
            for key in ("center_w", "lower_w", "upper_w", "share")
        )
        return Granules(center, lower, upper, share[:, 0])

    return [granules(summary) for summary in summaries(windows, random_bytes, **settings)]


def thresholded(windows, random_bytes):
    """The plain way from the same noisy counts to granules, given a home's range."""
    histograms = [s["histogram"] for s in summaries(windows, random_bytes, range_w=HOME_RANGE_W)]
    noisy = np.array([histogram["counts"] for histogram in histograms], float)
    kept = np.where(noisy >= 2 * histograms[0]["noise_scale"], noisy, 0)
    counts = np.where(kept.any(axis=1, keepdims=True), kept, project(noisy, windows.shape[1]))
    edges_w = np.array(histograms[0]["edges_w"], float)
    batch = power_granules(edges_w, counts, DEFAULT_COUNT, DEFAULT_BETA)
    return [batch.of_row(row) for row in range(len(windows))]


def of_tables(windows, random_bytes, framework):
    privacy = Privacy(1.0, framework)
    return [granulate_privately(row, HOME, privacy, random_bytes=random_bytes) for row in windows]


def methods(windows, random_bytes):
    """Each method's name, and a call that gives its granules for every window."""
    given = (windows, random_bytes)
    return {
        "no noise": lambda: [granulate(row, HOME) for row in windows],
        "default": lambda: published(*given),
        "threshold, 10 kW": lambda: thresholded(*given),
        "no data": lambda: [granulate(windows.ravel(), HOME)] * len(windows),
        "is-ing-i": lambda: published(*given, framework="is-ing-i", range_w=HOME_RANGE_W),
        "es-ing": lambda: published(*given, framework="es-ing", range_w=HOME_RANGE_W),
        "es-ing-deconvolved": lambda: of_tables(*given, "es-ing-deconvolved"),
        "is-ing-ii-literal": lambda: of_tables(*given, "is-ing-ii-literal"),
        "default, ε = 2": lambda: published(*given, epsilon=2),
        "default, ε = 4": lambda: published(*given, epsilon=4),
        "default, hour": lambda: published(*given, protects="hour"),
        "default, day": lambda: published(*given, protects="day"),
    }


def mean_scores(granules, windows):
    """Q, the Wasserstein distance in watts, and the median error of the mean."""
    scores = [score(ours, row, HOME) for ours, row in zip(granules, windows, strict=True)]
    return (
        np.mean([indices.q for indices in scores]),
        np.mean([indices.wasserstein[0] for indices in scores]),
        np.median([error for indices in scores if (error := indices.mean_error[0]) is not None]),
    )


def main():
    folder = Path(sys.argv[1]) if len(sys.argv) > 1 else HOMES
    if folder == HOMES and not folder.is_dir():
        sites = [simulate_site(seed, 364) for seed in range(60)]
    else:
        sites = read_homes(sorted(folder.glob("*.csv*")))
    weeks = whole_weeks(sites, int(sys.argv[2]) if len(sys.argv) > 2 else 1)
    for name, windows in (("weeks", weeks), ("days", one_day_of_each(weeks))):
        print(f"\n{len(windows)} {name} of {len(sites)} homes, ε = 1, scored against true readings")
        print(f"{'':20}      Q   kept   W1 (W)  mean off by (median)")
        exact_q = None
        calls = methods(windows, np.random.default_rng(0).bytes)
        for method, call in tqdm(calls.items(), leave=False, disable=None):
            q, distance_w, mean_error = mean_scores(call(), windows)
            exact_q = exact_q or q
            tqdm.write(
                f"{method:20} {q:6.3f} {q / exact_q:6.1%} {distance_w:8.0f} {mean_error:8.0%}"
            )


if __name__ == "__main__":
    main()
