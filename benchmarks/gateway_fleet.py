"""Readings per CPU second of `meterveil run` with many meters, against a bare paho subscriber.

The meters send JSON at QoS 1 through Mosquitto, ten readings a slot.
"""

import argparse
import subprocess
import sys
import tempfile
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

from meterveil.gateway.status import ask_daemon
from tests.support.broker import Mosquitto
from tests.support.gateway import running, write_config
from tests.support.gateway_load import cpu_s, fleet_packets, peak_mib, publish_packets

BARE = """
import sys, time
from paho.mqtt.client import CallbackAPIVersion, Client
left = int(sys.argv[2])
def subscribed(*_):
    global started
    started = time.process_time()
    print(flush=True)
def take(*_):
    global left
    left -= 1
    if not left:
        print(time.process_time() - started, flush=True)
client = Client(CallbackAPIVersion.VERSION2)
client.on_subscribe, client.on_message = subscribed, take
client.connect("127.0.0.1", int(sys.argv[1]))
client.subscribe("meters/+", 1)
client.loop_forever()
"""


def bare_cpu_s(folder, meters, rounds):
    with Mosquitto(folder / "bare") as broker:
        command = [sys.executable, "-c", BARE, str(broker.port), str(meters * rounds)]
        with subprocess.Popen(command, stdout=subprocess.PIPE) as subscriber:
            subscriber.stdout.readline()
            for packets in fleet_packets(meters, rounds):
                publish_packets(broker, packets)
            spent_s = float(subscriber.stdout.readline())
            subscriber.kill()
    return spent_s


def gateway_cpu_s_and_mib(folder, meters, rounds):
    with Mosquitto(folder / "meters") as local, Mosquitto(folder / "utility") as remote:
        source = {"kind": "mqtt", "url": local.url, "topic": "meters/+"}
        with running(write_config(folder, remote.url, source, model=None)) as gateway:
            gateway.wait_for_log("event=connected", 2)
            started_s = cpu_s(gateway.pid)
            for packets in fleet_packets(meters, rounds):
                publish_packets(local, packets)
            wanted = {"slots_released": meters * (rounds // 10), "outbox": 0}
            while not wanted.items() <= ask_daemon(folder / "state").items():
                time.sleep(0.5)
            return cpu_s(gateway.pid) - started_s, peak_mib(gateway.pid)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--meters", type=int, default=10_000)
    parser.add_argument("--slots", type=int, default=3)
    arguments = parser.parse_args()
    meters, rounds = arguments.meters, 10 * arguments.slots + 1
    with tempfile.TemporaryDirectory() as folder:
        gateway_s, mib = gateway_cpu_s_and_mib(Path(folder), meters, rounds)
        bare_s = bare_cpu_s(Path(folder), meters, rounds)
    print(f"{meters:,} meters, {meters * rounds:,} readings; per CPU second:")
    print(f"meterveil run    {meters * rounds / gateway_s:8,.0f}   peak {mib:.0f} MiB")
    print(f"bare subscriber  {meters * rounds / bare_s:8,.0f}   ratio {bare_s / gateway_s:.2f}")


if __name__ == "__main__":
    main()
