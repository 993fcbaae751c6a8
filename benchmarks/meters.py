"""What live meters cost: the whole daemon on a P1 cable, each decoder, the guard, and `probe`.

All figures are CPU time. The daemon's needs Linux and mosquitto, and takes a minute.
"""

import asyncio
import json
import os
import resource
import sys
import tempfile
import time
import timeit
from datetime import UTC
from pathlib import Path

import numpy as np

sys.path.insert(0, str(Path(__file__).parents[1]))

from meterveil.core.counter_guard import CounterGuard, guard_counter
from meterveil.simulator.meters.documents import DOCUMENTS
from meterveil.simulator.meters.makes import PUSHING
from meterveil.simulator.meters.ports import PtyPort
from meterveil.simulator.meters.state import AUTH_KEY, KEY
from meterveil.sources.decoders.cipher import Keys
from meterveil.sources.decoders.han import HanDecoder
from meterveil.sources.decoders.p1 import P1Decoder
from meterveil.sources.decoders.sml import SmlDecoder
from meterveil.sources.decoders.tic import TicDecoder
from meterveil.sources.json_payload import JsonSettings, json_decoder
from tests.support.broker import Mosquitto
from tests.support.commands import meterveil
from tests.support.gateway import running, status, write_config
from tests.support.meters import NOON_S, frames, steady

TELEGRAMS = 60
ADAPTER_BYTES = 12  # What an FTDI adapter hands over each millisecond at 115200 baud.
METER = steady(1800)


def microseconds(work, number=2000):
    return min(timeit.repeat(work, number=number, repeat=3, timer=time.process_time)) / number * 1e6


def daemon_cpu_s(pid):
    threads = Path(f"/proc/{pid}/task").glob("*/schedstat")
    return sum(int(path.read_text().split()[0]) for path in threads) / 1e9


async def daemon_on_a_p1_cable(folder):
    port = PtyPort(folder / "p1", 115_200)
    await port.open()
    with Mosquitto(folder / "broker") as broker:
        config = write_config(
            folder, broker.url, {"kind": "p1", "port": port.address}, clock="system"
        )
        with running(config) as daemon:
            daemon.wait_for_log("ready")
            for count in range(-2, TELEGRAMS):  # The first two open the port and warm up.
                if count == 0:
                    cpu_s, started_s = daemon_cpu_s(daemon.pid), time.monotonic()
                next_s, telegram = time.monotonic() + 1, PUSHING["p1"].encode(METER(time.time()))
                for at in range(0, len(telegram), ADAPTER_BYTES):
                    port.send(telegram[at : at + ADAPTER_BYTES])
                    await asyncio.sleep(0.001)
                await asyncio.sleep(next_s - time.monotonic())
            share = (daemon_cpu_s(daemon.pid) - cpu_s) / (time.monotonic() - started_s)
            pages = int(Path(f"/proc/{daemon.pid}/statm").read_text().split()[1])  # noqa: ASYNC240
            readings = status(config)["readings"]
    port.close()
    assert readings >= TELEGRAMS
    print(
        f"daemon, {len(telegram)}-byte P1 telegram each second: {share:.3%} of a core, "
        f"{pages * os.sysconf('SC_PAGESIZE') / 2**20:.1f} MiB"
    )


def decoders():
    keys, state = Keys(KEY, AUTH_KEY), METER(NOON_S)
    for name, make in PUSHING.items():
        by_kind = {"p1": P1Decoder(keys), "sml": SmlDecoder(), "tic": TicDecoder()}
        data, feed = make.encode(state), by_kind.get(make.kind, HanDecoder(keys)).feed
        assert len(frames(feed(data))) == 1
        print(f"{name:14} {microseconds(lambda d=data, f=feed: f(d), 500):6.1f} µs a frame")
    for preset in ("plain", "tasmota", "homewizard"):
        payload = json.dumps(DOCUMENTS[preset](state)).encode()
        decode = json_decoder(JsonSettings(preset=preset), UTC)
        print(f"{preset:14} {microseconds(lambda p=payload, d=decode: d(p)):6.1f} µs a payload")


def guard():
    advance, steps = CounterGuard().advance, iter(np.arange(1e6).tolist())
    print(
        f"guard: {microseconds(lambda: advance(at := next(steps), at), 100_000):.2f} µs a reading"
    )
    for rows, fault_every in ((500_000, 10**9), (5_000_000, 10**9), (500_000, 100)):
        time_s, counter_wh = np.arange(rows) * 60, 1e6 + np.arange(rows) * 7.0
        counter_wh[50::fault_every] = 0
        start_s = time.process_time()
        guard_counter(time_s, counter_wh)
        took_s = time.process_time() - start_s
        print(f"guard: {rows:,} rows with {(counter_wh == 0).sum():,} faults in {took_s:.2f} s")


def probe(folder):
    def children_cpu_s():
        return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])

    for count in (1, 1000, 10_000):
        (folder / "capture").write_bytes(PUSHING["p1"].encode(METER(NOON_S)) * count)
        start_s = children_cpu_s()
        assert meterveil("probe", folder / "capture", "--json").stdout.count("\n") == count
        print(f"probe: {count:,} telegrams in {children_cpu_s() - start_s:.2f} s")


if __name__ == "__main__":
    decoders()
    guard()
    with tempfile.TemporaryDirectory() as name:
        probe(Path(name))
        asyncio.run(daemon_on_a_p1_cable(Path(name)))
