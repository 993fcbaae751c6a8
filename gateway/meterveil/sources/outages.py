"""Keeps a meter that stays away, or comes and goes, from filling the log."""

import math
import time

from meterveil.sources.source import Host

_BETWEEN_RECOVERIES_S = 600


class Outages:
    """Reports a cause once, until the meter is heard again."""

    def __init__(self, sink: Host) -> None:
        self._sink = sink
        self._reported: dict[str, set[str]] = {}
        self._recovery_untold = True
        self._next_recovery_s = -math.inf
        self.heard = False

    def report(self, cause: str, meter: str = "") -> None:
        causes = self._reported.setdefault(meter, set())
        self._recovery_untold = True
        if cause not in causes:
            causes.add(cause)
            if meter:
                self._sink.problem(cause, meter)
            else:
                self._sink.disconnected(cause)

    def end(self, meter: str = "") -> None:
        self.heard = True
        self._reported.pop(meter, None)
        self._reported.pop("", None)
        if (
            self._recovery_untold
            and not self._reported
            and time.monotonic() >= self._next_recovery_s
        ):
            self._recovery_untold = False
            self._next_recovery_s = time.monotonic() + _BETWEEN_RECOVERIES_S
            self._sink.connected()
