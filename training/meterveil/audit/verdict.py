"""Puts the findings into plain words. Where they are uncertain, it errs against the model."""

import math
from dataclasses import dataclass
from statistics import fmean
from typing import Literal

from meterveil.audit.findings import Leak, ModelFindings

Grade = Literal["leaks", "partly hides", "mostly hides", "cannot tell"]

LEAKS_FROM = 0.7
HIDES_BELOW = 0.4  # For the top of the interval.
WIDEST_INTERVAL = 0.6
HOLIDAYS_SHOW_FROM = 0.8  # AUC.
_HOLIDAYS_HIDDEN_BELOW = 0.65
_USELESS_NE2, _USELESS_ENERGY_ERROR = 0.9, 0.3


@dataclass(frozen=True)
class Verdict:
    grade: Grade
    headline: str
    reasons: list[str]


def percent(share: float) -> str:
    return f"{round(100 * share)}%"


def judge(model: ModelFindings) -> Verdict:
    leak = model.leak
    grade, headline = _grade(model, leak)
    reasons = _leak_reasons(model, leak) if leak else []
    reasons += _coverage_reasons(model)
    if leak or model.holiday_auc is not None:
        reasons.append(_holiday_reason(model.holiday_auc))
    return Verdict(grade, headline, [*reasons, _cost_reason(model)])


def _grade(model: ModelFindings, leak: Leak | None) -> tuple[Grade, str]:
    if leak is None:
        return "cannot tell", "Cannot tell from these readings."
    if leak.high - leak.low > WIDEST_INTERVAL and leak.low < HIDES_BELOW:
        return "cannot tell", "Cannot tell: the result is too uncertain. Give more weeks of data."
    if leak.value >= LEAKS_FROM:
        return "leaks", "Yes. What is published still shows when nobody is in."
    holidays_show = (model.holiday_auc or 0) >= HOLIDAYS_SHOW_FROM
    if leak.high >= HIDES_BELOW and holidays_show:
        return "partly hides", "Partly. Hours out are harder to tell, but days away still show."
    if leak.high >= HIDES_BELOW:
        return "partly hides", "Partly. It is harder to tell when nobody is in, but signs remain."
    if holidays_show:
        return "partly hides", "Hardly from hour to hour, but whole days away still show."
    if any(exposure.leak.value >= LEAKS_FROM for exposure in model.exposures):
        return "partly hides", "Hardly at most sites, but some still show when nobody is in."
    return "mostly hides", "Hardly. These attackers do little better than guessing from the clock."


def _leak_reasons(model: ModelFindings, leak: Leak) -> list[str]:
    skills = [exposure.best_accuracy for exposure in model.exposures]
    left = percent(leak.value) if leak.value >= 0.005 else "nothing measurable"
    return [
        f"The release leaves {left} of what the true readings give away "
        f"(90% interval: {percent(leak.low)} to {percent(leak.high)}).",
        f"The best attacker tells empty from occupied {percent(fmean(s.true for s in skills))} "
        f"of the time from the true readings, {percent(fmean(s.released for s in skills))} from "
        f"the release, and {percent(fmean(s.clock for s in skills))} from the clock alone.",
    ]


def _coverage_reasons(model: ModelFindings) -> list[str]:
    reasons = []
    leaks = [(site.exposure.leak.value, site.name) for site in model.sites if site.exposure]
    if len(leaks) > 1:
        value, name = max(leaks)
        reasons.append(
            f"These are means over {len(leaks)} sites. The worst is {name}, at {percent(value)}."
        )
    unscored = [site for site in model.sites if site.why_unscored]
    reasons += [f"{site.name} was not scored: {site.why_unscored}." for site in unscored[:3]]
    if len(unscored) > 3:
        reasons.append(f"Another {len(unscored) - 3} sites were not scored.")
    if inferred := sum(site.labels_inferred for site in model.sites):
        which = (
            "The readings have" if inferred == len(model.sites) else f"{inferred} of the files have"
        )
        reasons.append(f"{which} no occupancy labels, so absences were inferred from the load.")
    return reasons


def _holiday_reason(auc: float | None) -> str:
    if auc is None:
        return "Holidays were not tested: that takes five days away, or seven weeks of readings."
    if auc >= HOLIDAYS_SHOW_FROM:
        finding = "can still be picked out"
    else:
        finding = "were hard to pick out" if auc < _HOLIDAYS_HIDDEN_BELOW else "show faintly"
    return f"Days away {finding} (AUC {auc:.2f}, where 0.5 is a coin toss and 1 is certain)."


def _cost_reason(model: ModelFindings) -> str:
    error = model.energy_error
    cost = (
        f"Distortion (NE2) is {model.ne2:.2f}, and the released energy is "
        f"{abs(error):.1%} too {'low' if error < 0 else 'high'}."
    )
    useless = model.ne2 > _USELESS_NE2 or abs(error) > _USELESS_ENERGY_ERROR
    return cost + " That leaves the readings of little use." * useless


def compare(first: ModelFindings, second: ModelFindings) -> str:
    distortion = (
        f"Distortion is {first.ne2:.2f} for {first.name} and {second.ne2:.2f} for {second.name}."
    )
    if first.leak is None or second.leak is None:
        return f"Cannot tell which model hides more. {distortion}"
    (less, better), (more, worse) = sorted(
        [(first.leak, first), (second.leak, second)], key=lambda pair: pair[0].value
    )
    figures = f"{percent(less.value)} against {percent(more.value)}"
    if more.value - less.value <= math.hypot(less.high - less.value, more.value - more.low):
        return f"Neither model clearly hides more: {figures} is within the margin. {distortion}"
    return f"{better.name} hides more than {worse.name}: it leaks {figures}. {distortion}"


def why_gate_fails(model: ModelFindings, max_leak: float) -> str | None:
    if model.leak is None or judge(model).grade == "cannot tell":
        return f"cannot tell whether {model.name} leaks more than {max_leak:g}"
    if model.leak.value > max_leak:
        return f"{model.name} leaks {model.leak.value:.3f}, which is over {max_leak:g}"
    return None
