"""Runs the real command line in its own process."""

import subprocess
import sys

METERVEIL = [sys.executable, "-m", "meterveil"]


def meterveil(*arguments, exit_code=0, **options):
    done = subprocess.run(
        [*METERVEIL, *map(str, arguments)], capture_output=True, text=True, **options
    )
    assert done.returncode == exit_code, done.stderr
    return done
