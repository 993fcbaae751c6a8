"""What the speed benchmarks share."""

import compileall
import os
import statistics
import subprocess
import sys
from typing import NamedTuple

import meterveil
from tests.support.commands import METERVEIL

# Linux counts a parent's memory in its child's peak, so a small process does the starting.
_LAUNCHER = """
import resource, subprocess, sys, time
started_s = time.monotonic()
subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, check=True)
usage = resource.getrusage(resource.RUSAGE_CHILDREN)
print(time.monotonic() - started_s, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024)
"""


def begin(title):
    """Compiles the package, as pip does on installing it, and says how busy the machine is."""
    for folder in meterveil.__path__:
        compileall.compile_dir(folder, quiet=1)
    print(f"{title}; load average {os.getloadavg()[0]:.1f}", flush=True)


class Cost(NamedTuple):
    wall_s: float
    cpu_s: float
    peak_mib: float

    def __str__(self):
        return f"{self.wall_s:6.2f} s, {self.cpu_s:6.2f} CPU s, {self.peak_mib:4.0f} MiB"


def command_cost(*arguments, program=METERVEIL):
    """Of one whole process, from its start. It must succeed."""
    command = [sys.executable, "-S", "-c", _LAUNCHER, *program, *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return Cost(*map(float, done.stdout.split()))


def typical_cost(*arguments):
    """The median of five runs, unless one takes so long that chance matters little."""
    costs = [command_cost(*arguments)]
    if costs[0].wall_s < 2:
        costs += [command_cost(*arguments) for _ in range(4)]
    return Cost(*map(statistics.median, zip(*costs, strict=True)))
