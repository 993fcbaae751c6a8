import csv
import json

import numpy as np
import pytest

from benchmarks.granules_paper import Experiment, rerun
from meterveil.cli.main import main
from meterveil.granules.bounds import Bounds
from tests.support.commands import meterveil


@pytest.fixture
def path(tmp_path):
    rng = np.random.default_rng(0)
    values = rng.normal(np.repeat([[200, -5], [3000, 20]], [1500, 500], axis=0), [20, 1])
    path = tmp_path / "site.csv"
    path.write_text("note,Load,temp\n" + "".join(f"x,{a:.1f},{b:.2f}\n" for a, b in values))
    return path


@pytest.fixture
def granulate(path, capsys):
    def run(*options, exit_code=0):
        assert main(["granulate", str(path), "--granules", "2", *options]) == exit_code
        printed = capsys.readouterr()
        if exit_code:
            return printed.err
        return json.loads(printed.out) if "--json" in options else printed.out

    return run


def centers(result):
    return [granule["center"] for granule in result["granules"]]


def test_exact_granules_of_every_numeric_column(path):
    result = json.loads(meterveil("granulate", path, "--granules", 2, "--json").stdout)
    assert (result["columns"], result["rows"], result["epsilon"]) == (["Load", "temp"], 2000, None)
    np.testing.assert_allclose(centers(result), [[200, -5], [3000, 20]], rtol=0.02)
    assert [granule["share"] for granule in result["granules"]] == pytest.approx([0.75, 0.25])
    assert result["indices"]["coverage"] > 0.7


def test_text_says_whether_it_is_private(granulate):
    assert "Not private" in granulate("--shape", "hypersphere")
    private = granulate("--columns", "load", "--bounds", "0:10000", "--protected-rows", "96")
    assert "epsilon 1 for a change to any 96 rows" in private and "coverage" not in private
    assert "NOT private" in granulate("--bounds=-50:10000", "--epsilon", "2", "--score")


def test_private_output_holds_no_scores_and_fresh_noise(granulate):
    options = ("--bounds", "temp=-20:40,0:5000", "--epsilon", "1", "--json")
    first, second = granulate(*options), granulate(*options)
    assert first["bounds"] == [[0, 5000], [-20, 40]]
    assert (first["framework"], first["indices"]) == ("is-ing-ii", None)
    assert centers(first) != centers(second)
    assert np.all(np.abs(np.subtract(centers(first), [[200, -5], [3000, 20]])) < [400, 5])


@pytest.mark.parametrize("framework", ["ES-InG", "es-ing-deconvolved", "IS-InG-I", "IS-InG-II"])
def test_each_framework_runs_under_the_papers_name(granulate, framework):
    options = ("--columns", "Load", "--bounds", "0:5000", "--epsilon", "500", "--json")
    result = granulate(*options, "--framework", framework)
    assert result["framework"] == framework.lower()
    np.testing.assert_allclose(centers(result), [[200], [3000]], rtol=0.25)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("--epsilon 1", "--bounds"),
        ("--framework es-ing", "--bounds"),
        ("--epsilon 0 --bounds 0:1", "epsilon must be"),
        ("--bounds 0-10", "LOW:HIGH"),
        ("--bounds 5:1", "below its upper"),
        ("--bounds nan:1", "must be numbers"),
        ("--bounds volts=0:1", "none of the columns"),
        ("--bounds load=0:1", "temp"),
        ("--bounds 0:1,0:1,0:1", "one each"),
        ("--bounds 0:1 --framework is-ing-i --shape fuzzy", "no other shape"),
        ("--bounds 0:1 --framework es-ing-deconvolved", "one column"),
        ("--granules 0", "from 1 to 32"),
        ("--columns volts", "volts"),
    ],
)
def test_mistakes_exit_with_their_cause(granulate, options, cause):
    assert cause in granulate(*options.split(), exit_code=2)


def test_the_papers_experiments_run_and_draw(tmp_path):
    rng = np.random.default_rng(0)
    values, bounds = rng.uniform(0, 10, (100, 3)), Bounds.of(*[(0, 10)] * 3)
    rerun(
        Experiment("toy", ("a", "b", "c"), values, bounds, 1, (0, 2), 1), 0.1, rng.bytes, tmp_path
    )
    assert len(list(tmp_path.glob("toy-*.png"))) == 3
    with (tmp_path / "toy.csv").open() as file:
        q = {(row["framework"], row["c"], row["beta"]): row["Q"] for row in csv.DictReader(file)}
    assert len(q) == 4 * 12
    assert float(q["no noise", "4", "1"]) > float(q["es-ing", "4", "1"])
