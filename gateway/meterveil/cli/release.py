"""`meterveil release`: what the gateway would publish for a history file."""

import argparse
import sys
from dataclasses import replace
from pathlib import Path
from zoneinfo import ZoneInfo

from tqdm import tqdm

from meterveil.cli.file_options import add_file_options, read_file
from meterveil.cli.model_options import check_presence, choose_bundle
from meterveil.core.errors import InputError
from meterveil.core.series import SLOT_MINUTES
from meterveil.gateway.offline import publish_series
from meterveil.readers.plain import write_plain


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", type=Path, metavar="FILE", help="a history of readings")
    parser.add_argument("--model", type=Path, help="a bundle (default: the shipped model)")
    parser.add_argument(
        "--slot-minutes", type=int, choices=SLOT_MINUTES, help="default: the model's, or 15"
    )
    parser.add_argument("-o", "--output", default="-", metavar="CSV", help="default: - (stdout)")
    add_file_options(parser)


def run(arguments: argparse.Namespace) -> None:
    bundle = choose_bundle(arguments.model, arguments.slot_minutes)
    site = read_file(arguments.file, arguments)
    if Path(arguments.output).exists() and arguments.file.samefile(arguments.output):
        raise InputError(f"{arguments.output}: this is the input file; give -o another name")
    check_presence(bundle, site, arguments.file)
    total = len(site.in_slots(bundle.manifest.slot_minutes))
    with tqdm(total=total, unit="slot", delay=2, disable=None, leave=False) as bar:
        [published] = publish_series([site], bundle, progress=bar.update)
    if published.model_faults:
        print(
            f"meterveil: the model failed on {published.model_faults} slots, "
            "which got typical values",
            file=sys.stderr,
        )
    write_plain(replace(published.series, timezone=ZoneInfo("UTC")), arguments.output)
