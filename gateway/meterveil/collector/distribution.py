"""Adds summaries up into one load distribution, and says how much of it may be noise."""

import hashlib
import json
import math
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Self

import numpy as np

from meterveil.core.messages import SummaryMessage
from meterveil.granules.histogram import (
    PowerGranule,
    merged_granules,
    noise_variance,
    power_edges_w,
)

# 95% of one Laplace variable lies within this many standard deviations; sums need fewer (1.96).
_DEVIATIONS_95 = math.log(20) / math.sqrt(2)
_WIDE_EDGES_W = power_edges_w(None)


@lru_cache(maxsize=64)
def _digest(of: str, basis: str, edges_w: tuple[float, ...]) -> str:
    return f"{of}-{basis}-{hashlib.sha256(repr(edges_w).encode()).hexdigest()[:12]}"


@dataclass(frozen=True)
class LoadTime:
    """The time that meters spent in each band of load.

    Minutes make slot lengths comparable, and whole numbers can be taken out again exactly.
    """

    of: str
    basis: str  # "counts", or "granules" for summaries with no histogram, whose noise is unknown.
    edges_w: list[float]
    minutes: list[int]  # One for each band, then the time with no value.
    variance: int  # Of each of those.
    window_minutes: int
    summaries: int

    @classmethod
    def of_summary(cls, summary: SummaryMessage) -> Self:
        window_minutes = max(round((summary.end - summary.start).total_seconds() / 60), 1)
        if (histogram := summary.histogram) and (slot := summary.minutes):
            minutes = [count * slot for count in (*histogram.counts, histogram.missing)]
            scale = histogram.noise_scale
            variance = math.ceil(noise_variance(scale) * slot**2) if scale else 0
            return cls(
                summary.of, "counts", histogram.edges_w, minutes, variance, window_minutes, 1
            )
        share_below = np.zeros(len(_WIDE_EDGES_W))
        for granule in summary.granules:
            width_w = max(granule.upper_w - granule.lower_w, 1)
            share_below += granule.share * np.clip(
                (_WIDE_EDGES_W - granule.lower_w) / width_w, 0, 1
            )
        minutes = np.diff(np.rint(share_below * window_minutes)).astype(int).tolist()
        minutes.append(max(window_minutes - sum(minutes), 0))
        return cls(summary.of, "granules", _WIDE_EDGES_W.tolist(), minutes, 0, window_minutes, 1)

    @classmethod
    def decode(cls, text: str) -> Self:
        return cls(**json.loads(text))

    def encode(self) -> str:
        return json.dumps(vars(self), separators=(",", ":"))

    @property
    def layout(self) -> str:
        """Only those with one layout can be added up."""
        return _digest(self.of, self.basis, tuple(self.edges_w))

    def __add__(self, other: Self) -> Self:
        return replace(
            self,
            minutes=[a + b for a, b in zip(self.minutes, other.minutes, strict=True)],
            variance=self.variance + other.variance,
            window_minutes=self.window_minutes + other.window_minutes,
            summaries=self.summaries + other.summaries,
        )

    def __neg__(self) -> Self:
        return replace(
            self,
            minutes=[-minutes for minutes in self.minutes],
            variance=-self.variance,
            window_minutes=-self.window_minutes,
            summaries=-self.summaries,
        )

    def shares(self) -> list[tuple[float, float | None, float | None]]:
        """Each band's share of the windows' time, then the share with no value; and 95% intervals.

        The windows' length is public, so the only uncertain number in a share is its own count.
        """
        margin = _DEVIATIONS_95 * math.sqrt(self.variance)

        def share(minutes: float) -> float:
            return round(min(max(minutes / self.window_minutes, 0.0), 1.0), 7)

        if self.basis == "granules":
            return [(share(minutes), None, None) for minutes in self.minutes]
        return [(share(at), share(at - margin), share(at + margin)) for at in self.minutes]

    def granules(self) -> list[PowerGranule]:
        unit = 15  # The denoiser thinks in slots.
        counts = [minutes / unit for minutes in self.minutes[:-1]]
        return merged_granules(self.edges_w, counts, self.variance / unit**2)
