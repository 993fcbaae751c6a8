"""Keeps a meter that stays away from filling the log."""

from meterveil.sources.source import Sink


class Outages:
    """Reports a cause once, until the meter is heard again."""

    def __init__(self, sink: Sink) -> None:
        self._sink = sink
        self._reported: dict[str, set[str]] = {}
        self.heard = False

    def report(self, cause: str, meter: str = "") -> None:
        causes = self._reported.setdefault(meter, set())
        if cause not in causes:
            causes.add(cause)
            self._sink.problem(cause, meter)

    def end(self, meter: str = "") -> None:
        self.heard = True
        self._reported.pop(meter, None)
        self._reported.pop("", None)
