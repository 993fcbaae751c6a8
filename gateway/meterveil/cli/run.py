"""`meterveil run`: the daemon."""

import argparse
import os
import sys

from meterveil.cli.config_option import add_config_option

add_arguments = add_config_option


def run(arguments: argparse.Namespace) -> int:
    # numpy would otherwise start a thread for each core, for arrays too small to share.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # structlog imports rich wherever it is installed, for tracebacks that we must never print.
    sys.modules.setdefault("rich", None)  # type: ignore[arg-type]
    from meterveil.gateway.service import serve

    return serve(arguments.config)
