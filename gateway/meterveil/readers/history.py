"""The one reader of history files."""

import csv
import gzip
from datetime import datetime
from pathlib import Path

import numpy as np
import tzlocal

from meterveil.core.series import LoadSeries
from meterveil.readers.options import ReadOptions

__all__ = ["ReadOptions", "read_history"]


def read_history(path: Path, options: ReadOptions | None = None) -> LoadSeries:
    zone = (options and options.timezone) or tzlocal.get_localzone()
    with (gzip.open if path.suffix == ".gz" else open)(path, "rt") as file:
        rows = list(csv.DictReader(file))
    stamps = (datetime.fromisoformat(row["timestamp"]) for row in rows)
    start_s = np.array([at.replace(tzinfo=at.tzinfo or zone).timestamp() for at in stamps], "i8")
    return LoadSeries(
        start_s,
        start_s + int(np.median(np.diff(start_s))),
        np.array([row["power_w"] for row in rows], float),
        zone,
        occupied=np.array([r["occupied"] == "1" for r in rows]) if "occupied" in rows[0] else None,
    )
