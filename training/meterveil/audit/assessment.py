"""Runs a model over sites through the gateway's own core, then attacks what it publishes."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
from numpy.typing import NDArray

from meterveil.audit import baselines
from meterveil.audit.attack import ATTACKERS, auc
from meterveil.audit.decoding import decoded_releases
from meterveil.audit.distortion import ne2
from meterveil.audit.findings import (
    Alternative,
    AttackerResult,
    Exposure,
    HolidayResult,
    Leak,
    ModelFindings,
    SiteFindings,
    Skill,
)
from meterveil.audit.holidays import holiday_aucs, with_holidays
from meterveil.audit.leak import Attack, run_attacks, why_unscorable, worst
from meterveil.core.bundle import Bundle
from meterveil.core.messages import SummaryMessage
from meterveil.core.series import SLOT_MINUTES, LoadSeries
from meterveil.gateway.offline import Published, publish_series
from meterveil.granules.summary import SummarySettings
from meterveil.measures.alignment import usual_interval_s
from meterveil.training.days import Days, fold_days
from meterveil.training.labels import away_days, labelled_days

QUICK_ATTACKERS = ("thresholds", "trees")
_SHORT_DAYS = 120  # One release of less than this is a noisy sample of the model.
_SHORT_RELEASES = 3
_MIN_DAYS_AWAY, _MIN_DAYS_IN, _ABSENCE_GROUPS = 5, 14, 4
_MIN_WINDOWS_AWAY = 3


@dataclass(frozen=True)
class Auditor:
    bundle: Bundle
    summary: SummarySettings = field(default_factory=SummarySettings)
    quick: bool = False
    seed: int = 0
    on_progress: Callable[[float], object] = lambda _: None  # Hears shares of a site.

    @property
    def attackers(self) -> tuple[str, ...]:
        return QUICK_ATTACKERS if self.quick else tuple(ATTACKERS)

    def audit(self, model_name: str, sites: Sequence[tuple[str, LoadSeries]]) -> ModelFindings:
        findings = [
            self._audit_site(name, series, np.random.default_rng([self.seed, place]))
            for place, (name, series) in enumerate(sites)
        ]
        slot_minutes = self.bundle.manifest.slot_minutes
        return ModelFindings(model_name, slot_minutes, findings, self.attackers)

    def _audit_site(self, name: str, series: LoadSeries, rng: np.random.Generator) -> SiteFindings:
        slot_minutes, interval_s = self.bundle.manifest.slot_minutes, usual_interval_s(series)
        true = labelled_days(series, slot_minutes)
        releases = _SHORT_RELEASES if len(true) < _SHORT_DAYS and not self.quick else 1
        published = self._publish([series] * releases, rng)
        releases_w = [fold_days(each.series, slot_minutes).power_w for each in published]

        cautions = []
        if interval_s > slot_minutes * 60:
            cautions.append(
                f"The readings are {interval_s / 60:g} minutes apart and the model's slots "
                f"{slot_minutes}, so it saw a smoother load than it would at a meter."
            )
        if published[0].model_faults:
            cautions.append("The model failed on some slots, which got typical values instead.")
        site = SiteFindings(
            name, true, series.occupied is None, releases_w[0], published[0].summaries
        )
        too_coarse = interval_s > max(SLOT_MINUTES) * 60
        if why := "its readings are over an hour apart" if too_coarse else why_unscorable(true):
            self.on_progress(1)
            return replace(site, why_unscored=why, cautions=cautions)
        exposure = self._expose(true, releases_w, rng)
        return replace(
            site,
            exposure=exposure,
            why_unscored=None if exposure else "even its true load tells no more than the clock",
            holidays=[*_own_holidays(site), *self._spliced_holidays(true, rng)],
            cautions=cautions,
        )

    def _publish(self, sites: Sequence[LoadSeries], rng: np.random.Generator) -> list[Published]:
        return publish_series(sites, self.bundle, rng.bytes, summary=self.summary)

    def _expose(
        self, true: Days, releases_w: list[NDArray[np.float64]], rng: np.random.Generator
    ) -> Exposure | None:
        distortion = ne2(true, releases_w[0])
        hours, averaged_w = baselines.averaged(true, distortion)
        others_w = {
            "Gaussian noise": baselines.noisy(true, distortion, rng),
            f"{hours}-hour means": averaged_w,
        }
        series_w = [*releases_w, *others_w.values()]
        share = 1 / (len(self.attackers) * (1 + 2 * len(series_w)))
        everything = run_attacks(
            true, series_w, self.attackers, ("weekday",), lambda: self.on_progress(share)
        )
        attacks = _only(everything, slice(len(releases_w)))
        for trick, decoded_w in decoded_releases(true, releases_w[0]).items():
            [decoded] = run_attacks(true, [decoded_w], ("trees",), ("weekday",))
            attacks.append(replace(decoded, attacker=f"trees after decoding {trick}"))
        leakiest = worst(attacks)
        if leakiest is None:
            return None
        value, (low, high) = leakiest.leak(), leakiest.interval()
        results = [
            AttackerResult(
                each.attacker,
                _leak([each]),
                Skill(*each.aucs()),
                Skill(*each.balanced_accuracies()),
            )
            for each in attacks
        ]
        alternatives = [
            Alternative(method, ne2(true, other_w), _leak(_only(everything, slice(at, at + 1))))
            for at, (method, other_w) in enumerate(others_w.items(), len(releases_w))
        ]
        best_on_true = np.argmax([each.balanced_accuracy.true for each in results])
        best_on_released = np.argmax([each.balanced_accuracy.released for each in results])
        return Exposure(
            Leak(value, min(low, value), max(high, value)),
            results,
            alternatives,
            ~attacks[best_on_true].on_true.says_occupied,
            ~attacks[best_on_released].on_released[0].says_occupied,
        )

    def _spliced_holidays(self, true: Days, rng: np.random.Generator) -> list[HolidayResult]:
        spliced = with_holidays(true, rng)
        if spliced is None:
            return []
        days, number = spliced
        [published] = self._publish([days.to_series()], rng)
        released = fold_days(published.series, self.bundle.manifest.slot_minutes)
        return _find_holidays("spliced", days, released.power_w, published.summaries, number)


def _only(attacks: Sequence[Attack], releases: slice) -> list[Attack]:
    return [
        replace(each, on_released=each.on_released[releases], on_rotated=each.on_rotated[releases])
        for each in attacks
    ]


def _leak(attacks: Sequence[Attack]) -> float | None:
    leakiest = worst(attacks)
    return leakiest.leak() if leakiest else None


def _own_holidays(site: SiteFindings) -> list[HolidayResult]:
    away = away_days(site.true)
    whole = site.true.known.mean(axis=1) > 0.9
    away &= whole
    if away.sum() < _MIN_DAYS_AWAY or (whole & ~away).sum() < _MIN_DAYS_IN:
        return []
    # The trained attackers are cross-validated over a few groups of whole absences.
    absence = np.cumsum(np.diff(away, prepend=False) & away)
    group = (absence - 1) * _ABSENCE_GROUPS // absence.max()
    number = np.where(away, group + 1, np.where(whole, 0, -1))
    return _find_holidays("own", site.true, site.released_w, site.summaries, number)


def _find_holidays(
    absences: str,
    true: Days,
    released_w: NDArray[np.float64],
    summaries: Sequence[SummaryMessage],
    number: NDArray[np.int64],
) -> list[HolidayResult]:
    """`number` is positive for days away, 0 for days lived in and negative for days to ignore."""
    days_away = int((number > 0).sum())
    true_auc, *released_aucs = (
        max(holiday_aucs(true.with_power(load_w), number).values())
        for load_w in (true.power_w, released_w, *decoded_releases(true, released_w).values())
    )
    results = [HolidayResult(absences, "readings", days_away, true_auc, max(released_aucs))]

    windows = []
    for summary in summaries:
        noon_s = true.start_s[:, true.start_s.shape[1] // 2]
        inside = (noon_s >= summary.start.timestamp()) & (noon_s < summary.end.timestamp())
        away, lived_in = (number[inside] > 0).sum(), (number[inside] == 0).sum()
        if max(away, lived_in) > 0.7 * inside.sum():
            told_w = sum(granule.share * granule.center_w for granule in summary.granules)
            windows.append((away > lived_in, true.power_w[inside].mean(), told_w))
    empty, true_w, released_means_w = np.array(windows).reshape(-1, 3).T
    if min(empty.sum(), len(empty) - empty.sum()) >= _MIN_WINDOWS_AWAY:
        true_auc, released_auc = (auc(-w, empty > 0) for w in (true_w, released_means_w))
        results.append(HolidayResult(absences, "summaries", days_away, true_auc, released_auc))
    return results
