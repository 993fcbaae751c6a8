"""Draws a sweep as the paper's figure 3 does."""

from collections.abc import Sequence
from pathlib import Path
from statistics import mean

from matplotlib.figure import Figure

from meterveil.audit.sweep import Point

_CASES = {
    "1": ("case 1: no side information", "tab:blue"),
    "2": ("case 2: weekday", "tab:orange"),
    "3": ("case 3: weekday and month", "tab:green"),
    "2*": ("case 2*: the releaser knows the weekday", "tab:purple"),
}


def plot_sweep(points: Sequence[Point], path: Path) -> None:
    recipes = list(dict.fromkeys(point.recipe for point in points))
    figure = Figure(figsize=(1 + 4.5 * len(recipes), 4.2), layout="constrained")
    panels = figure.subplots(1, len(recipes), sharex=True, sharey=True, squeeze=False)[0]
    for panel, recipe in zip(panels, recipes, strict=True):
        for case, (label, colour) in _CASES.items():
            curve = [point for point in points if (point.recipe, point.case) == (recipe, case)]
            if curve:
                curve.sort(key=lambda point: point.strength)
                accuracies = [100 * point.accuracy for point in curve]
                panel.plot(
                    [point.ne2 for point in curve], accuracies, "o-", color=colour, label=label
                )
                baseline = 100 * mean(point.baseline_accuracy for point in curve)
                panel.axhline(baseline, color=colour, linestyle=":", linewidth=1)
        panel.set(title=recipe.upper(), xlabel="distortion (NE2), as λ grows")
        panel.grid(alpha=0.25)
    panels[0].set_ylabel("best attacker's balanced accuracy (%)")
    panels[-1].legend(title="dotted: the calendar alone", fontsize="small", title_fontsize="small")
    figure.savefig(path, dpi=100)
