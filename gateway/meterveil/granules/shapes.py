"""Granules of weighted points in the unit cube, in any shape and with no privacy of their own."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from meterveil.core.errors import InputError
from meterveil.granules.cmeans import find_centers, nearest
from meterveil.granules.justify import best_pairs, justified_reaches
from meterveil.granules.model import (
    DEFAULT_BETA,
    DEFAULT_COUNT,
    MAX_BETA,
    MAX_COUNT,
    ROUNDING,
    Floats,
    Granules,
    Integers,
    Shape,
)
from meterveil.granules.protocols import Protocol, allocate

_FUZZY_REACHES = np.append(ROUNDING, np.geomspace(1e-5, 1, 1200))  # Steps of 1%.


@dataclass(frozen=True)
class Method:
    """What granules to build. Without a protocol, each bound is justified on its own."""

    count: int = DEFAULT_COUNT
    beta: float | None = None
    shape: Shape = "hypercube"
    protocol: Protocol | None = None
    level_of: Literal["center", "range"] = "range"  # What a protocol's level ψ multiplies.
    mean_level: float | None = None

    def __post_init__(self) -> None:
        if not 1 <= self.count <= MAX_COUNT:
            raise InputError(f"the number of granules must be from 1 to {MAX_COUNT}")
        if self.beta is not None and not 0 < self.beta <= MAX_BETA:
            raise InputError(f"beta must be above 0 and at most {MAX_BETA:g}")
        if self.protocol and not self.makes_boxes:
            raise InputError("a protocol builds intervals or hypercubes; drop it or the shape")
        if not self.protocol and (self.mean_level is not None or self.level_of != "range"):
            raise InputError("levels belong to an allocation protocol; choose one")
        if not 0 <= (self.mean_level or 0) <= 1:
            raise InputError("the mean level must be from 0 to 1")

    def beta_for(self, columns: int) -> float:
        """By default, columns that are justified one by one share β: coverage needs them all."""
        one_by_one = self.shape != "hypersphere" and not self.protocol
        return self.beta or DEFAULT_BETA / (columns if one_by_one else 1)

    @property
    def makes_boxes(self) -> bool:
        return self.shape in ("interval", "hypercube")


def build(
    points: Floats,
    weights: Floats,
    method: Method,
    origin: ArrayLike = 0.0,
    half_widths: ArrayLike = 0.0,
) -> Granules:
    """`origin` is where the data's own zero lies; `half_widths` is as in `justified_reaches`."""
    used = slice(None) if (weights > 0).all() else weights > 0  # A slice copies nothing.
    margins = np.broadcast_to(half_widths, points.shape)[used]
    points, weights = points[used], weights[used] / weights.sum()
    centers = find_centers(points, weights[None], method.count)[0]
    cells = nearest(points, centers[None])[0]
    share = np.asarray(np.bincount(cells, weights, method.count), np.float64)
    offsets = points - centers[cells]
    beta = method.beta_for(points.shape[1])

    radius = None
    if method.protocol:
        of_center = method.level_of == "center"
        sizes = np.abs(centers - np.asarray(origin)) if of_center else np.ones_like(centers)
        steps = 100 if of_center else 1000
        lower, upper = allocate(
            points, weights, cells, centers, sizes, beta, method.protocol, steps, method.mean_level
        )
    elif method.shape == "hypersphere":
        diagonal = np.sqrt(points.shape[1])
        distances = np.linalg.norm(offsets, axis=1) / diagonal
        radius = diagonal * justified_reaches(cells, distances, weights, method.count, beta)[1]
        lower, upper = centers - radius[:, None], centers + radius[:, None]
    else:
        reaches = [
            justified_reaches(cells, column, weights, method.count, beta, column_margins)
            if method.makes_boxes
            else _triangle_reaches(cells, column, weights, column_centers, beta)
            for column, column_centers, column_margins in zip(
                offsets.T, centers.T, margins.T, strict=True
            )
        ]
        below, above = np.stack(reaches, axis=-1)
        lower, upper = centers - below, centers + above
    lower, upper = np.maximum(lower, 0), np.minimum(upper, 1)
    return Granules(centers, lower, upper, share, method.shape, radius)


def _triangle_reaches(
    cells: Integers, offsets: Floats, weights: Floats, centers: Floats, beta: float
) -> tuple[Floats, Floats]:
    """The feet of triangular memberships, which cost half as much specificity as a box's ends."""
    grid = _FUZZY_REACHES
    room = np.column_stack([centers, 1 - centers]).reshape(-1, 1)
    feet = np.minimum(grid, np.maximum(room, ROUNDING))  # [side of a granule, candidate]
    distances = np.where(np.abs(offsets) < ROUNDING, 0, np.abs(offsets))
    places = (2 * cells + (offsets > 0)) * len(grid) + np.searchsorted(grid[:-1], distances)
    inside, moment = (
        np.bincount(places, values, feet.size).reshape(feet.shape).cumsum(axis=1)
        for values in (weights, weights * distances)
    )
    membership = np.maximum(inside - moment / feet, 0)
    firsts = np.arange(len(feet) + 1) * len(grid)
    below, above = best_pairs(feet.ravel() / 2, membership.ravel(), firsts, beta)
    return 2 * below, 2 * above
