"""The default recipe against `cal`: what each reaches on a real home, and in how much CPU time.

Both go through `meterveil train`, from scratch, on the same half of the labelled home and nothing
else. Each half is released by the model of the other, through the gateway's core. `cal` gets its
default steps and every help that the paper allows it: the weekday, and true occupancy as an input.
"""

import sys
import tempfile
from pathlib import Path

import numpy as np

sys.path.insert(0, str(Path(__file__).parents[1]))

from releaser_scoring import release

from benchmarks.timing import command_cost
from meterveil.audit.distortion import ne2
from meterveil.audit.leak import run_attacks, worst
from meterveil.export.bundling import make_bundle
from meterveil.readers.plain import write_plain
from meterveil.training.run_folder import load_releaser

RELEASES = 4


def measure(home, minutes, *options):
    """Prints the mean CPU time of one training, and the scores of the two halves put together."""
    first_half = np.arange(len(home)) < len(home) // 2
    releases_w, costs = np.empty((RELEASES, *home.power_w.shape)), []
    for held_out in (first_half, ~first_half):
        with tempfile.TemporaryDirectory() as name:
            history, run = Path(name, "home.csv"), Path(name, "run")
            write_plain(home[~held_out].to_series(), history)
            shared = ["--timezone", home.timezone, "--slot-minutes", minutes, "-o", run]
            costs.append(command_cost("train", history, *shared, *options))
            settings, releaser = load_releaser(run)
        whole_w = release([home] * RELEASES, make_bundle(releaser, settings, "fold"))
        releases_w[:, held_out] = np.array(whole_w)[:, held_out]
    leak = worst(run_attacks(home, list(releases_w), sides=["weekday"])).leak()
    cpu_s, _, peak_mib = np.mean([(c.cpu_s, c.wall_s, c.peak_mib) for c in costs], axis=0)
    print(
        f"  {' '.join(map(str, options))}: {cpu_s:.0f} CPU s, {peak_mib:.0f} MiB, "
        f"leak {leak:.2f} at NE2 {np.mean([ne2(home, each_w) for each_w in releases_w]):.2f}",
        flush=True,
    )
