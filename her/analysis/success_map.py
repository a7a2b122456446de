"""Where a policy fails: its episodes over goals and starts, with a row for each object."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from her.analysis.figure import PaperFigure
from her.core.data import Array

BINS = 6
WON, LOST, OTHER = "#4c8fd0", "#d62728", "#f2b35c"


def draw_map(
    starts: Array, goals: Array, ends: Array, won: Array, parts: list[list[int]], placed: Array
) -> Figure:
    """The first three are [episodes, entries]. `parts` has the entries of each object, or all in
    one, and `placed` [episodes, parts] says which of them ended at their goals.
    """
    figure = PaperFigure(figsize=(13, 0.5 + 3.1 * len(parts)), dpi=100, layout="constrained")
    rows = figure.subplots(len(parts), 4, squeeze=False)
    for k, (entries, (*scatters, by_distance)) in enumerate(zip(parts, rows, strict=True)):
        name = f"object {k}: " if len(parts) > 1 else ""
        failed = ~won & ~placed[:, k]
        kinds = {"success": (won, WON), "failure": (failed, LOST)}
        if len(parts) > 1:
            kinds["failure, with this object placed"] = ~won & ~failed, OTHER
        errors = ends - goals
        for axes, points in zip(scatters[:2], (goals, starts), strict=True):
            _scatter(axes, points, _telling_entries(points, entries, failed), kinds)
        sizes = np.abs(errors[failed] if failed.any() else errors).mean(axis=0)
        _scatter(scatters[2], errors, sorted(sorted(entries, key=lambda i: -sizes[i])[:2]), kinds)
        scatters[2].plot(0, 0, "k+", markersize=12)
        for axes, title in zip(scatters, ("goal", "start", "end minus goal"), strict=True):
            axes.set_title(name + title, fontsize="medium")
        _rates(by_distance, np.linalg.norm((goals - starts)[:, entries], axis=1), won)
    title = f"{won.sum()} of {len(won)} episodes succeed"
    labelled = rows[0, 0].get_legend_handles_labels()
    figure.legend(*labelled, loc="outside upper center", ncols=3, frameon=False, title=title)
    return figure


def _telling_entries(points: Array, entries: list[int], failed: Array) -> list[int]:
    """Up to two: those in which failures differ most from the others, in their side or spread."""
    scores = points.std(axis=0)
    if failed.any() and not failed.all():
        x = points - np.median(points[~failed], axis=0)
        gaps = (np.abs(y[failed].mean(axis=0) - y[~failed].mean(axis=0)) for y in (x, np.abs(x)))
        scores = np.add(*gaps)
    return sorted(sorted(entries, key=lambda i: -scores[i])[:2])


def _scatter(
    axes: Axes, points: Array, shown: list[int], kinds: dict[str, tuple[Array, str]]
) -> None:
    """One entry is spread out over the episodes' numbers."""
    x = points[:, shown[0]]
    y = points[:, shown[1]] if len(shown) > 1 else np.arange(len(points))
    for label, (chosen, colour) in kinds.items():
        marker = "x" if colour == LOST else "."
        axes.scatter(x[chosen], y[chosen], s=22, color=colour, marker=marker, label=label)
    labels = [f"entry {i}" for i in shown] + ["episode"]
    axes.set(xlabel=labels[0], ylabel=labels[1])
    axes.ticklabel_format(useOffset=False)
    axes.grid(alpha=0.3)


def _rates(axes: Axes, distance: Array, won: Array) -> None:
    groups = np.array_split(distance.argsort(), min(BINS, len(distance)))
    axes.plot(
        [distance[g].mean() for g in groups], [won[g].mean() for g in groups], "o-", color=WON
    )
    axes.set(xlabel="distance from start to goal", ylabel="success rate", ylim=(-0.03, 1.03))
    axes.grid(alpha=0.3)
