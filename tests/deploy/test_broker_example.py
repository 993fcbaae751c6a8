"""The files in deploy/mosquitto, with only their paths and the port changed."""

import re
import subprocess
from pathlib import Path

import pytest

from tests.support.broker import Mosquitto, free_port, listening, program, wait_until
from tests.support.gateway import running, write_config, write_history
from tests.support.gateway_certificates import Authority

EXAMPLE = Path(__file__).parents[2] / "deploy/mosquitto"


class Utility:
    def __init__(self, folder, login):
        self.folder, self.login, self.port = folder, login, free_port()
        self.authority = Authority(folder, "clients-ca")
        self.authority.issue("localhost")
        (folder / "meterveil.acl").write_text((EXAMPLE / "meterveil.acl").read_text())
        passwords = folder / "meterveil.passwords"
        passwords.touch()
        for user in ("home-7", "collector"):
            self.authority.issue(user)
            (folder / f"{user}.password").write_text(f"{user}-secret")
            add = [program("mosquitto_passwd"), "-b", passwords, user, f"{user}-secret"]
            subprocess.run(add, check=True)
        config = (EXAMPLE / "meterveil.conf").read_text()
        if login == "certificate":
            config = re.sub(r"^#(?=\w)", "", config, flags=re.M)
        config = re.sub(r"/etc/mosquitto(/certs)?", str(folder), config)
        config = config.replace("listener 8883", f"listener {self.port} 127.0.0.1")
        self.config = config.replace("/broker.", "/localhost.")

    def client(self, name, user, *arguments):
        address = ["-h", "localhost", "-p", str(self.port), "--cafile", self.authority.path]
        files = self.folder / (user or "")
        login = {
            "password": ["-u", user, "-P", f"{user}-secret"],
            "certificate": ["--cert", f"{files}.crt", "--key", f"{files}.key"],
        }[self.login]
        command = [program(name), *address, *(login if user else []), "-V", "5", "-q", "1"]
        return subprocess.run([*command, *arguments], capture_output=True, text=True)

    def publish(self, user, topic, *arguments):
        done = self.client("mosquitto_pub", user, "-t", topic, "-m", "x", *arguments)
        return done.returncode == 0 and not done.stderr

    def receive(self, user, *arguments):
        session = ["-c", "-x", "600", "-i", "session", "-t", "#", "-F", "%t"]
        return self.client("mosquitto_sub", user, *session, *arguments).stdout.split()

    def uplink(self):
        login = {
            "password": {"username": "home-7", "password_file": "home-7.password"},
            "certificate": {"cert_file": "home-7.crt", "key_file": "home-7.key"},
        }
        return {"ca_file": self.authority.path, **login[self.login]}


@pytest.fixture(params=["password", "certificate"])
def utility(request, tmp_path):
    utility = Utility(tmp_path, request.param)
    with Mosquitto(tmp_path / "broker", f"persistence_location {tmp_path}/\n{utility.config}"):
        wait_until(lambda: listening(utility.port))
        utility.receive("collector", "-E")
        yield utility


def test_a_gateway_publishes_under_its_own_id_only_and_reads_nothing(utility):
    assert not utility.publish(None, "meterveil/v1/home-7/reading")
    assert not utility.publish("collector", "meterveil/v1/home-7/reading")
    for topic in ("meterveil/v1/home-8/reading", "meterveil/v1/home-7/other", "elsewhere"):
        assert not utility.publish("home-7", topic)
    utility.receive("home-7", "-E")
    assert utility.publish("home-7", "meterveil/v1/home-7/bill", "-c", "-x", "600", "-i", "a")
    assert utility.receive("home-7", "-W", "1") == []


def test_a_gateway_cannot_end_the_collectors_session(utility):
    for client_id in ("collector", "session"):
        assert utility.publish("home-7", "meterveil/v1/home-7/summary", "-i", client_id)
    assert (
        utility.receive("collector", "-C", "2", "-W", "60") == ["meterveil/v1/home-7/summary"] * 2
    )


def test_the_daemon_is_let_in_and_a_long_backlog_waits_for_the_collector(utility, tmp_path):
    source = {"kind": "file", "path": write_history(tmp_path / "load.csv", [300] * 1100)}
    url, summary = f"mqtts://localhost:{utility.port}", {"enabled": False}
    config = write_config(
        tmp_path, url, source | {"id": "home-7"}, uplink=utility.uplink(), summary=summary
    )
    with running(config) as daemon:
        assert daemon.wait(120) == 0, daemon.log()
    topics = utility.receive("collector", "-C", "1100", "-W", "60")
    assert topics == ["meterveil/v1/home-7/reading"] * 1100
