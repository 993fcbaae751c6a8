import os
import re
import shlex
import signal
import socket
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.broker import free_port, program, wait_until
from tests.support.collecting import fetch, publish, reading
from tests.support.commands import METERVEIL
from tests.support.gateway import write_config, write_history

UNIT = Path(__file__).parents[2] / "systemd/meterveil.service"
COLLECTOR_UNIT = UNIT.with_name("meterveil-collector.service")
each_unit = pytest.mark.parametrize("unit", [UNIT, COLLECTOR_UNIT], ids=lambda unit: unit.stem)


def values(key, unit=UNIT):
    return re.findall(rf"^{key}=(.*)$", unit.read_text(), re.M)


def analyze(*arguments):
    command = [program("systemd-analyze"), *arguments]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done


@each_unit
def test_verifies_without_a_warning(tmp_path, unit):
    # The program must exist where the unit says.
    executable = values("ExecStart", unit)[0].split()[0]
    (tmp_path / unit.name).write_text(unit.read_text().replace(executable, sys.executable))
    assert unit.name not in analyze("verify", "--man=no", tmp_path / unit.name).stderr


@each_unit
def test_exposure_is_two_or_less(unit):
    report = analyze("security", "--offline=true", unit).stdout
    assert float(re.search(r"Overall exposure level for \S+ ([\d.]+)", report)[1]) <= 2.0


def test_bad_settings_exit_with_the_status_that_stops_restarts(tmp_path):
    (tmp_path / "bad.toml").write_text("slot_minutes = 7")
    arguments = values("ExecStart")[0].split()[1:-1]
    done = subprocess.run([*METERVEIL, *arguments, tmp_path / "bad.toml"], capture_output=True)
    assert b"slot_minutes" in done.stderr
    assert [str(done.returncode)] == values("RestartPreventExitStatus")


@pytest.mark.parametrize(
    ("booted_s", "answer", "waits_until_s"),
    [
        (20, "NTP=yes NTPSynchronized=$([ $now -ge 90 ] && echo yes || echo no)", 90),
        (280, "NTP=yes NTPSynchronized=no", 300),  # The time server is out of reach.
        (9000, "NTP=yes NTPSynchronized=no", 9000),  # A later restart.
        (20, "CanNTP=yes NTP=no NTPSynchronized=no", 20),
        (20, "", 20),  # timedatectl does not work.
    ],
)
def test_waits_for_the_clock_only_briefly_after_boot(tmp_path, booted_s, answer, waits_until_s):
    uptime = tmp_path / "uptime"
    uptime.write_text(f"{booted_s}.50 1.00\n")
    for name, body in {
        "timedatectl": f"printf '%s\\n' {answer}",
        "sleep": "echo $((now + $1)).50 1.00 >uptime",
    }.items():
        (tmp_path / name).write_text(f"#!/bin/sh\nnow=$(cut -d. -f1 uptime)\n{body}\n")
        (tmp_path / name).chmod(0o755)
    [line] = values("ExecStartPre")
    command = shlex.split(line.lstrip("-").replace("$$", "$").replace("/proc/uptime", "uptime"))
    path = {"PATH": f"{tmp_path}:{os.environ['PATH']}"}
    subprocess.run(command, cwd=tmp_path, env=path, check=True, timeout=60)
    assert uptime.read_text().startswith(f"{waits_until_s}.")
    assert int(*values("TimeoutStartSec")) > 300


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


def environment_of(unit):
    pairs = values("Environment", unit)[0].split()
    return dict(pair.split("=") for pair in pairs) | {"PYTHONDONTWRITEBYTECODE": "1"}


def test_the_daemon_keeps_within_the_sandbox_and_notifies(tmp_path, mosquitto):
    source = {"kind": "file", "path": write_history(tmp_path / "load.csv", [300] * 8)}
    config, log = write_config(tmp_path, mosquitto.url, source), tmp_path / "calls"
    environment = environment_of(UNIT)
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd:
        systemd.bind(f"\0meterveil-test-{os.getpid()}")
        environment |= {"NOTIFY_SOCKET": f"@meterveil-test-{os.getpid()}"}
        command = [program("strace"), "-f", "-o", log, *METERVEIL, "run", "-c", config]
        subprocess.run(command, env=environment, check=True, capture_output=True)
        while b"READY=1" not in systemd.recv(4096, socket.MSG_DONTWAIT):
            pass  # `recv` raises once the messages run out.
    assert_within_sandbox(UNIT, log.read_text(), tmp_path / "state")


def test_the_collector_keeps_within_the_sandbox(tmp_path, mosquitto):
    state, calls, log = tmp_path / "state", tmp_path / "calls", tmp_path / "log"
    state.mkdir()
    address = f"127.0.0.1:{free_port()}"
    options = f"--broker {mosquitto.url} --http {address}"
    arguments = values("ExecStart", COLLECTOR_UNIT)[0].replace("$OPTIONS", options).split()[1:]
    command = [program("strace"), "-f", "-o", calls, *METERVEIL, *arguments]
    environment = environment_of(COLLECTOR_UNIT)
    with log.open("w") as errors:
        traced = subprocess.Popen(
            command, cwd=state, env=environment, stderr=errors, start_new_session=True
        )
    try:
        wait_until(lambda: "subscribed" in log.read_text())
        publish(mosquitto.url, [reading("a", 0, 7)])
        wait_until(lambda: ",15,7,1" in str(fetch(f"http://{address}/api/v1/load.csv")))
    finally:
        os.killpg(traced.pid, signal.SIGTERM)  # strace would not pass it on.
    assert traced.wait() == 0
    assert_within_sandbox(COLLECTOR_UNIT, calls.read_text(), state)


def assert_within_sandbox(unit, trace, state):
    allowed, denied, excepted = map(system_calls, values("SystemCallFilter", unit))
    # SQLite hands its files to the database's owner only when it runs as root, as tests may.
    used = set(re.findall(r"^\d+ +(\w+)\(", trace, re.M)) - {"fchown"}
    assert "connect" in used
    assert used - (allowed - denied) - excepted == set()
    families = set(re.findall(r" socket(?:pair)?\((AF_\w+)", trace))
    assert families <= set(values("RestrictAddressFamilies", unit)[0].split())
    written = set(re.findall(r'openat\(AT_FDCWD, "([^"]+)", O_(?:WRONLY|RDWR)', trace))
    assert written
    assert {name for name in written if not (state / name).is_relative_to(state)} == set()
