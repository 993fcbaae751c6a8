import os
import re
import socket
import subprocess
import sys
from pathlib import Path

from tests.support.broker import program
from tests.support.commands import METERVEIL
from tests.support.gateway import write_config, write_history

UNIT = Path(__file__).parents[2] / "systemd/meterveil.service"


def values(key):
    return re.findall(rf"^{key}=(.*)$", UNIT.read_text(), re.M)


def analyze(*arguments):
    command = [program("systemd-analyze"), *arguments]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done


def test_verifies_without_a_warning(tmp_path):
    # The program must exist where the unit says.
    executable = values("ExecStart")[0].split()[0]
    (tmp_path / UNIT.name).write_text(UNIT.read_text().replace(executable, sys.executable))
    assert UNIT.name not in analyze("verify", "--man=no", tmp_path / UNIT.name).stderr


def test_exposure_is_two_or_less():
    report = analyze("security", "--offline=true", UNIT).stdout
    assert float(re.search(r"Overall exposure level for \S+ ([\d.]+)", report)[1]) <= 2.0


def test_bad_settings_exit_with_the_status_that_stops_restarts(tmp_path):
    (tmp_path / "bad.toml").write_text("slot_minutes = 7")
    arguments = values("ExecStart")[0].split()[1:-1]
    done = subprocess.run([*METERVEIL, *arguments, tmp_path / "bad.toml"], capture_output=True)
    assert b"slot_minutes" in done.stderr
    assert [str(done.returncode)] == values("RestartPreventExitStatus")


def system_calls(names):
    listing = analyze("syscall-filter").stdout
    groups = {
        name: re.findall(r"^ +([@\w-]+)$", members, re.M)
        for name, members in re.findall(r"^(@\S+)\n((?: .*\n)+)", listing, re.M)
    }
    calls, waiting = set(), names.lstrip("~").split()
    while waiting:
        calls.add(name := waiting.pop())
        waiting += groups.get(name, [])
    return calls


def test_the_daemon_keeps_within_the_sandbox_and_notifies(tmp_path, mosquitto):
    source = {"kind": "file", "path": write_history(tmp_path / "load.csv", [300] * 8)}
    config, log = write_config(tmp_path, mosquitto.url, source), tmp_path / "calls"
    environment = dict(pair.split("=") for pair in values("Environment")[0].split())
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd:
        systemd.bind(f"\0meterveil-test-{os.getpid()}")
        environment |= {"NOTIFY_SOCKET": f"@meterveil-test-{os.getpid()}"}
        environment |= {"PYTHONDONTWRITEBYTECODE": "1"}
        command = [program("strace"), "-f", "-o", log, *METERVEIL, "run", "-c", config]
        subprocess.run(command, env=environment, check=True, capture_output=True)
        while b"READY=1" not in systemd.recv(4096, socket.MSG_DONTWAIT):
            pass  # `recv` raises once the messages run out.

    trace = log.read_text()
    allowed, denied, excepted = map(system_calls, values("SystemCallFilter"))
    # SQLite hands its files to the database's owner only when it runs as root, as tests may.
    used = set(re.findall(r"^\d+ +(\w+)\(", trace, re.M)) - {"fchown"}
    assert "connect" in used
    assert used - (allowed - denied) - excepted == set()
    families = set(re.findall(r" socket(?:pair)?\((AF_\w+)", trace))
    assert families <= set(values("RestrictAddressFamilies")[0].split())
    written = set(re.findall(r'openat\(AT_FDCWD, "([^"]+)", O_(?:WRONLY|RDWR)', trace))
    assert written
    assert {name for name in written if not name.startswith(str(tmp_path / "state"))} == set()
