"""The wavelet filter behind RUʷ, and Haar compression."""

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]

_ROOT_3 = np.sqrt(3)
DAUBECHIES_4 = np.array([1 + _ROOT_3, 3 + _ROOT_3, 3 - _ROOT_3, 1 - _ROOT_3]) / (4 * np.sqrt(2))
HAAR = np.array([1, 1]) / np.sqrt(2)


def wavelet_filter(values: Floats) -> Floats:
    """Drops the coefficients that are smaller than the median of the finest ones."""
    blocks = []
    while len(values):
        size = 1 << len(values).bit_length() - 1
        coefficients, values = _transform(values[:size], DAUBECHIES_4), values[size:]
        threshold = np.sort(np.abs(coefficients[size // 2 :]))[size // 4]
        coefficients[np.abs(coefficients) < threshold] = 0
        blocks.append(_invert(coefficients, DAUBECHIES_4))
    return np.concatenate(blocks)


def haar_compress(values: Floats, dropped_share: float) -> Floats:
    padding = (1 << (len(values) - 1).bit_length()) - len(values)
    coefficients = _transform(np.pad(values, (0, padding)), HAAR)
    details = coefficients[1:]
    details[np.abs(details) <= np.quantile(np.abs(details), dropped_share)] = 0
    return _invert(coefficients, HAAR)[: len(values)]


def _levels(size: int, smooth: Floats) -> list[tuple[int, NDArray[np.int64], Floats]]:
    """For each level of the periodic pyramid: its size, what each output reads, the filters."""
    taps = np.arange(len(smooth))
    filters = np.stack([smooth, smooth[::-1] * (-1) ** taps])
    sizes = (size >> level for level in range(size.bit_length()))
    return [(n, np.add.outer(taps, np.arange(0, n, 2)) % n, filters) for n in sizes if n > taps[-1]]


def _transform(values: Floats, smooth: Floats) -> Floats:
    coefficients = values.copy()
    for size, window, filters in _levels(len(values), smooth):
        coefficients[:size] = (filters @ coefficients[window]).ravel()
    return coefficients


def _invert(coefficients: Floats, smooth: Floats) -> Floats:
    values = coefficients.copy()
    for size, window, filters in reversed(_levels(len(values), smooth)):
        parts = filters.T @ values[:size].reshape(2, -1)
        values[:size] = np.bincount(window.ravel(), parts.ravel())
    return values
