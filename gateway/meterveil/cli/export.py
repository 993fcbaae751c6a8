"""`meterveil export`: a training run as one file that a gateway can install."""

import argparse
import re
import sys
from pathlib import Path

from meterveil.core.errors import InputError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("run_folder", type=Path, metavar="RUN", help="made by `meterveil train`")
    parser.add_argument("-o", "--output", required=True, metavar="BUNDLE", help="such as home.mvb")
    parser.add_argument("--sign", type=Path, metavar="KEY", help="from `meterveil model keygen`")


def run(arguments: argparse.Namespace) -> None:
    from meterveil.deploy.signing import read_private_key, signed
    from meterveil.export.bundling import CHECKED_SLOTS, make_bundle
    from meterveil.training.run_folder import load_releaser

    key = read_private_key(arguments.sign) if arguments.sign else None
    output = Path(arguments.output)
    if not output.parent.is_dir():
        raise InputError(f"{output.parent}: there is no such folder")
    settings, releaser = load_releaser(arguments.run_folder)
    name = "-".join(re.findall(r"[A-Za-z0-9]+", output.stem))[:64] or "model"
    print(f"exporting, and checking against torch on {CHECKED_SLOTS} slots", file=sys.stderr)
    bundle = make_bundle(releaser, settings, name)
    content = (signed(bundle, key) if key else bundle).to_bytes()
    if arguments.output == "-":
        sys.stdout.buffer.write(content)
    else:
        output.write_bytes(content)
        print(f"{output}: model {name}, {settings.slot_minutes} minutes, {len(content) // 1000} kB")
