"""Brings a true and a released series onto the same intervals."""

import math
from dataclasses import dataclass
from datetime import UTC, datetime

import numpy as np

from meterveil.core.clock import local_seconds
from meterveil.core.errors import InputError
from meterveil.core.series import DAY_S, LoadSeries
from meterveil.measures.profile import Profile, load_profile
from meterveil.measures.resemblance import lagged_correlations

_SEGMENT_STARTS_S = np.array([6.5, 9.5, 15.5, 22.5]) * 3600
_FEW_INTERVALS = 672
_WIDEST_ZONE_S = 14 * 3600


@dataclass(frozen=True)
class Aligned:
    true: Profile
    released: Profile
    interval_s: int
    cautions: tuple[str, ...]


def day_profile(series: LoadSeries) -> Profile:
    """A regular series with its gaps, and with the four times of day that MIᵐ keeps apart."""
    second = local_seconds(series.start_s, series.timezone) % DAY_S
    return load_profile(
        series.power_w,
        position=series.start_s // usual_interval_s(series),
        segment=np.searchsorted(_SEGMENT_STARTS_S, second, "right") % len(_SEGMENT_STARTS_S),
    )


def align(true: LoadSeries, released: LoadSeries) -> Aligned:
    """Keeps the intervals that both cover, at the coarser of their resolutions."""
    cautions = []
    interval_s = max(usual_interval_s(true), usual_interval_s(released))
    if not _on_one_grid(true, released, interval_s):
        minutes = max(round(interval_s / 60), 1)
        true, released, interval_s = (
            true.in_slots(minutes),
            released.in_slots(minutes),
            minutes * 60,
        )
        cautions.append(f"the intervals differ, so both series were averaged to {minutes} minutes")
    x, y = _shared(true, released)
    if len(x) < max(len(true), len(released)):
        cautions.append(
            f"only the {len(x):,} intervals in both series count; the true one has "
            f"{len(true):,} and the released one {len(released):,}"
        )
    if len(x) < _FEW_INTERVALS:
        cautions.append("on so few intervals chance alone scores high: read the shuffled values")
    for name, profile in (("true", x), ("released", y)):
        if profile.constant:
            cautions.append(f"the {name} series is constant, so most measures are 0 by definition")
    if shift_s := _likely_shift_s(true, released, interval_s):
        cautions.append(
            f"the series match far better with the released one moved by {shift_s / 3600:+g} h; "
            "if that is a time zone, these values flatter it: check --timezone"
        )
    return Aligned(x, y, interval_s, tuple(cautions))


def usual_interval_s(series: LoadSeries) -> int:
    if not len(series):
        raise InputError("a series has no readings")
    return int(np.quantile(series.end_s - series.start_s, 0.5, method="lower"))


def _on_one_grid(true: LoadSeries, released: LoadSeries, interval_s: int) -> bool:
    return all(
        (series.end_s - series.start_s == interval_s).all()
        and not ((series.start_s - true.start_s[0]) % interval_s).any()
        for series in (true, released)
    )


def _shared(true: LoadSeries, released: LoadSeries) -> tuple[Profile, Profile]:
    start_s, in_true, in_released = np.intersect1d(
        true.start_s, released.start_s, assume_unique=True, return_indices=True
    )
    if not len(start_s):
        raise InputError(
            f"the series share no interval: the true one runs {_span(true)} "
            f"and the released one {_span(released)}"
        )
    x = day_profile(LoadSeries(start_s, true.end_s[in_true], true.power_w[in_true], true.timezone))
    return x, x.with_values(released.power_w[in_released])


def _span(series: LoadSeries) -> str:
    first, last = (datetime.fromtimestamp(at, UTC) for at in (series.start_s[0], series.end_s[-1]))
    return f"from {first:%Y-%m-%d %H:%M} to {last:%Y-%m-%d %H:%M} UTC"


def _likely_shift_s(true: LoadSeries, released: LoadSeries, interval_s: int) -> int:
    """A wrong time zone makes any release look private, so look for one."""
    minutes = max(math.ceil(interval_s / 60), 15)
    try:
        x, y = _shared(true.in_slots(minutes), released.in_slots(minutes))
    except InputError:  # Under an hour of readings.
        return 0
    max_lag = min(_WIDEST_ZONE_S // (minutes * 60), len(x.steps) // 4)
    match = np.nan_to_num(lagged_correlations(x.steps, y.steps, max_lag))
    beyond_chance = max(0.3, 5 / math.sqrt(len(x.steps)), 2 * match[max_lag])
    return int(match.argmax() - max_lag) * minutes * 60 if match.max() > beyond_chance else 0
