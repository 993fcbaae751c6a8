"""Any table of numbers, for `granulate`."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from meterveil.core.errors import InputError
from meterveil.readers.numbers import NOT_A_NUMBER, decimal_mark, holds_numbers, parse_numbers
from meterveil.readers.opening import opened, text_blocks
from meterveil.readers.options import Decimal
from meterveil.readers.table import read_table


@dataclass(frozen=True, repr=False, eq=False)
class NumericTable:
    names: tuple[str, ...]
    values: NDArray[np.float64]  # One row for each complete row of the file.
    skipped_rows: int  # Those with a value missing, and totals at the foot.


def read_numeric_table(
    path: Path, columns: Sequence[str] = (), decimal: Decimal | None = None
) -> NumericTable:
    """Reads the named columns, or all that hold numbers."""
    with opened(path) as file:
        table = read_table(text_blocks(file))
        chosen = [table.column(name, "--columns") for name in columns]
        chosen = chosen or list(filter(holds_numbers, table.columns))
        if not chosen:
            raise InputError("no column holds numbers; name them with --columns")
        mark = decimal_mark(chosen, table.separator, decimal)
        values = np.column_stack([parse_numbers(column, mark) for column in chosen])
        body = np.ones(len(values), np.bool_)
        last_number = int(np.flatnonzero(np.isfinite(values).any(axis=1)).max(initial=0))
        body[last_number + 1 :] = False
        labelled = [row for row in range(last_number + 1)[-4:] if table.is_summary_row(row)]
        if labelled and labelled[-1] == last_number and len(labelled) < min(4, len(values)):
            body[labelled[0] :] = False
        for column, numbers in zip(chosen, values.T, strict=True):
            column.refuse(np.isinf(numbers) & body, NOT_A_NUMBER)
        complete = body & np.isfinite(values).all(axis=1)
        if not complete.any():
            raise InputError("no row has a number in every column; choose fewer with --columns")
        skipped = ~complete & np.isfinite(values).any(axis=1)
        names = tuple(column.name for column in chosen)
        return NumericTable(names, values[complete], int(skipped.sum()))
