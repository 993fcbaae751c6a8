"""Writes the plain file format."""

import gzip
import sys
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from meterveil.core.clock import local_seconds
from meterveil.core.series import LoadSeries

_ROWS_AT_ONCE = 2**16


def write_plain(series: LoadSeries, path: Path | str) -> None:
    """Stamps are on the series' clock. `-` is standard output, and a `.gz` name is gzipped."""
    if str(path) == "-":
        sys.stdout.writelines(_lines(series))
        sys.stdout.flush()
        return
    path = Path(path)
    with gzip.open(path, "wt", compresslevel=3) if path.suffix == ".gz" else path.open("w") as file:
        file.writelines(_lines(series))


def _lines(series: LoadSeries) -> Iterator[str]:
    columns = {
        "power_w": series.power_w,
        "export_w": series.export_w,
        "occupied": series.occupied,
    }
    present = {name: values for name, values in columns.items() if values is not None}
    yield ",".join(["timestamp", *present]) + "\n"
    for first in range(0, len(series), _ROWS_AT_ONCE):
        rows = slice(first, first + _ROWS_AT_ONCE)
        local_s = local_seconds(series.start_s[rows], series.timezone)
        offsets_s, which = np.unique(local_s - series.start_s[rows], return_inverse=True)
        suffixes = np.array([_offset_text(offset_s) for offset_s in offsets_s.tolist()], "S6")
        text = np.strings.add(local_s.astype("datetime64[s]").astype("S19"), suffixes[which])
        for values in present.values():
            text = np.strings.add(text, _cells(values[rows].astype(np.float64)))
        yield b"\n".join(text.tolist()).decode() + "\n"


def _offset_text(offset_s: int) -> str:
    hours, minutes = divmod(abs(offset_s) // 60, 60)
    return f"{'-' if offset_s < 0 else '+'}{hours:02}:{minutes:02}"


def _cells(values: NDArray[np.float64]) -> NDArray[np.bytes_]:
    distinct, which = np.unique(values.round(4) + 0.0, return_inverse=True)
    texts = [(b",%.4f" % value).rstrip(b"0").rstrip(b".") for value in distinct.tolist()]
    return np.array(texts)[which]
