"""What the default releaser remembers of a site: running averages, with nothing to train.

The memory is part of the model's state. It is causal, works at any scale of load, and all but
stops learning while the site is unusually quiet, so that a holiday does not become the norm.
"""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from meterveil.core.slot_inputs import HOUR, MEASURED, POWER_W, WEEKDAY

# The load's distribution is kept as the share of time spent above each of these log-watt levels.
# Every load is above the lowest, whose entry so counts all the time seen.
_LEVELS, _LOWEST_LEVEL, _LEVEL_STEP = 72, 1.45, 0.22  # 4 W to 26 MW.
_FLOOR_W = 5.0  # Keeps logarithms finite at zero load.
KNOT_SCORES = (-2.0, -1.2, -0.6, 0.0, 0.6, 1.2, 1.8, 2.4, 3.0)  # Quantiles, as normal scores.
_MEDIAN, _HIGH = KNOT_SCORES.index(0.0), KNOT_SCORES.index(1.2)

# The profile has a row for each hour, then one for each three hours of weekdays and of weekends.
# Its columns are sums of time, watts, watts², level, level², activity, and two sizes of step.
_ROWS, _COLUMNS = 24 + 8 + 8, 8
_VIEWS = 4  # The whole day, this hour, the hours around it, and those on this kind of day.

_MEMORY_HOURS = 14 * 24
_RECENT_HOURS = (3.0, 14.0, 72.0)
_HOLIDAY_LEARNING_RATE = 0.03  # Not zero: a site that stays quiet for months has changed.

_SIZES = (_LEVELS, _ROWS * _COLUMNS, 4 * len(_RECENT_HOURS), 1)
MEMORY_SIZE = sum(_SIZES)
FEATURE_SIZE = 5 + len(KNOT_SCORES) + _VIEWS * _COLUMNS + 3 * len(_RECENT_HOURS) + 5


class Recall(NamedTuple):
    features: Tensor  # Free of the site's scale.
    log_quantiles_w: Tensor  # The site's load when lived in, at KNOT_SCORES.


def _row_weights() -> tuple[Tensor, Tensor, Tensor]:
    """For each quarter hour of a weekday, then of a weekend: rows to write, to read; the clock."""
    hour = torch.arange(192) % 96 / 4
    weekend = (torch.arange(192) >= 96).float()[:, None]

    def tent(centres_h: Tensor, reach_h: float) -> Tensor:
        distance_h = ((hour[:, None] - centres_h + 12) % 24 - 12).abs()
        return (1 - distance_h / reach_h).clamp(min=0)

    hourly, coarse = tent(torch.arange(24), 1), tent(torch.arange(8) * 3, 3)
    by_kind = torch.cat([coarse * (1 - weekend), coarse * weekend], dim=1)
    of_hours = [torch.ones_like(hourly), hourly, tent(torch.arange(24), 3)]
    views = [nn.functional.pad(rows, (0, 16)) for rows in of_hours]
    views.append(nn.functional.pad(by_kind, (24, 0)))
    angles = hour[:, None] * torch.tensor([1, 2]) * torch.pi / 12
    clock = torch.cat([angles.sin(), angles.cos(), weekend], dim=1)
    return torch.cat([hourly, by_kind], dim=1)[..., None], torch.stack(views, dim=1), clock


