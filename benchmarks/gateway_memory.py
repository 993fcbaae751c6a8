"""Peak memory of `meterveil run` with one meter and the shipped model."""

import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

from tests.support.broker import Mosquitto, wait_until
from tests.support.gateway import MONDAY_S, Peer, running, stamped, write_config, write_history
from tests.support.gateway_load import peak_mib, true_power_w

SLOTS = 6 * 7 * 96
POWERS_W = [true_power_w(0, slot) for slot in range(SLOTS + 1)]


def measure(folder, from_file):
    with (
        Mosquitto(folder / "meter") as local,
        Mosquitto(folder / "utility") as remote,
        Peer(local, None) as meter,
        Peer(remote) as utility,
    ):
        # Without readings, the MQTT source only keeps the daemon up to be measured.
        sources = [{"kind": "mqtt", "url": local.url, "topic": "meter"}]
        if from_file:
            sources.append({"kind": "file", "path": write_history(folder / "h.csv", POWERS_W)})
        with running(write_config(folder, remote.url, *sources, model=None)) as gateway:
            gateway.wait_for_log("event=connected", 2)
            for slot, power_w in enumerate(() if from_file else POWERS_W):
                meter.publish("meter", stamped(MONDAY_S + 900 * slot, power_w=power_w))
            wait_until(lambda: len(utility.messages) >= SLOTS + 6)
            return peak_mib(gateway.pid)


if __name__ == "__main__":
    for name, from_file in (("by MQTT", False), ("from a file", True)):
        with tempfile.TemporaryDirectory() as scratch:
            print(f"six weeks {name}: {measure(Path(scratch), from_file):.1f} MiB")
