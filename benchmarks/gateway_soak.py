"""Kills the daemon with SIGKILL, again and again, between two real Mosquitto brokers.

Every slot must arrive, each in one form only, with the right true power and model state behind it.
"""

import argparse
import random
import sys
import tempfile
import time
from collections import defaultdict
from pathlib import Path

import numpy as np
from tqdm import trange

sys.path.insert(0, str(Path(__file__).parents[1]))

from tests.support.broker import Mosquitto, wait_until
from tests.support.gateway import MONDAY_S, Peer, Process, running, status, write_config
from tests.support.gateway_load import fleet_packets, publish_packets, true_power_w

METERS, ROUNDS_PER_KILL, STEP_S = 50, 8, 450
# The thousands count the steps modulo 7, the hundreds are the true power, and the tens are noise.
MODEL = """
    seven = Constant<value_float=7.0>()  thousand = Constant<value_float=1000.0>()
    phase = Mod<fmod=1>(steps, seven)  count = Mul(phase, thousand)
    wide = Mul(uniform, seven)  pick = Floor(wide)  ten = Constant<value_float=10.0>()
    noise_w = Mul(pick, ten)  coarse = Constant<value_float=100.0>()
    share = Div(power_w, coarse)  whole = Floor(share)  true_w = Mul(whole, coarse)
    released_w = Sum(count, true_w, noise_w)
"""


def expected_hundreds(meter, slot):
    mean_w = np.mean([true_power_w(meter, 2 * slot + half) for half in (0, 1)])
    return (slot + 1) % 7 * 10 + int(mean_w // 100)


def soak(folder, kills):
    chance, rounds = random.Random(0), kills * ROUNDS_PER_KILL
    with (
        Mosquitto(folder / "meters") as local,
        Mosquitto(folder / "utility") as remote,
        Peer(remote) as peer,
    ):
        source = {"kind": "mqtt", "url": local.url, "topic": "meters/+", "id": "{meter}"}
        config = write_config(folder, remote.url, source, model=MODEL, summary={"window": "day"})

        def publish(first, count):
            batches = fleet_packets(METERS, count, STEP_S, first)
            publish_packets(local, [packet for batch in batches for packet in batch])

        for kill in trange(kills, disable=None, leave=False):
            with Process(config) as gateway:
                gateway.wait_for_log("event=connected", 2)
                heard = len(peer.messages)
                publish(kill * ROUNDS_PER_KILL, ROUNDS_PER_KILL)
                if kill % 3 == 0:  # While it publishes.
                    deadline_s = time.monotonic() + 60
                    while len(peer.messages) == heard and time.monotonic() < deadline_s:
                        time.sleep(0.001)
                else:  # While it reads, releases or commits.
                    time.sleep(chance.uniform(0, 0.15))
                gateway.kill()
        with running(config):
            publish(rounds, 1)
            slots = rounds // 2
            wanted = METERS * (slots + slots // 96)
            wait_until(
                lambda: len(set(peer.messages[:])) >= wanted and not status(config)["outbox"]
            )
    return peer.messages, slots


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=200)
    kills = parser.parse_args().kills
    with tempfile.TemporaryDirectory() as folder:
        messages, slots = soak(Path(folder), kills)
    forms = defaultdict(set)
    for topic, payload in messages:
        forms[topic, payload.partition(b",")[0]].add(payload)
    doubled = sum(len(payloads) > 1 for payloads in forms.values())
    lost = wrong = 0
    for meter in range(METERS):
        got = dict(zip(messages.starts_s(str(meter)), messages.powers(str(meter)), strict=True))
        for slot in range(slots):
            power_w = got.get(MONDAY_S + 900 * slot)
            lost += power_w is None
            wrong += power_w is not None and power_w // 100 != expected_hundreds(meter, slot)
    print(f"{kills} kills, {METERS * (2 * slots + 1):,} readings, {METERS * slots:,} slots")
    print(f"lost {lost}, wrong {wrong}, released two ways {doubled}")
    print(f"resent byte for byte {len(messages) - len(set(messages)):,}")
    return int(lost + wrong + doubled > 0)


if __name__ == "__main__":
    sys.exit(main())