class SiteMemory(nn.Module):
    write_rows: Tensor
    read_rows: Tensor
    clock: Tensor
    levels: Tensor
    knot_odds: Tensor
    recent_rates: Tensor

    def __init__(self, slot_minutes: int) -> None:
        super().__init__()
        self.slot_hours = slot_minutes / 60
        share_above = torch.special.ndtr(-torch.tensor(KNOT_SCORES))
        constants = dict(zip(("write_rows", "read_rows", "clock"), _row_weights(), strict=True)) | {
            "levels": _LOWEST_LEVEL + _LEVEL_STEP * torch.arange(_LEVELS),
            "knot_odds": share_above.logit()[:, None],
            "recent_rates": 1 - (-self.slot_hours / torch.tensor(_RECENT_HOURS)).exp()[:, None],
        }
        for name, constant in constants.items():
            self.register_buffer(name, constant, persistent=False)

    def forward(self, slot: Tensor, memory: Tensor) -> tuple[Recall, Tensor]:
        """One slot for a batch of sites. The memory of a new site is all zeros."""
        time_above, profile, recent, previous_w = memory.split(list(_SIZES), dim=1)
        profile, recent = profile.unflatten(1, (_ROWS, _COLUMNS)), recent.unflatten(1, (-1, 4))
        power_w, measured = slot[:, POWER_W, None], slot[:, MEASURED, None]
        quarter = (slot[:, HOUR] * 4).long() + 96 * (slot[:, WEEKDAY] >= 5).long()
        watts = power_w + _FLOOR_W
        level = watts.log()
        is_above = ((level - self.levels) / _LEVEL_STEP + 0.5).clamp(0.0, 1.0)

        # The present slot stands in for what has not been seen yet.
        share_above = (time_above + 0.01 * is_above) / (time_above[:, :1] + 0.01)
        odds_above = ((share_above + 1e-4) / (1.0001 - share_above)).log()
        levels_below = torch.sigmoid(3 * (odds_above[:, None] - self.knot_odds)).sum(dim=2)
        log_quantiles_w = levels_below * _LEVEL_STEP + (_LOWEST_LEVEL - _LEVEL_STEP / 2)
        median, high = log_quantiles_w[:, _MEDIAN, None], log_quantiles_w[:, _HIGH, None]
        activity = ((level - median) / (0.6 * (high - median) + 0.1)).clamp(0.0, 1.0)
        one = torch.ones_like(level)
        step_w = watts - previous_w
        rise = step_w / (watts + previous_w)
        moments = [one, watts, watts * watts, level, level * level]
        sample = torch.cat([*moments, activity, rise.abs(), step_w * step_w], dim=1)

        # Each view leans on the whole day's averages until it has seen enough of its own.
        sums = self.read_rows[quarter] @ profile
        whole_day = sums[:, :1] + 0.01 * sample[:, None]
        sums = sums + 0.5 * whole_day / whole_day[..., :1]
        hours_seen = sums[..., :1]
        means = sums / hours_seen
        (
            _,
            mean_w,
            mean_square,
            mean_level,
            mean_square_level,
            usual,
            mean_rise,
            mean_square_step,
        ) = means.split(1, dim=2)
        scale_w = mean_w[:, 0]
        log_scale = scale_w.log()

        observed = torch.cat([activity, usual[:, -1], watts, mean_w[:, -1]], dim=1)
        recent = recent + measured[..., None] * self.recent_rates * (observed[:, None] - recent)
        recent_activity, usual_activity, recent_w, usual_w = recent.split(1, dim=2)
        liveliness = (recent_activity + 0.005) / (usual_activity + 0.005)
        attention = ((liveliness[:, 1] - 0.15) / 0.35).clamp(_HOLIDAY_LEARNING_RATE, 1.0)

        spread = (mean_square_level - mean_level * mean_level).clamp(min=0.01).sqrt()
        relative = watts / scale_w
        by_view = [
            (mean_w / scale_w[:, None]).log(),
            3 * (mean_square.sqrt() / mean_w).log() - 1,
            mean_level - log_scale[:, None],
            2 * spread - 1.5,
            2 * usual,
            6 * mean_rise - 1,
            (mean_square_step / mean_square + 0.01).log() + 1,
            hours_seen.log() / 3 - 1,
        ]
        by_recency = [
            (liveliness + 0.1).log(),
            ((recent_w + 0.1) / (usual_w + 0.1)).log(),
            2 * recent_activity,
        ]
        features = torch.cat(
            [
                (relative + 0.05).log(),
                relative.sqrt() - 1,
                activity,
                2 * rise,
                (level - mean_level[:, 0]) / (spread[:, 0] + 0.1),
                log_quantiles_w - log_scale,
                torch.cat(by_view, dim=2).flatten(1),
                torch.cat(by_recency, dim=2).flatten(1),
                self.clock[quarter],
            ],
            dim=1,
        ).clamp(-5.0, 5.0)

        learnt_hours = measured * attention * self.slot_hours
        kept = 1 - learnt_hours / _MEMORY_HOURS
        time_above = kept * time_above + learnt_hours * is_above
        profile = (
            kept[..., None] * profile + self.write_rows[quarter] * (learnt_hours * sample)[:, None]
        )
        memory = torch.cat([time_above, profile.flatten(1), recent.flatten(1), watts], dim=1)
        return Recall(features, log_quantiles_w), memory
