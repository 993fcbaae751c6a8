"""Exact integer Laplace noise: the only randomness that any mechanism here uses.

The algorithm is that of Canonne, Kamath and Steinke, "The Discrete Gaussian for Differential
Privacy" (2020), run on arrays. It touches no float, whose low bits would give the input away.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from fractions import Fraction

import numpy as np
from numpy.typing import NDArray

from meterveil.granules.model import Integers

RandomBytes = Callable[[int], bytes]

MIN_EPSILON, MAX_EPSILON = 0.001, 1000.0
_MAX_NUMERATOR = 2**48  # Leaves 15 bits of an int64 for counters whose tails fall like e^-k.


@dataclass(frozen=True)
class Budget:
    """The ε that a step may spend on each single reading, and where its noise comes from."""

    epsilon: Fraction
    random_bytes: RandomBytes

    @classmethod
    def covering(cls, readings: int, epsilon: float, random_bytes: RandomBytes) -> "Budget":
        """Gives ε to any group of so many readings together."""
        return cls(Fraction(str(epsilon)) / readings, random_bytes)

    def split(self, parts: int) -> "Budget":
        return replace(self, epsilon=self.epsilon / parts)

    def scale(self, sensitivity: int) -> float:
        return float(sensitivity / self.epsilon)

    def perturb(self, values: Integers, sensitivity: int) -> Integers:
        """Spends the budget on integers that one reading moves by at most `sensitivity` in L1."""
        noise = discrete_laplace(sensitivity / self.epsilon, values.size, self.random_bytes)
        return values + noise.reshape(values.shape)


def discrete_laplace(scale: Fraction, size: int, random_bytes: RandomBytes) -> Integers:
    """Integers with P(z) proportional to exp(-|z| / scale)."""
    if not 0 < scale <= _MAX_NUMERATOR:
        raise ValueError("the noise scale must be positive and at most 2^48")
    if scale.numerator > _MAX_NUMERATOR:
        # Rounding up adds noise, so the guarantee stands.
        denominator = _MAX_NUMERATOR // math.ceil(scale)
        scale = Fraction(math.ceil(scale * denominator), denominator)
    samples = np.empty(size, np.int64)
    filled = 0
    while filled < size:
        attempts = min(2 * (size - filled) + 16, 2**17)
        remainder = _uniform(scale.numerator, attempts, random_bytes)
        remainder = remainder[_exponential_coin(remainder, scale.numerator, random_bytes)]
        wholes = np.zeros_like(remainder)
        running = np.arange(len(remainder))
        while len(running):
            running = running[_exponential_coin(np.ones_like(running), 1, random_bytes)]
            wholes[running] += 1
        magnitude = (remainder + scale.numerator * wholes) // scale.denominator
        sign = 1 - 2 * _uniform(2, len(magnitude), random_bytes)
        # Zero would otherwise be drawn twice as often, once with each sign.
        accepted = (sign * magnitude)[(magnitude > 0) | (sign > 0)][: size - filled]
        samples[filled : filled + len(accepted)] = accepted
        filled += len(accepted)
    return samples


def _exponential_coin(
    numerators: Integers, denominator: int, random_bytes: RandomBytes
) -> NDArray[np.bool_]:
    """True with probability exp(-numerator / denominator), for fractions up to 1."""
    heads = np.empty(len(numerators), np.bool_)
    running = np.arange(len(numerators))
    turn = 1
    while len(running):
        heads[running] = turn % 2 == 1
        go_on = np.flatnonzero(
            _uniform(denominator * turn, len(running), random_bytes) < numerators
        )
        running, numerators = running[go_on], numerators[go_on]
        turn += 1
    return heads


def _uniform(bound: int, size: int, random_bytes: RandomBytes) -> Integers:
    """Uniform in [0, bound). Words past the last whole multiple of `bound` are drawn again."""
    if bound == 1:
        return np.zeros(size, np.int64)
    word_bytes = next((n for n in (1, 2, 4) if bound * 16 <= 256**n), 8)
    words = np.frombuffer(random_bytes(size * word_bytes), f"<u{word_bytes}")
    values: Integers = (words % bound).astype(np.int64)
    uneven = np.flatnonzero(words > 256**word_bytes // bound * bound - 1)
    if len(uneven):
        values[uneven] = _uniform(bound, len(uneven), random_bytes)
    return values
