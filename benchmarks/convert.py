"""Time and peak memory of `meterveil convert` on one and ten years of one-minute rows."""

import os
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from datetime import date, timedelta
from pathlib import Path

import numpy as np

CLOCK = [f"{minute // 60:02}:{minute % 60:02}" for minute in range(1440)]
Days = Iterator[tuple[date, list[int]]]


def days(years: int) -> Days:
    generator = np.random.default_rng(0)
    for number in range(round(years * 365.25)):
        power_w = generator.lognormal(5.5, 1, 1440).astype(int).tolist()
        yield date(2015, 1, 1) + timedelta(number), power_w


def plain(load: Days) -> Iterator[str]:
    yield "timestamp,power_w\n"
    for day, power_w in load:
        head = day.isoformat()
        yield "".join(f"{head}T{at}:00+01:00,{w}.5\n" for at, w in zip(CLOCK, power_w, strict=True))


def utility(load: Days) -> Iterator[str]:
    yield "Lastgang\n\nDatum;Uhrzeit;Verbrauch (kWh)\r\n"
    for day, power_w in load:
        head = f"{day:%d.%m.%Y}"
        rows = zip(CLOCK, power_w, strict=True)
        yield "".join(f"{head};{at};0,{w * 5 // 3:05}\r\n" for at, w in rows)


def counters(load: Days) -> Iterator[str]:
    yield "time,Import kWh,Export kWh\n"
    total_wh = 0
    for day, power_w in load:
        head, counter_wh = day.isoformat(), (total_wh + np.cumsum(power_w) // 60).tolist()
        total_wh = counter_wh[-1]
        rows = list(zip(CLOCK, counter_wh, strict=True))
        del rows[700 : 700 + 5 * (day.day == 1)]  # A logger restarts now and then.
        yield "".join(f"{head} {at},{wh / 1000},{wh // 7 / 1000}\n" for at, wh in rows)


def measure(shape: Callable[[Days], Iterator[str]], years: int, folder: Path) -> None:
    source, result = folder / "history.csv", folder / "plain.csv"
    with source.open("w", newline="") as file:
        file.writelines(shape(days(years)))
    command = ["meterveil", "convert", str(source), "-o", str(result), "--timezone", "Etc/GMT-1"]
    child = subprocess.Popen([sys.executable, "-m", *command], stderr=subprocess.DEVNULL)
    _, status, usage = os.wait4(child.pid, 0)
    assert status == 0
    with result.open("rb") as written:
        rows = sum(1 for _ in written) - 1
    size_mib = source.stat().st_size / 2**20
    print(
        f"{shape.__name__:9} {years:2} years {rows:10,} rows {size_mib:4.0f} MiB in: "
        f"{usage.ru_utime + usage.ru_stime:5.1f} CPU s, {usage.ru_maxrss / 1024:4.0f} MiB peak"
    )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        for length in (1, 10):
            for kind in (plain, utility, counters):
                measure(kind, length, Path(scratch))
