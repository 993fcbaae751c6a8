"""What a kind of source must provide, and what the daemon gives it."""

from collections.abc import Callable
from typing import Annotated, ClassVar, Protocol
from zoneinfo import ZoneInfo

from pydantic import AfterValidator, Field

from meterveil.core.reading import Reading
from meterveil.core.series import LoadSeries
from meterveil.core.settings_table import SettingsTable
from meterveil.sources.mqtt_settings import PresenceSettings, check_meter_id


class Sink(Protocol):
    """The daemon, as one source sees it. `meter` tells apart the meters of one source."""

    @property
    def timezone(self) -> ZoneInfo:
        """The site's clock, for stamps without an offset."""

    def reading(self, reading: Reading, meter: str = "") -> None:
        """Hands over what a meter said, with scale and sign already applied."""

    def problem(self, cause: str, meter: str = "") -> None:
        """Counts a fault, and logs it now and then. `cause` must never quote the meter's data."""


class Host(Sink, Protocol):
    """What the sources that replay or acknowledge need besides."""

    @property
    def session_name(self) -> str:
        """Random, and the same for this source at every start."""

    async def replay(self, sites: dict[str, LoadSeries]) -> None:
        """Passes whole histories through the core, by meter."""

    def after_commit(self, acknowledge: Callable[[], None], count: int) -> None:
        """Calls `acknowledge` once the `count` messages just handed over are safe on disk."""


class SourceSettings(SettingsTable):
    """One `[[source]]` table. A subclass is named in `kinds.py` and adds its own keys."""

    # Readings that can wait in a queue are placed by their own stamps. All others are placed by
    # this machine's clock, unless the settings say `clock = "readings"`.
    queued: ClassVar[bool] = False

    kind: str
    id: Annotated[str, AfterValidator(check_meter_id)] | None = None
    presence: PresenceSettings | None = None
    max_meters: int = Field(200_000, ge=1)

    def address(self) -> str:
        """Where the readings come from, with no secret in it. It names the meters' state."""
        raise NotImplementedError

    def has_many_meters(self) -> bool:
        """False if every reading is for the meter named "", which `id` then names exactly."""
        return False

    def check(self) -> None:
        """For `meterveil check`: raises InputError if a port or a file cannot be used."""

    async def run(self, sink: Host) -> None:
        """Reads until cancelled, reconnecting unaided. Returns only if the source has an end."""
        raise NotImplementedError
