"""Writes a file that holds true readings."""

import os
import stat
from pathlib import Path


def write_private(path: Path, text: str) -> None:
    """Only the owner may read it, even where it replaces a file that others could."""
    descriptor = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600)
    with os.fdopen(descriptor, "w", encoding="utf-8") as file:
        if stat.S_ISREG(os.fstat(descriptor).st_mode):
            os.fchmod(descriptor, 0o600)
        file.write(text)
