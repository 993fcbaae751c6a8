"""A real Mosquitto on a free loopback port."""

import getpass
import os
import shutil
import socket
import subprocess
import time

import pytest


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def wait_until(condition, timeout_s=60, what="the condition"):
    deadline = time.monotonic() + timeout_s
    while not (result := condition()):
        assert time.monotonic() < deadline, f"timed out waiting for {what}"
        time.sleep(0.02)
    return result


def listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def program(name):
    path = shutil.which(name, path=os.environ["PATH"] + os.pathsep + "/usr/sbin")
    return path or pytest.skip(f"{name} is not installed")


class Mosquitto:
    """`config` is added after the listener. It can be stopped and started on the same port."""

    def __init__(self, folder, config="allow_anonymous true"):
        self.port = free_port()
        self.url = f"mqtt://127.0.0.1:{self.port}"
        folder.mkdir(parents=True, exist_ok=True)
        self.log_path = folder / "mosquitto.log"
        self._config_path = folder / "mosquitto.conf"
        self._config_path.write_text(
            f"user {getpass.getuser()}\nmax_queued_messages 0\nset_tcp_nodelay true\n"
            f"listener {self.port} 127.0.0.1\n{config}\n"
        )

    def start(self):
        command = [program("mosquitto"), "-c", self._config_path]
        with self.log_path.open("ab") as log:
            self.process = subprocess.Popen(command, stdout=log, stderr=log)
        wait_until(lambda: self.process.poll() is not None or listening(self.port))
        assert self.process.poll() is None, self.log_path.read_text()

    def stop(self):
        self.process.terminate()
        self.process.wait()

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.stop()
