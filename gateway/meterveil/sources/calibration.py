"""What the owner knows about a meter that the meter does not say."""

from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field

from meterveil.core.counter_guard import DEFAULT_LIMITS, CounterLimits
from meterveil.core.reading import Reading

Positive = Annotated[float, Field(gt=0, allow_inf_nan=False)]


class Calibration(BaseModel):
    """Settings that every live meter shares."""

    model_config = ConfigDict(
        extra="forbid", frozen=True, hide_input_in_errors=True, defer_build=True
    )

    transformer_ratio: Positive = 1.0
    power_scale: Positive = 1.0
    energy_scale: Positive = 1.0
    invert: bool = False  # The clamp or the meter is fitted the other way round.
    use: Literal["auto", "counter", "power"] = "auto"
    rollover_wh: Positive | None = None  # Before scale and ratio.
    believed_power_w: Positive = DEFAULT_LIMITS.believed_power_w

    def counter_limits(self) -> CounterLimits:
        factor = self.energy_scale * self.transformer_ratio
        return CounterLimits(self.believed_power_w, self.rollover_wh and self.rollover_wh * factor)

    def calibrate(self, reading: Reading) -> Reading | None:
        """The reading as the gateway should count it, or None if it says nothing about import."""
        power_w, import_wh, export_wh = reading.power_w, reading.import_wh, reading.export_wh
        if self.invert:
            import_wh, export_wh = export_wh, import_wh
        if self.use == "power" or (self.use == "auto" and reading.prefer_power):
            import_wh = export_wh = None
        elif self.use == "counter":
            power_w = None
        if power_w is None and import_wh is None:
            return None
        power_factor = self.power_scale * self.transformer_ratio * (-1 if self.invert else 1)
        energy_factor = self.energy_scale * self.transformer_ratio
        return Reading(
            reading.time_s,
            None if power_w is None else power_w * power_factor,
            None if import_wh is None else import_wh * energy_factor,
            None if export_wh is None else export_wh * energy_factor,
            reading.serial,
        )
