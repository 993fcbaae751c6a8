"""Gradient-boosted trees on windowed features."""

import lightgbm
import numpy as np
from numpy.typing import NDArray

from meterveil.audit.attackers.view import View

_PARAMETERS = {
    "objective": "binary",
    "learning_rate": 0.12,
    "num_leaves": 12,
    "max_bin": 31,
    "feature_fraction": 0.4,
    "lambda_l2": 5,
    "force_col_wise": True,
    "num_threads": 1,
    "verbosity": -1,
}


def boosted_log_odds(
    features: NDArray[np.float64], labels: NDArray[np.bool_], seen: NDArray[np.bool_]
) -> NDArray[np.float64]:
    """Fits the `seen` rows and scores all of them."""
    trees = lightgbm.train(_PARAMETERS, lightgbm.Dataset(features[seen], labels[seen]), 60)
    return np.asarray(trees.predict(features, raw_score=True, num_threads=1))


def attack_with_trees(view: View, seen: NDArray[np.bool_]) -> NDArray[np.float64]:
    features = np.concatenate([view.window_statistics, view.calendar], axis=-1)
    rows = features.reshape(seen.size, -1)
    return boosted_log_odds(rows, view.days.occupied.ravel(), seen.ravel()).reshape(seen.shape)
