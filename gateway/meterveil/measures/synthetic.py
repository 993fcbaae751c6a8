"""The paper's four synthetic algorithms, and Tables IV to VI computed from them."""

from typing import Literal

import numpy as np

from meterveil.measures.catalogue import MEASURES
from meterveil.measures.profile import Profile, load_profile

Algorithm = Literal["A", "B", "C", "D"]
Table = dict[tuple[str, str], float]  # By row and column.

# The power range that each device is shown in. The paper prints neither C nor D: these are the
# orders that give its values.
_RANGE_BY_DEVICE = {"B": (0, 1, 2, 3), "C": (0, 3, 2, 1), "D": (3, 2, 1, 0)}
_ALGORITHMS: tuple[Algorithm, ...] = ("A", "B", "C", "D")


def synthetic_pair(
    algorithm: Algorithm,
    chance: np.random.Generator,
    *,
    readings_a_day: int = 200,
    length: int = 6400,
    label_shift: int = 0,
) -> tuple[Profile, Profile]:
    """Four devices take turns each day. A hides which is on; B, C and D only blur its power."""
    device = np.arange(length) % readings_a_day * 4 // readings_a_day
    true = load_profile(device + chance.random(length), segment=np.roll(device, label_shift))
    if algorithm == "A":
        return true, true.with_values(4 * chance.random(length))
    shown = np.array(_RANGE_BY_DEVICE[algorithm])[device]
    return true, true.with_values(shown + chance.random(length))


def synthetic_tables(draws: int = 100, seed: int = 0) -> dict[str, Table]:
    """Means over `draws`, keyed like `published.SYNTHETIC_TABLES`."""
    chance = np.random.default_rng(seed)

    def mean(name: str, algorithm: Algorithm = "B", **options: int) -> float:
        pairs = (synthetic_pair(algorithm, chance, **options) for _ in range(draws))
        return sum(MEASURES[name](*pair) for pair in pairs) / draws

    return {
        "IV": {
            (algorithm, name): mean(name, algorithm) * (-1 if name == "h" else 1)
            for algorithm in _ALGORITHMS
            for name in ("r2", "mi_i", "mi_m", "delta_r2", "h")
        },
        "V": {
            ("delta_r2", str(count)): mean("delta_r2", readings_a_day=count)
            for count in (4, 8, 20, 40, 100, 200, 400, 800)
        },
        "VI": {
            ("mi_m", str(shift)): mean("mi_m", label_shift=shift)
            for shift in (0, 1, 2, 4, 8, 16, 25)
        },
    }
