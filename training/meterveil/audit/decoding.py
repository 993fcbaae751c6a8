"""Undoes tricks that fool a learner but not someone who has the model's weights.

Such an attacker knows how the release is coded. We stand in for that by matching the release with
the true load, and hand each series that this recovers to an ordinary attacker.
"""

import numpy as np
from numpy.typing import NDArray

from meterveil.audit.attackers.view import View
from meterveil.training.days import Days

Floats = NDArray[np.float64]

_MODULI_W = (20, 30, 40, 50, 70, 100, 200, 500, 1000)
_LONGEST_DELAY_DAYS = 7
_TELLING_CORRELATION = 0.2


def decoded_releases(true: Days, released_w: Floats) -> dict[str, Floats]:
    """Only those that follow the true load, by the name of the trick."""
    level = _unusual(View(true, "none").level)
    decoded = {
        "digits": _from_low_digits(level, released_w),
        "delay": _without_delay(level, View(true.with_power(released_w), "none").level, released_w),
    }
    return {trick: values for trick, values in decoded.items() if values is not None}


def _unusual(level: Floats) -> Floats:
    """What the time of day does not explain."""
    return np.asarray(level - level.mean(axis=0))


def _correlation(first: Floats, second: Floats) -> float:
    return float(np.vdot(first, second) / (np.linalg.norm(first) * np.linalg.norm(second) + 1e-9))


def _from_low_digits(level: Floats, released_w: Floats) -> Floats | None:
    def decode(modulus_w: int) -> Floats:
        residue = np.rint(released_w).astype(np.int64) % modulus_w
        guess, odd_day = np.empty_like(level), np.arange(len(level)) % 2 == 1
        for taught in (odd_day, ~odd_day):  # No day is decoded by a table that it helped to make.
            sums = np.bincount(residue[taught].ravel(), level[taught].ravel(), modulus_w)
            counts = np.bincount(residue[taught].ravel(), minlength=modulus_w)
            guess[~taught] = (sums / (counts + 5))[residue[~taught]]
        return guess

    best = max(map(decode, _MODULI_W), key=lambda guess: _correlation(_unusual(guess), level))
    return np.exp(best) if _correlation(_unusual(best), level) > _TELLING_CORRELATION else None


def _without_delay(level: Floats, released_level: Floats, released_w: Floats) -> Floats | None:
    true_steps, steps = (np.diff(each.ravel()) for each in (level, _unusual(released_level)))
    longest = min(_LONGEST_DELAY_DAYS * level.shape[1], len(steps) // 2)
    delay = int(np.abs(np.correlate(steps, true_steps[:-longest])).argmax())
    if not delay or abs(_correlation(steps[delay:], true_steps[:-delay])) < _TELLING_CORRELATION:
        return None
    return np.roll(released_w, -delay)
