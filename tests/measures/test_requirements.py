import numpy as np
import pytest
from scipy.stats import spearmanr

from benchmarks import measures_paper
from meterveil.core.errors import InputError
from meterveil.measures.alignment import day_profile
from meterveil.measures.catalogue import MEASURES
from meterveil.measures.requirements import (
    TESTS,
    add_noise,
    block_means,
    check_requirements,
    passes,
)
from meterveil.measures.wavelets import haar_compress
from meterveil.simulator.sites import simulate_site

NAMES = ("r2", "mi_i", "h", "lv", "kl", "rp2")


@pytest.fixture(scope="module")
def loads():
    return [day_profile(simulate_site(seed, 28, interval_s=1800)) for seed in range(8)]


@pytest.fixture(scope="module")
def findings(loads):
    return check_requirements(loads, NAMES)


def test_the_tests_tell_sound_measures_from_unsound_ones(findings):
    failed = {
        name: {test for test, value in zip(TESTS, row, strict=True) if not passes(value)}
        for name, row in zip(NAMES, findings.scores, strict=True)
    }
    # BP1 raises false alarms one time in ten by design.
    assert failed["r2"] <= {"BP1"} and failed["mi_i"] <= {"BP1"}
    assert failed["h"] - {"BP1"} == {"SY"}
    assert failed["lv"] >= {"SY", "BP1", "LP"}
    assert np.isnan(findings.scores[NAMES.index("kl"), TESTS.index("SY")])


def test_consistency_is_the_mean_rank_correlation(loads, findings):
    assert findings.consistency[1, 2] == pytest.approx(1)

    def values(name, x):
        return [MEASURES[name](x, z) for z in loads if z is not x]

    expected = np.mean([spearmanr(values("r2", x), values("rp2", x)).statistic for x in loads])
    assert findings.consistency[0, 5] == pytest.approx(expected)


def test_perturbations_keep_the_total(loads):
    values = loads[0].values[:1024]
    noisy = add_noise(values, values.mean(), np.random.default_rng(0))
    assert noisy.min() == 0
    for changed in (noisy, block_means(values, 48), haar_compress(values, 0.9)):
        assert changed.sum() == pytest.approx(values.sum())
        assert changed != pytest.approx(values)
    assert haar_compress(np.array([1.0, 2, 8, 4]), 0.3) == pytest.approx([1.5, 1.5, 8, 4])


def test_too_few_loads_are_refused(loads):
    with pytest.raises(InputError, match="at least 4"):
        check_requirements(loads[:3])


def test_the_reproduction_runs_on_real_homes(shared, capsys):
    files = sorted((shared / "data" / "homes").glob("sgsc_*"))[:5]
    assert measures_paper.main(list(map(str, files))) == 0
    output = capsys.readouterr().out
    assert "Table VI" in output and "5 homes" in output and "of 182 cells" in output
    assert "r2            1.00*( 0.99*)" in output
