"""One series as the measures see it, with the work that they share done once."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike, NDArray

from meterveil.core.errors import InputError
from meterveil.measures.medoids import Medoids
from meterveil.measures.wavelets import wavelet_filter

Floats = NDArray[np.float64]
Integers = NDArray[np.int64]

BINS = 20
FEATURE_THRESHOLD_W = 50.0
MIN_STEPS = 3


@dataclass(frozen=True, repr=False, eq=False)
class Profile:
    """Make one with `load_profile`, and the series to compare with it by `with_values`."""

    values: Floats
    position: Integers  # The number of each value's interval. Gaps skip numbers.
    segment: Integers  # Which part of the day, or which device, each value belongs to.
    threshold: float  # The smallest step that counts as a feature.
    bin_count: int

    def __len__(self) -> int:
        return len(self.values)

    def with_values(self, values: ArrayLike) -> "Profile":
        """Another series over the same intervals."""
        checked = _checked(values)
        if len(checked) != len(self):
            raise InputError(f"the series differ in length: {len(self)} and {len(checked)} values")
        return replace(self, values=checked)

    @cached_property
    def constant(self) -> bool:
        return bool(self.values.min() == self.values.max())

    @cached_property
    def follows(self) -> NDArray[np.intp]:
        """The values that come straight after another, with no gap between."""
        return np.flatnonzero(np.diff(self.position) == 1) + 1

    @cached_property
    def steps(self) -> "Profile":
        """First differences, which the Δ measures take."""
        later = self.follows
        values = self.values[later] - self.values[later - 1]
        return replace(
            self, values=values, position=self.position[later], segment=self.segment[later]
        )

    @cached_property
    def bins(self) -> Integers:
        return bin_index(self.values, self.bin_count)

    @cached_property
    def medoids(self) -> Medoids:
        return Medoids(self.values)

    @cached_property
    def filtered(self) -> Floats:
        return wavelet_filter(self.values)


def load_profile(
    values: ArrayLike,
    *,
    position: ArrayLike | None = None,
    segment: ArrayLike | None = None,
    threshold: float = FEATURE_THRESHOLD_W,
    bin_count: int = BINS,
) -> Profile:
    """Values are in watts, unless `threshold` gives 50 W in their unit."""
    checked = _checked(values)
    count = len(checked)
    places = np.arange(count) if position is None else np.asarray(position, np.int64)
    labels = np.zeros(count, np.int64) if segment is None else np.asarray(segment)
    if places.shape != checked.shape or labels.shape != checked.shape:
        raise InputError("give one position and one segment for each value")
    if (np.diff(places) < 1).any():
        raise InputError("positions must rise")
    profile = Profile(
        checked, places, np.unique(labels, return_inverse=True)[1], threshold, bin_count
    )
    if len(profile.follows) < MIN_STEPS:
        raise InputError(
            f"too short to measure: {count} values with {len(profile.follows)} steps between "
            f"neighbours, where at least {MIN_STEPS} steps are needed"
        )
    return profile


def bin_index(values: Floats, bin_count: int, span: tuple[float, float] | None = None) -> Integers:
    """Equal-width bins, closed on the right, over `span` or else the values' own range."""
    low, high = span or (values.min(), values.max())
    inner_edges = low + np.arange(1, bin_count) * ((high - low) / bin_count)
    return np.searchsorted(inner_edges, values, side="left")


def _checked(values: ArrayLike) -> Floats:
    array = np.asarray(values, np.float64)
    if array.ndim != 1 or not np.isfinite(array).all():
        raise InputError("a series must be one row of finite numbers; leave gaps out")
    return array
