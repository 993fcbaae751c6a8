"""The library's front door: granules of any numeric table, in the table's own units."""

import os
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike

from meterveil.core.errors import InputError
from meterveil.granules.bounds import Bounds, as_table
from meterveil.granules.frameworks import FRAMEWORKS, Framework, Plan
from meterveil.granules.histogram import Spacing
from meterveil.granules.model import Granules
from meterveil.granules.noise import MAX_EPSILON, MIN_EPSILON, Budget, RandomBytes
from meterveil.granules.shapes import Method, build

MAX_COLUMNS = 200
MAX_PROTECTED_ROWS = 100_000
_DEFAULT_METHOD = Method()


@dataclass(frozen=True)
class Privacy:
    """ε covers any change to `protected_rows` rows. The number of rows is public."""

    epsilon: float = 1.0
    framework: Framework = "is-ing-ii"
    protected_rows: int = 1
    spacing: Spacing | None = None  # Default: log for one column that starts at 0, as loads do.

    def __post_init__(self) -> None:
        if not MIN_EPSILON <= self.epsilon <= MAX_EPSILON:
            raise InputError(f"epsilon must be from {MIN_EPSILON:g} to {MAX_EPSILON:g}")
        if self.framework not in FRAMEWORKS:
            raise InputError(f"the framework must be one of {', '.join(FRAMEWORKS)}")
        if not 1 <= self.protected_rows <= MAX_PROTECTED_ROWS:
            raise InputError(f"ε can cover from 1 to {MAX_PROTECTED_ROWS:,} rows together")


def granulate(
    values: ArrayLike,
    bounds: Bounds | None = None,
    method: Method = _DEFAULT_METHOD,
    weights: ArrayLike | None = None,
) -> Granules:
    """Exact granules, with no privacy. Without bounds, the data's extremes serve."""
    table = as_table(values)
    _check_columns(table.shape[1], method)
    bounds = bounds or Bounds.around(table)
    points = bounds.scaled(table)
    masses = np.ones(len(table)) if weights is None else np.asarray(weights, np.float64)
    if masses.shape != (len(table),) or not (masses >= 0).all() or not 0 < masses.sum() < np.inf:
        raise InputError("give one finite weight for each row, none negative and not all zero")
    if table.shape[1] == 1:  # Meters repeat their values, so this often saves most of the work.
        distinct, rows = np.unique(points[:, 0], return_inverse=True)
        points, masses = distinct[:, None], np.asarray(np.bincount(rows, masses), np.float64)
    return _finished(build(points, masses, method, -bounds.lower / bounds.span), bounds)


def granulate_privately(
    values: ArrayLike,
    bounds: Bounds,
    privacy: Privacy,
    method: Method = _DEFAULT_METHOD,
    random_bytes: RandomBytes = os.urandom,
) -> Granules:
    """ε-differentially private granules. Every call spends ε anew.

    `bounds` must be known without looking at the data; values beyond them are clipped.
    """
    table = as_table(values)
    _check_columns(table.shape[1], method)
    plan = Plan(
        method,
        Budget.covering(privacy.protected_rows, privacy.epsilon, random_bytes),
        privacy.spacing or ("log" if bounds.lower.tolist() == [0] else "even"),
        -bounds.lower / bounds.span,
    )
    return _finished(FRAMEWORKS[privacy.framework](bounds.scaled(table), plan), bounds)


def _check_columns(columns: int, method: Method) -> None:
    if columns > MAX_COLUMNS:
        raise InputError(f"granules take at most {MAX_COLUMNS} columns; choose some")
    if method.shape == "interval" and columns > 1:
        raise InputError("an interval has one column; choose it, or use the hypercube shape")


def _finished(unit_granules: Granules, bounds: Bounds) -> Granules:
    granules = bounds.restored(unit_granules)
    on_a_line = granules.shape == "hypercube" and len(bounds.lower) == 1
    return replace(granules, shape="interval") if on_a_line else granules
