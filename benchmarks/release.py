"""`meterveil release` against a torch step loop of the same model, for one home and for many.

The torch peer is a process too, on one thread. It uses meterveil's reader and writer, so the two
differ in how they run the model. Its loop is also timed alone. Needs the train extra.
"""

import argparse
import os
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import torch

sys.path.insert(0, str(Path(__file__).parents[1]))

from benchmarks.timing import begin, command_cost
from meterveil.core.bundle import read_bundle, shipped_bundle_path
from meterveil.core.clock import clock_fields
from meterveil.core.series import LoadSeries
from meterveil.core.slot_inputs import slot_inputs
from meterveil.readers.history import read_history
from meterveil.readers.plain import write_plain
from meterveil.simulator.sites import simulate_site
from meterveil.training.run_folder import load, shipped_weights_path
from meterveil.training.site_releaser import SiteReleaser

TORCH_BATCH = 250  # About its quickest.


def torch_model():
    torch.set_num_threads(1)
    model = SiteReleaser(15).eval()
    model.load_state_dict(load(shipped_weights_path(15)))
    return model


def compare_steps(homes, steps):
    """The models alone, by turns in this process."""
    # The torch peer must not pay for importing onnxruntime.
    from meterveil.core.pipeline import METERS_PER_BATCH
    from meterveil.core.releaser import Releaser

    own_batch, torch_batch = min(homes, METERS_PER_BATCH), min(homes, TORCH_BATCH)

    runtime, model = Releaser(read_bundle(shipped_bundle_path(15))), torch_model()
    site = simulate_site(0, 28)
    slots = slot_inputs(site.power_w, clock_fields(site.start_s, site.timezone))

    def step_us(step, batch, convert):
        state = convert(runtime.initial_state(batch))
        inputs = [
            (convert(slots[at : at + batch]), convert(runtime.draw_noise(batch, os.urandom)))
            for at in range(steps)
        ]
        started_s = time.process_time()
        for slot, noise in inputs:
            _, state = step(slot, noise, state)
        return (time.process_time() - started_s) / steps / batch * 1e6

    with torch.inference_mode():
        sides = (runtime.step, own_batch, np.asarray), (model, torch_batch, torch.from_numpy)
        own_us, torch_us = np.min([[step_us(*side) for side in sides] for _ in range(3)], axis=0)
    print(
        f"    the models alone: {own_us:.1f} µs a slot in batches of {own_batch}, "
        f"torch {torch_us:.1f} in batches of {torch_batch}: {torch_us / own_us:.2f} times"
    )


def release_with_torch(folder, files):
    model, loop_s = torch_model(), 0.0
    for first in range(0, len(files), TORCH_BATCH):
        batch = files[first : first + TORCH_BATCH]
        sites = [read_history(file).in_slots(15) for file in batch]
        clock = clock_fields(sites[0].start_s, sites[0].timezone)
        slots = torch.from_numpy(np.stack([slot_inputs(s.power_w, clock) for s in sites], axis=1))
        noise = torch.rand(*slots.shape[:2], model.noise_size).clamp(min=1e-7)
        state, steps_w = torch.zeros(len(sites), model.state_size), []
        started_s = time.process_time()
        with torch.inference_mode():
            for slot, slot_noise in zip(slots, noise, strict=True):
                step_w, state = model(slot, slot_noise, state)
                steps_w.append(step_w)
        loop_s += time.process_time() - started_s
        released_w = torch.stack(steps_w, dim=1).double().numpy().round(-1)
        for file, site, power_w in zip(batch, sites, released_w, strict=True):
            released = LoadSeries(site.start_s, site.end_s, power_w, site.timezone)
            write_plain(released, folder / file.name)
    (folder / "loop_s").write_text(str(loop_s))


def compare(homes, days):
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        files = [folder / f"home-{seed}.csv" for seed in range(homes)]
        for seed, file in enumerate(files):
            write_plain(simulate_site(seed, days), file)
        ours, theirs = folder / "ours", folder / "torch"
        theirs.mkdir()
        own = command_cost("release", *files, "-o", f"{ours}/")
        peer = command_cost("--torch", theirs, *files, program=[sys.executable, __file__])
        loop_s = float((theirs / "loop_s").read_text())
        energies = [
            sum(read_history(each / file.name).power_w.sum() for file in files[:100])
            for each in (ours, theirs)
        ]
    assert abs(energies[0] / energies[1] - 1) < 0.05, "the two do not run the same model"
    print(f"  {homes:,} × {days} days")
    print(f"    meterveil release {own}")
    print(f"    torch             {peer}: {peer.cpu_s / own.cpu_s:.2f} times the CPU")
    print(f"    its loop alone    {loop_s:16.2f} CPU s: {loop_s / own.cpu_s:.2f} times")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--homes", type=int, default=1000)
    parser.add_argument("--days", type=int, default=14, help="of each of the many homes")
    parser.add_argument("--torch", type=Path, nargs="+", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.torch:
        release_with_torch(arguments.torch[0], arguments.torch[1:])
        return
    os.environ["OMP_NUM_THREADS"] = "1"
    begin("Releasing files")
    compare(1, 365)
    compare_steps(1, 1000)
    compare(arguments.homes, arguments.days)
    compare_steps(arguments.homes, 200)


if __name__ == "__main__":
    main()
