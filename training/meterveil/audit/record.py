"""The findings as JSON and as text. Neither holds a reading."""

import textwrap
from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

from meterveil.audit.findings import Leak, ModelFindings, SiteFindings
from meterveil.audit.verdict import compare, judge, percent
from meterveil.measures.catalogue import scores_as_json


def as_json(models: Sequence[ModelFindings]) -> dict[str, Any]:
    """The first model's findings are at the top, and a second one's under `compared_with`."""
    record = _model(models[0])
    if len(models) > 1:
        record |= {"comparison": compare(*models), "compared_with": _model(models[1])}
    return record


def _leak(leak: Leak | None) -> dict[str, Any]:
    return {"leak": leak and leak.value, "leak_interval": leak and [leak.low, leak.high]}


def _model(model: ModelFindings) -> dict[str, Any]:
    verdict, feeder = judge(model), model.feeder
    return {
        **_leak(model.leak),
        "ne2": model.ne2,
        "verdict": verdict.grade,
        "explanation": [verdict.headline, *verdict.reasons],
        "model": model.name,
        "slot_minutes": model.slot_minutes,
        "labels_inferred": any(site.labels_inferred for site in model.sites),
        "worst_site_leak": max((each.leak.value for each in model.exposures), default=None),
        "holiday_auc": model.holiday_auc,
        "energy_error": model.energy_error,
        "feeder": feeder
        and {name: getattr(feeder, name) for name in ("members", "made_of", "ne2", "peak_error")},
        "sites": [_site(site) for site in model.sites],
    }


def _site(site: SiteFindings) -> dict[str, Any]:
    exposure = site.exposure
    return {
        "name": site.name,
        "days": site.days,
        **_leak(exposure.leak if exposure else None),
        "why_unscored": site.why_unscored,
        "ne2": site.ne2,
        "energy_error": site.energy_error,
        "labels_inferred": site.labels_inferred,
        "attackers": [asdict(each) for each in exposure.attackers] if exposure else [],
        "alternatives": [asdict(each) for each in exposure.alternatives] if exposure else [],
        "holidays": [asdict(each) for each in site.holidays],
        "measures": scores_as_json(site.scores),
        "summaries": len(site.summaries),
        "cautions": list(site.cautions),
    }


def as_text(models: Sequence[ModelFindings]) -> str:
    lines = ["Can they still tell when nobody is in?"]
    for model in models:
        verdict = judge(model)
        cautions = dict.fromkeys(caution for site in model.sites for caution in site.cautions)
        lines += ["", f"{model.name}: {verdict.headline}"]
        lines += [_point(point) for point in (*verdict.reasons, *cautions)]
        if len(model.sites) > 1:
            lines += ["", f"{'leak':>8}{'NE2':>7}  site"]
            for site in model.sites:
                leak = percent(site.exposure.leak.value) if site.exposure else "-"
                lines.append(f"{leak:>8}{site.ne2:7.2f}  {site.name}")
    if len(models) > 1:
        lines += ["", textwrap.fill(compare(*models), 96)]
    return "\n".join(lines)


def _point(text: str) -> str:
    return textwrap.fill(text, 96, initial_indent="  - ", subsequent_indent="    ")
