"""Settles which field of a date is the day and which the month."""

import re
from datetime import date
from itertools import pairwise
from typing import get_args

import numpy as np
from numpy.typing import NDArray

from meterveil.core.errors import InputError
from meterveil.core.series import DAY_S
from meterveil.readers.column import Column
from meterveil.readers.options import DateOrder, Note
from meterveil.readers.vocabulary import listing

YEARS = range(1970, 2100)
_Field = NDArray[np.int64] | int
_EPOCH_DAY = date(1970, 1, 1).toordinal()
_MAX_DATES = 366 * len(YEARS)


def pack_date(first: _Field, second: _Field, third: _Field) -> NDArray[np.int64]:
    """The three fields, in the order in which they were written, as one number."""
    return np.asarray((first * 100 + second) * 10_000 + third)


def _day_number(packed: int, order: DateOrder) -> int:
    """Days since 1970, or -1 if there is no such date."""
    written = (packed // 1_000_000, packed // 10_000 % 100, packed % 10_000)
    field = dict(zip("ymd" if written[0] > 99 else order, written, strict=True))
    year = field["y"] + 2000 * (field["y"] < 100)
    try:
        return date(year, field["m"], field["d"]).toordinal() - _EPOCH_DAY if year in YEARS else -1
    except ValueError:
        return -1


class DateReader:
    """The first column that it reads settles the order for the rest of the file."""

    def __init__(self, order: DateOrder | None, usual: DateOrder | None, note: Note) -> None:
        self._order, self._usual, self._note = order, usual, note

    def midnights_s(self, column: Column, packed: NDArray[np.int64]) -> NDArray[np.int64]:
        """In wall-clock seconds since 1970; negative for a row without a date."""
        firsts = np.flatnonzero(np.diff(packed, prepend=-1))
        distinct, which = np.unique(packed[firsts], return_inverse=True)
        if len(distinct) > _MAX_DATES:
            raise InputError(f"column {listing([column.name])} does not hold dates")
        orders: tuple[DateOrder, ...] = (self._order,) if self._order else get_args(DateOrder)
        days = {
            order: np.array([_day_number(each, order) for each in distinct.tolist()])
            for order in orders
        }
        fewest_wrong = min((day < 0).sum() for day in days.values())
        days = {order: day for order, day in days.items() if (day < 0).sum() == fewest_wrong}
        order = next(iter(days))
        run_lengths = np.diff(firsts, append=len(packed))
        column.refuse(
            np.repeat(((days[order] < 0) & (distinct != 0))[which], run_lengths),
            f"no such date from {YEARS[0]} to {YEARS[-1]}; correct it, or give --date-order",
        )
        if any((day != days[order]).any() for day in days.values()):
            dated = {order: day[day >= 0] for order, day in days.items()}
            order = self._choose(column, dated, len(packed) > 2 * len(distinct))
        self._order = order
        return np.repeat(days[order][which] * DAY_S, run_lengths)

    def _choose(
        self, column: Column, days: dict[DateOrder, NDArray[np.int64]], several_a_day: bool
    ) -> DateOrder:
        def runs_day_by_day(day: NDArray[np.int64]) -> bool:
            return 2 * sum(b - a == 1 for a, b in pairwise(sorted(day.tolist()))) >= len(day)

        unbroken = [order for order, day in days.items() if runs_day_by_day(day)]
        year_last = [order for order in days if order != "ymd"]
        if several_a_day and len(unbroken) == 1:
            order, reason = unbroken[0], ", so that the days follow each other"
        elif len(year_last) == 1 or (days["dmy"] == days["mdy"]).all():
            order, reason = year_last[0], ""
        elif re.search(r"\d\.\d\d?\.\d", column.sample[0]):
            order, reason = "dmy", ", as they have dots"
        elif self._usual in days and self._usual:
            order, reason = self._usual, ", as this portal writes them"
        else:
            raise InputError(
                f"column {listing([column.name])}: the dates may be day first or month first; "
                "give --date-order dmy or --date-order mdy"
            )
        self._note(f"dates are read as {order}{reason} (--date-order)")
        return order
