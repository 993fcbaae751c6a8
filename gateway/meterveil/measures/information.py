"""Measures built on histograms. `x` is the true load and `y` the released one.

Entropies are in nats and mutual information in bits, as in the paper's tables.
"""

import math

import numpy as np

from meterveil.measures.profile import Floats, Integers, Profile, bin_index


def entropy(symbols: Integers) -> float:
    counts = np.bincount(symbols)
    shares = counts[counts > 0] / len(symbols)
    return float(-(shares @ np.log(shares))) + 0.0


def _joint(first: Integers, second: Integers) -> Integers:
    return first * (int(second.max(initial=0)) + 1) + second


def _bits(first: Integers, second: Integers) -> float:
    nats = entropy(first) + entropy(second) - entropy(_joint(first, second))
    return max(nats, 0) / math.log(2)


def mutual_information(x: Profile, y: Profile) -> float:
    return _bits(x.bins, y.bins)


def binary_mutual_information(x: Profile, y: Profile) -> float:
    return _bits(bin_index(x.values, 2), bin_index(y.values, 2))


def markov_mutual_information(x: Profile, y: Profile) -> float:
    def pairs(profile: Profile) -> Integers:
        symbols = _joint(profile.bins[profile.follows], profile.bins[profile.follows - 1])
        # Renumbered, to keep the joint table small.
        return np.cumsum(np.bincount(symbols) > 0, dtype=np.int64)[symbols]

    count = len(x)
    return ((count - 1) * _bits(pairs(x), pairs(y)) - (count - 2) * _bits(x.bins, y.bins)) / count


def segmented_mutual_information(x: Profile, y: Profile) -> float:
    parts = [x.segment == label for label in np.flatnonzero(np.bincount(x.segment))]
    return sum(_bits(x.bins[part], y.bins[part]) for part in parts) / len(parts)


def conditional_entropy(x: Profile, y: Profile) -> float:
    return max(entropy(_joint(x.bins, y.bins)) - entropy(y.bins), 0)


def ratio(numerator: float, denominator: float) -> float:
    return float(numerator / denominator) if denominator else 0.0


def entropy_ratio(x: Profile, y: Profile) -> float:
    return ratio(entropy(y.bins), entropy(x.bins))


def nonzero_entropy_ratio(x: Profile, y: Profile) -> float:
    def total(profile: Profile) -> float:
        kept = profile.values[profile.values != 0]
        return len(kept) * entropy(bin_index(kept, profile.bin_count)) if len(kept) else 0

    return ratio(total(y), total(x))


def _shared_histograms(x: Profile, y: Profile) -> tuple[Floats, Floats]:
    span = min(x.values.min(), y.values.min()), max(x.values.max(), y.values.max())

    def shares(values: Floats) -> Floats:
        bins = bin_index(values, x.bin_count, span)
        return np.bincount(bins, minlength=x.bin_count) / len(values)

    return shares(x.values), shares(y.values)


def _divergence(p: Floats, r: Floats) -> float:
    seen = p > 0
    return float(p[seen] @ np.log(p[seen] / r[seen])) if r[seen].all() else math.inf


def kl_divergence(x: Profile, y: Profile) -> float:
    return _divergence(*_shared_histograms(x, y))


def k_divergence(x: Profile, y: Profile) -> float:
    p, r = _shared_histograms(x, y)
    return _divergence(p, (p + r) / 2)


def total_variation(x: Profile, y: Profile) -> float:
    p, r = _shared_histograms(x, y)
    return float(np.abs(p - r).sum() / 2)
