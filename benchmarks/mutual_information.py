"""Times the nearest-neighbour estimator of mutual information against scikit-learn's."""

import time
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
from sklearn.feature_selection import mutual_info_regression

from meterveil.measures.neighbours import neighbour_mutual_information
from meterveil.measures.profile import Floats
from meterveil.measures.synthetic import synthetic_pair
from meterveil.simulator.sites import simulate_site

NEIGHBOURS = 2


def inputs(count: int) -> Iterator[tuple[str, Floats, Floats]]:
    chance = np.random.default_rng(0)
    true, released = synthetic_pair("B", chance, length=count)
    yield "algorithm B", true.values, released.values
    home_w = simulate_site(1, count // 96 + 1).power_w[:count].round()
    yield "home, with ties", home_w, (home_w * chance.lognormal(0, 0.4, count)).round(-1)


def least_cpu_s(work: Callable[[], object]) -> float:
    times_s = []
    for _ in range(3):
        started_s = time.process_time()
        work()
        times_s.append(time.process_time() - started_s)
    return min(times_s)


def main() -> None:
    print(f"{'points':>7}  {'data':16}{'meterveil':>12}{'scikit-learn':>14}{'ratio':>7}")
    for count in (6_400, 64_000):
        for name, x, y in inputs(count):
            ours_s = least_cpu_s(partial(neighbour_mutual_information, x, y, NEIGHBOURS))
            theirs_s = least_cpu_s(
                partial(mutual_info_regression, x[:, None], y, n_neighbors=NEIGHBOURS)
            )
            print(
                f"{count:7,}  {name:16}{ours_s * 1e3:9.1f} ms{theirs_s * 1e3:11.1f} ms"
                f"{theirs_s / ours_s:7.1f}"
            )


if __name__ == "__main__":
    main()
