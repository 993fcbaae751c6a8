"""`meterveil convert`: any history file to plain CSV."""

import argparse
from pathlib import Path

from meterveil.cli.file_options import add_file_options, read_file
from meterveil.readers.plain import write_plain


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", type=Path, metavar="FILE")
    parser.add_argument(
        "-o", "--output", default="-", metavar="CSV", help="default: standard output"
    )
    add_file_options(parser)


def run(arguments: argparse.Namespace) -> None:
    write_plain(read_file(arguments.file, arguments), arguments.output)
