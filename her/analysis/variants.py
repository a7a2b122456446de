"""The evaluations of a sweep, side by side."""

from typing import NamedTuple

from matplotlib.figure import Figure

from her.analysis.figure import PaperFigure
from her.analysis.tables import Table
from her.core.data import State
from her.core.success import counted_success, wilson_interval


class Variant(NamedTuple):
    values: dict[str, str]  # of the settings in which the evaluations differ
    figures: State


def summary(variants: list[Variant]) -> Table:
    table: Table = []
    for values, figures in variants:
        row: State = dict(values)
        if all(map(_success, variants)):
            rate, low, high = _success(Variant(values, figures))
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
    for line in lines.values():
        x = [ticks.index(each.values.get(along, "")) for each in line]
        y = [_success(each)[0] if has_success else each.figures["mean_return"] for each in line]
        (drawn,) = axes.plot(x, y, "o-")
        if has_success:
            _, low, high = zip(*map(_success, line), strict=True)
            axes.vlines(x, low, high, drawn.get_color(), alpha=0.5)
    is_long = sum(map(len, ticks)) > 60
    style: State = {"rotation": 20, "ha": "right"} if is_long else {}
    axes.set_xticks(range(len(ticks)), ticks, parse_math=False, **style)
    axes.set_xlabel(along, parse_math=False)
    axes.set_ylabel("success rate, with its 95% interval" if has_success else "mean return")
    axes.set_ylim((-0.03, 1.03) if has_success else axes.get_ylim())
    axes.grid(alpha=0.3)
    if len(lines) > 1:
        legend = figure.legend(axes.lines, ["-"] * len(lines), loc="outside upper left")
        for text, label in zip(legend.get_texts(), lines, strict=True):
            text.set(text=label, size="small", parse_math=False)
    return figure


def _success(variant: Variant) -> tuple[float, ...]:
    """The rate and its interval, or nothing where success is undefined."""
    figures = variant.figures
    if figures["success_rate"] is None:
        return ()
    rate = counted_success(figures)
    return rate, *wilson_interval(rate, figures["episodes"])
