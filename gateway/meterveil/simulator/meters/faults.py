"""Faults on request: in what a meter counts, and in what reaches the far end of its wire."""

import random
from collections.abc import Sequence
from dataclasses import replace

from meterveil.simulator.meters.state import MeterState

FAULTS = {
    "zero": "the counter reads zero once, as after a reboot",
    "spike": "the counter reads far too high once",
    "reset": "the counter starts again from zero",
    "replace": "another meter takes over",
    "repeat": "the last reading is sent again",
    "dead-clock": "the clock says 1 January 2000",
    "noise": "random bytes come first",
    "corrupt": "one bit is flipped",
    "cut": "the frame stops halfway",
    "silence": "nothing is sent",
    "unplug": "the port goes away and comes back",
}
_YEAR_2000_S = 946_684_800


class Faults:
    """Every `every` frames, the next of `names` strikes."""

    def __init__(self, names: Sequence[str], every: int, seed: int) -> None:
        self._names, self._every = names, every
        self._random = random.Random(seed)
        self._count = self._replacements = 0
        self._lost_wh = (0.0, 0.0)
        self._last: MeterState | None = None
        self.current: str | None = None

    def next_state(self, true: MeterState) -> MeterState:
        self._count += 1
        turn, rest = divmod(self._count, self._every)
        due = self._names and not rest
        self.current = self._names[(turn - 1) % len(self._names)] if due else None
        if self.current in ("reset", "replace"):
            self._lost_wh = (true.import_wh, true.export_wh)
            self._replacements += self.current == "replace"
        state = replace(
            true,
            import_wh=true.import_wh - self._lost_wh[0],
            export_wh=true.export_wh - self._lost_wh[1],
            serial=true.serial + 1000 * self._replacements,
        )
        match self.current:
            case "zero":
                state = replace(state, import_wh=0.0, export_wh=0.0)
            case "spike":
                state = replace(state, import_wh=state.import_wh + 4e8)
            case "repeat":
                state = self._last or state
            case "dead-clock":
                state = replace(state, time_s=_YEAR_2000_S)
        self._last = state
        return state

    def on_wire(self, frame: bytes) -> bytes:
        match self.current:
            case "noise":
                return self._random.randbytes(40) + frame
            case "corrupt" if frame:
                damaged = bytearray(frame)
                damaged[self._random.randrange(len(frame))] ^= 1 << self._random.randrange(8)
                return bytes(damaged)
            case "cut":
                return frame[: len(frame) // 2]
            case "silence" | "unplug":
                return b""
        return frame
