"""Exact k-medoids in one dimension, where the best clusters are runs of the sorted values."""

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Integers = NDArray[np.int64]


class Medoids:
    """Dynamic programming over the cuts between distinct values, one layer per cluster."""

    def __init__(self, values: Floats) -> None:
        _, self._rank, counts = np.unique(values, return_inverse=True, return_counts=True)
        self.distinct = len(counts)
        self._sorted = np.sort(values) - values.mean()
        self._sums = np.concatenate([[0], np.cumsum(self._sorted)])
        self._cut = np.concatenate([[0], np.cumsum(counts)])  # Indices into the sorted values.
        one_cluster = self._cost(np.zeros(self.distinct, np.int64), np.arange(self.distinct) + 1)
        # Entry k - 1: the least cost of k clusters up to each cut, and where the last one starts.
        self._least = [np.concatenate([[np.inf], one_cluster])]
        self._last_start = [np.zeros(self.distinct + 1, np.int64)]
        self._silhouettes: dict[int, float] = {}

    def labels(self, clusters: int) -> Integers:
        """Each value's cluster, numbered from the lowest. Needs as many distinct values."""
        return np.repeat(np.arange(clusters), np.diff(self._cuts(clusters)))[self._rank]

    def silhouette(self, clusters: int) -> float:
        """The mean silhouette width, with 0 for a value that is alone in its cluster."""
        if clusters not in self._silhouettes:
            cuts = self._cuts(clusters)
            edges = self._cut[cuts]
            # Equal values have equal widths, so the first of each stands for them all.
            index, label = self._cut[:-1], np.repeat(np.arange(clusters), np.diff(cuts))
            sizes, values, sums = np.diff(edges), self._sorted[index], self._sums
            start, end = edges[label], edges[label + 1]
            distance = values * (2 * index - start - end) + sums[start] + sums[end]
            own = (distance - 2 * sums[index]) / np.maximum(sizes[label] - 1, 1)
            means = np.concatenate([[-np.inf], np.diff(sums[edges]) / sizes, [np.inf]])
            other = np.minimum(values - means[label], means[label + 2] - values)
            scale = np.maximum(own, other)
            counts = (sizes[label] > 1) & (scale > 0)
            widths = (other - own)[counts] / scale[counts]
            total = widths @ np.diff(self._cut)[counts]
            self._silhouettes[clusters] = float(total / len(self._sorted))
        return self._silhouettes[clusters]

    def _cost(self, first_cut: Integers, last_cut: Integers) -> Floats:
        """Total distance to the median, for runs between these cuts."""
        start, end = self._cut[first_cut], self._cut[last_cut]
        half = (end - start) >> 1
        sums = self._sums
        return np.asarray(sums[end] - sums[end - half] - sums[start + half] + sums[start])

    def _cuts(self, clusters: int) -> Integers:
        while len(self._least) < clusters - 1:
            self._add_layer()
        # The top layer is needed at the last cut only.
        starts = np.arange(clusters - 1, self.distinct)
        costs = self._least[clusters - 2][starts] + self._cost(starts, np.array([self.distinct]))
        cuts = [self.distinct, starts[costs.argmin()]]
        for last_start in reversed(self._last_start[: clusters - 1]):
            cuts.append(last_start[cuts[-1]])
        return np.array(cuts[::-1])

    def _add_layer(self) -> None:
        """The best start never moves left as the end moves right, so solved ends bound the rest.

        Each round solves all the ends midway between solved ones: O(n log n) in all.
        """
        earlier, first_end = self._least[-1], len(self._least) + 1
        count = self.distinct - first_end + 1
        least = np.full(self.distinct + 1, np.inf)
        best = np.full(count + 2, first_end - 1)  # By end, between two bounds.
        best[-1] = self.distinct - 1
        for level in reversed(range(count.bit_length())):
            stride = 1 << level
            row = np.arange(stride, count + 1, 2 * stride)
            end = row + first_end - 1
            lowest = best[row - stride]
            widths = np.minimum(best[np.minimum(row + stride, count + 1)], end - 1) - lowest + 1
            offsets = np.cumsum(widths) - widths
            starts = np.repeat(lowest - offsets, widths)
            starts += np.arange(len(starts))
            costs = earlier[starts] + self._cost(starts, np.repeat(end, widths))
            least[end] = np.minimum.reduceat(costs, offsets)
            winners = np.flatnonzero(costs == np.repeat(least[end], widths))
            best[row] = starts[winners[np.searchsorted(winners, offsets)]]
        self._least.append(least)
        self._last_start.append(np.concatenate([np.zeros(first_end, np.int64), best[1:-1]]))
