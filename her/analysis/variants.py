"""The evaluations of a sweep, side by side."""

import re
from typing import NamedTuple

import numpy as np
from matplotlib.figure import Figure

from her.analysis.figure import PaperFigure
from her.analysis.tables import Table
from her.core.data import State
from her.core.success import counted_success, wilson_interval

APART = 0.01  # of the axis, between lines that would hide each other


class Variant(NamedTuple):
    values: dict[str, str]  # of the settings in which the evaluations differ
    figures: State


def summary(variants: list[Variant]) -> Table:
    table: Table = []
    successes = list(map(_success, variants))
    for (values, figures), success in zip(variants, successes, strict=True):
        row: State = dict(values)
        if all(successes):
            rate, low, high = success
            row |= {"success": f"{rate:.1%}", "95% interval": f"{low:.1%} to {high:.1%}"}
        row |= {"mean return": f"{figures['mean_return']:.4g}", "episodes": figures["episodes"]}
        table.append(row)
    return table


def draw_variants(variants: list[Variant]) -> Figure:
    """The setting with the most values runs along the axis, and the others make the lines."""
    keys = list(variants[0].values)
    along = max(keys, key=lambda key: len({each.values[key] for each in variants}), default="")
    ticks = list(dict.fromkeys(each.values.get(along, "") for each in variants))
    lines: dict[str, list[Variant]] = {}
    for each in variants:
        label = " ".join(f"{key}={each.values[key]}" for key in keys if key != along)
        lines.setdefault(label, []).append(each)
    figure = PaperFigure(figsize=(6.4, 4), dpi=130, layout="constrained")
    axes, has_success = figure.subplots(), all(map(_success, variants))
    name, labels = _without_common_part(along, ticks)
    is_numeric = all(re.fullmatch(r"-?\d*\.?\d+(e-?\d+)?", label) for label in labels)
    places = np.array(labels, float) if is_numeric else np.arange(len(labels), dtype=float)
    for i, line in enumerate(lines.values()):
        line.sort(key=lambda each: places[ticks.index(each.values.get(along, ""))])
        x = places[[ticks.index(each.values.get(along, "")) for each in line]]
        x += APART * np.ptp(places) * (i - (len(lines) - 1) / 2)
        y = [_success(each)[0] if has_success else each.figures["mean_return"] for each in line]
        (drawn,) = axes.plot(x, y, "o-" if is_numeric else "o")
        if has_success:
            _, low, high = zip(*map(_success, line), strict=True)
            axes.vlines(x, low, high, drawn.get_color(), alpha=0.5)
    if not is_numeric:
        style: State = {"rotation": 20, "ha": "right"} if sum(map(len, labels)) > 60 else {}
        axes.set_xticks(places, labels, parse_math=False, **style)
        axes.set_xlim(-0.5, len(labels) - 0.5)
    axes.set_xlabel(name, parse_math=False)
    axes.set_ylabel("success rate, with its 95% interval" if has_success else "mean return")
    axes.set_ylim((-0.03, 1.03) if has_success else axes.get_ylim())
    axes.grid(alpha=0.3)
    if len(lines) > 1:
        legend = figure.legend(axes.lines, ["-"] * len(lines), loc="outside upper left")
        for text, label in zip(legend.get_texts(), lines, strict=True):
            text.set(text=label, size="small", parse_math=False)
    return figure


def _without_common_part(key: str, values: list[str]) -> tuple[str, list[str]]:
    """An axis's name, and its ticks. Where values differ in one word, the name takes the rest."""
    words = [re.split(r"([][{}:,])", value) for value in values]
    differ = [i for i, each in enumerate(zip(*words, strict=False)) if len(set(each)) > 1]
    if len(differ) != 1 or len({len(each) for each in words}) > 1 or len(words[0]) == 1:
        return key, values
    (i,) = differ
    return f"{key}={''.join([*words[0][:i], 'x', *words[0][i + 1 :]])}", [w[i] for w in words]


def _success(variant: Variant) -> tuple[float, ...]:
    """The rate and its interval, or nothing where success is undefined."""
    figures = variant.figures
    if figures["success_rate"] is None:
        return ()
    rate = counted_success(figures)
    return rate, *wilson_interval(rate, figures["episodes"])
