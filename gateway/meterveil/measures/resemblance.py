"""Measures of how closely the released load `y` follows the true load `x`."""

import numpy as np

from meterveil.measures.information import ratio
from meterveil.measures.profile import Floats, Profile

MAX_LAG = 10
MAX_CLUSTERS = 25
_ROUNDING = 1e-12


def lagged_correlations(x: Profile, y: Profile, max_lag: int) -> Floats:
    """corr(x[t + lag], y[t]) for lags from -max_lag to max_lag; NaN where it is undefined."""
    # A gap that no lag can span may as well be just that long.
    place = np.cumsum(np.minimum(np.diff(x.position, prepend=x.position[0]), max_lag + 1))
    rows = np.zeros((3, place[-1] + 1 + 2 * max_lag))
    rows[:2, place + max_lag] = x.values - x.values.mean(), y.values - y.values.mean()
    rows[2, place + max_lag] = 1
    true, released, known = rows

    def total(shifted: Floats, fixed: Floats) -> Floats:
        return np.correlate(shifted, fixed[max_lag : len(fixed) - max_lag])

    count = np.maximum(total(known, known), 1)
    sum_x, sum_y = total(true, known), total(known, released)
    squares_x, squares_y = total(true**2, known), total(known, released**2)
    spread_x, spread_y = squares_x - sum_x**2 / count, squares_y - sum_y**2 / count
    defined = (spread_x > _ROUNDING * squares_x) & (spread_y > _ROUNDING * squares_y)
    scale = np.sqrt(np.where(defined, spread_x * spread_y, np.nan))
    return np.asarray(np.clip((total(true, released) - sum_x * sum_y / count) / scale, -1, 1))


def lagged_determination(x: Profile, y: Profile) -> float:
    """Squares the largest signed correlation: only that gives the paper's values."""
    correlations = lagged_correlations(x, y, MAX_LAG)
    return 0.0 if np.isnan(correlations).all() else float(np.nanmax(correlations) ** 2)


def explained_share(x: Profile, y: Profile) -> float:
    if x.constant or y.constant:
        return 0.0
    explained = float(y.values.var())
    return ratio(explained, explained + float(np.mean((x.values - y.values) ** 2)))


def load_variance(x: Profile, y: Profile) -> float:
    return float(np.mean((y.values - x.values.mean()) ** 2))


def _removed_uncertainty(x: Profile, y: Profile, estimate: Floats) -> float:
    before = (x.values - y.values).std()
    if x.constant or y.constant or before <= _ROUNDING * np.abs(y.values).max():
        return 0.0
    return max(0.0, float(1 - (x.values - estimate).std() / before))


def removed_by_regression(x: Profile, y: Profile) -> float:
    centred = y.values - y.values.mean()
    slope = ratio(float(centred @ (x.values - x.values.mean())), float(centred @ centred))
    return _removed_uncertainty(x, y, slope * centred)  # The intercept changes no spread.


def removed_by_filtering(x: Profile, y: Profile) -> float:
    return _removed_uncertainty(x, y, y.filtered)


def feature_count(x: Profile, y: Profile) -> float:
    return float(np.count_nonzero(np.abs(y.values) > x.threshold))


def true_feature_share(x: Profile, y: Profile) -> float:
    in_both = np.minimum(np.abs(x.values), np.abs(y.values)) > x.threshold
    return ratio(int(np.count_nonzero(in_both)), feature_count(x, y))


def feature_ratio(x: Profile, y: Profile) -> float:
    return ratio(int(np.count_nonzero(y.values)), int(np.count_nonzero(x.values)))


def cluster_similarity(x: Profile, y: Profile) -> float:
    most = min(MAX_CLUSTERS, x.medoids.distinct, y.medoids.distinct)
    if most < 2:
        return 0.0
    clusters = max(range(min(3, most), most + 1), key=x.medoids.silhouette)
    true, released = x.medoids.labels(clusters), y.medoids.labels(clusters)
    return float(np.mean((true == released)[true > 0]))
