import os
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest

from tests.support.broker import program
from tests.support.gateway import place_model
from tests.support.graphs import PASS_THROUGH, toy_bundle

CHECKOUT = Path(__file__).parents[2]
SCRIPT = CHECKOUT / "deploy/install.sh"
# The libraries come from the tests' own environment, which saves downloading them three times.
BORROWED = {
    "PYTHONPATH": sysconfig.get_path("purelib"),
    "PIP_NO_DEPS": "1",
    "PIP_IGNORE_INSTALLED": "1",
}


@pytest.fixture
def run(tmp_path):
    program("systemd-sysusers")
    if os.geteuid():
        pytest.skip("only root can hand files to the service's user")

    def run(*arguments, works=True):
        command = [SCRIPT, "--root", tmp_path / "root", "--python", sys.executable, *arguments]
        done = subprocess.run(command, env=os.environ | BORROWED, capture_output=True, text=True)
        assert (done.returncode == 0) == works, done.stderr
        return done.stdout + done.stderr

    return run


def test_shellcheck():
    subprocess.run([program("shellcheck"), SCRIPT], check=True)


def test_installs_upgrades_and_removes(run, tmp_path):
    root = tmp_path / "root"
    command, current = root / "usr/local/bin/meterveil", root / "opt/meterveil/current"
    settings, state = root / "etc/meterveil/meterveil.toml", root / "var/lib/meterveil"

    def models():
        arguments = [command, "model", "list", "-c", settings]
        return subprocess.check_output(arguments, env=os.environ | BORROWED, text=True)

    build = ["pip", "wheel", "--quiet", "--no-deps", "--wheel-dir", tmp_path, CHECKOUT]
    subprocess.run([sys.executable, "-m", *build], check=True)
    wheel = "--from", next(tmp_path.glob("*.whl"))
    assert "Installed" in run(*wheel)
    user = next(
        line.split(":") for line in (root / "etc/passwd").read_text().split("\n") if "meter" in line
    )
    assert user[6].endswith("nologin")
    assert (state.stat().st_uid, state.stat().st_mode & 0o777) == (int(user[2]), 0o700)
    assert (settings.stat().st_gid, settings.stat().st_mode & 0o777) == (int(user[3]), 0o640)
    for name in ("meterveil", "meterveil-collector"):
        unit = (root / f"etc/systemd/system/{name}.service").read_text()
        assert f"ExecStart=/{current.relative_to(root)}/bin/meterveil " in unit
    edited = f'state_dir = "{state}"\n{settings.read_text()}'
    settings.write_text(edited)
    (state / "state.db").write_text("precious")
    assert "shipped" in models()

    first = current.resolve()
    settings.write_text(f"unknown_key = 1\n{edited}")
    assert "unknown_key" in run("upgrade", *wheel, works=False)
    assert sorted(current.parent.iterdir()) == [current, first]

    settings.write_text(edited)
    place_model(state, toy_bundle(PASS_THROUGH)).write_bytes(b"no model of this version")
    assert ".mvb" in run("upgrade", *wheel, works=False)
    assert current.resolve() == first
    shutil.rmtree(state / "models")

    assert "Upgraded" in run("upgrade", *wheel)
    assert current.resolve() != first
    assert "shipped" in models()

    run("remove")
    left = {str(path.relative_to(root)) for path in root.rglob("*meterveil*")}
    assert left == {"etc/meterveil", "etc/meterveil/meterveil.toml", "var/lib/meterveil"}
    assert (settings.read_text(), (state / "state.db").read_text()) == (edited, "precious")


def test_a_32_bit_system_is_told_why(run, tmp_path):
    python = tmp_path / "python"
    python.write_text(
        f'#!/bin/sh\nexec {sys.executable} -c "import sys; sys.maxsize = 2**31 - 1; $2"\n'
    )
    python.chmod(0o755)
    assert "32-bit" in run("--python", python, works=False)
    assert not (tmp_path / "root").exists()
