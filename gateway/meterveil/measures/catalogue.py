"""The measures by name, and their values beside a shuffled baseline."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from meterveil.measures import information, resemblance
from meterveil.measures.profile import Profile

SHUFFLES = 5
Formula = Callable[[Profile, Profile], float]


@dataclass(frozen=True)
class Measure:
    name: str
    symbol: str
    title: str
    formula: Formula
    higher_is_private: bool = False

    def __call__(self, true: Profile, released: Profile) -> float:
        if self.name.startswith("delta_"):
            true, released = true.steps, released.steps
        return float(self.formula(true, released))

    @property
    def direction(self) -> str:
        return "higher" if self.higher_is_private else "lower"


def _neighbour_information(x: Profile, y: Profile) -> float:
    # Loading scipy takes longer than all the other measures together.
    from meterveil.measures.neighbours import neighbour_mutual_information

    return neighbour_mutual_information(x.values, y.values)


_i, _r = information, resemblance
_SOUND = (
    Measure("r2", "R₂²", "Squared correlation at the best lag", _r.lagged_determination),
    Measure("delta_r2", "ΔR₂²", "Squared correlation of steps", _r.lagged_determination),
    Measure("mi_i", "MIⁱ", "Mutual information, bits", _i.mutual_information),
    Measure("mi_m", "MIᵐ", "Information within times of day", _i.segmented_mutual_information),
    Measure("h", "H", "Uncertainty left, nats", _i.conditional_entropy, True),
)
_OTHERS = (
    Measure("cs", "CS", "Cluster similarity", _r.cluster_similarity),
    Measure("delta_cs", "ΔCS", "Cluster similarity of steps", _r.cluster_similarity),
    Measure("rp2", "Rp²", "Explained share, without lag", _r.explained_share),
    Measure("delta_h", "ΔH", "Uncertainty left in steps, nats", _i.conditional_entropy, True),
    Measure("delta_er_0", "ΔER⁰", "Entropy ratio of steps", _i.entropy_ratio),
    Measure("delta_er_n0", "ΔERⁿ⁰", "Entropy ratio of non-zero steps", _i.nonzero_entropy_ratio),
    Measure("delta_fm_ed", "ΔFM_ed", "Share of large steps that are real", _r.true_feature_share),
    Measure("delta_fm_r", "ΔFM_r", "Ratio of non-zero steps", _r.feature_ratio),
    Measure("delta_fm", "ΔFM", "Count of steps over 50 W", _r.feature_count),
    Measure("k", "K", "K-divergence", _i.k_divergence, True),
    Measure("kl", "KL", "Kullback-Leibler divergence", _i.kl_divergence, True),
    Measure("delta_kl", "ΔKL", "Kullback-Leibler divergence of steps", _i.kl_divergence, True),
    Measure("lv", "LV", "Load variance, W²", _r.load_variance),
    Measure("delta_mi_i", "ΔMIⁱ", "Mutual information of steps", _i.mutual_information),
    Measure("mi_s", "MI_s", "Markov mutual information", _i.markov_mutual_information),
    Measure("delta_mi_s", "ΔMI_s", "Markov information of steps", _i.markov_mutual_information),
    Measure("delta_mi_b", "ΔMIᵇ", "Two-bin information of steps", _i.binary_mutual_information),
    Measure("ru_r", "RUʳ", "Uncertainty removed by regression", _r.removed_by_regression),
    Measure("ru_w", "RUʷ", "Uncertainty removed by wavelets", _r.removed_by_filtering),
    Measure("tvd", "TVD", "Total variation distance", _i.total_variation, True),
    Measure("mi_nn", "MIⁱ(NN)", "Mutual information by nearest neighbours", _neighbour_information),
)

MEASURES = {measure.name: measure for measure in (*_SOUND, *_OTHERS)}
SOUND = tuple(measure.name for measure in _SOUND)  # These pass six of the paper's seven tests.


@dataclass(frozen=True)
class Score:
    measure: Measure
    value: float
    shuffled: float  # What the same released values give in random order.


def score(true: Profile, released: Profile, names: Iterable[str] = SOUND) -> list[Score]:
    chance = np.random.default_rng(0)
    measures = [MEASURES[name] for name in names]

    def values(other: Profile) -> list[float]:
        return [measure(true, other) for measure in measures]

    # One shuffle at a time, as each keeps the work that its measures share.
    by_chance = [
        values(true.with_values(chance.permutation(released.values))) for _ in range(SHUFFLES)
    ]
    return [
        Score(measure, value, sum(shuffled) / SHUFFLES)
        for measure, value, *shuffled in zip(measures, values(released), *by_chance, strict=True)
    ]


def figure(value: float) -> str:
    """A measure's value for people to read."""
    return f"{value:.3f}" if abs(value) < 100 else f"{value:,.0f}"


def scores_as_json(scores: Sequence[Score]) -> dict[str, float | str]:
    values = {each.measure.name: each.value for each in scores}
    values |= {f"{each.measure.name}_shuffled": each.shuffled for each in scores}
    # JSON has no infinity, and KL often is one.
    return {name: "Infinity" if math.isinf(value) else value for name, value in values.items()}
