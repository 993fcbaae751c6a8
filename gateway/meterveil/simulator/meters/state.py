"""What a simulated meter would show at one moment."""

from dataclasses import dataclass
from datetime import datetime
from zoneinfo import ZoneInfo

import numpy as np

from meterveil.core.series import DAY_S, LoadSeries

METER_ZONE = ZoneInfo("Europe/Berlin")
KEY = bytes(range(0x20, 0x30))
AUTH_KEY = bytes(range(0x40, 0x50))


@dataclass(frozen=True)
class MeterState:
    time_s: float
    power_w: float
    import_wh: float
    export_wh: float = 0.0
    serial: int = 1

    @property
    def clock(self) -> datetime:
        return datetime.fromtimestamp(int(self.time_s), METER_ZONE)

    @property
    def import_w(self) -> int:
        return round(max(self.power_w, 0))

    @property
    def export_w(self) -> int:
        return round(max(-self.power_w, 0))

    @property
    def tariffs_wh(self) -> tuple[int, int]:
        """Import in two parts that add up to its whole Wh."""
        low_wh = int(self.import_wh) // 3
        return low_wh, int(self.import_wh) - low_wh


class SiteMeter:
    """A site's load, moved by whole days to the present, and repeated for as long as needed."""

    def __init__(self, site: LoadSeries, now_s: float, serial: int) -> None:
        export_w = np.zeros(len(site)) if site.export_w is None else site.export_w
        self._serial = serial
        self._edges_s = np.append(site.start_s, site.end_s[-1]) - site.start_s[0]
        self._origin_s = now_s - (now_s - float(site.start_s[0])) % DAY_S
        self._net_w = site.power_w - export_w
        hours = np.diff(self._edges_s) / 3600
        self._totals_wh = [np.append(0, np.cumsum(w * hours)) for w in (site.power_w, export_w)]

    def at(self, time_s: float) -> MeterState:
        rounds, within_s = divmod(time_s - self._origin_s, float(self._edges_s[-1]))
        row = int(np.searchsorted(self._edges_s, within_s, "right")) - 1
        rows = slice(row, row + 2)
        import_wh, export_wh = (
            float(rounds * totals[-1] + np.interp(within_s, self._edges_s[rows], totals[rows]))
            for totals in self._totals_wh
        )
        power_w = float(self._net_w[row])
        return MeterState(time_s, power_w, 3_141_592 + import_wh, 2718 + export_wh, self._serial)
