"""Learning curves, with a panel for each environment."""

import itertools
import math
from typing import Any

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import EngFormatter

from her.analysis.grouping import Methods
from her.analysis.runs import AXES, RATES, Run, episodes_per_test
from her.analysis.statistics import band

PANELS_PER_ROW, COLOURS = 3, 10
MARKERS = ("", "s", "^", "D", "v")  # for more methods than there are colours


class PaperFigure(Figure):
    def savefig(self, *arguments: Any, **options: Any) -> None:
        """With TrueType fonts, since journals refuse the default, Type 3."""
        with matplotlib.rc_context({"pdf.fonttype": 42, "ps.fonttype": 42}):
            super().savefig(*arguments, **options)


def draw(panels: dict[str, Methods], x: str, y: str) -> Figure:
    """A method has the same colour in every panel."""
    seeds: dict[str, set[int]] = {}
    for label, runs in itertools.chain(*(methods.items() for methods in panels.values())):
        seeds.setdefault(label, set()).add(len(runs))
    styles = {
        label: {"color": f"C{i % COLOURS}", "marker": MARKERS[i // COLOURS % len(MARKERS)]}
        for i, label in enumerate(seeds)
    }
    columns = 2 if len(panels) == 4 else min(PANELS_PER_ROW, len(panels))
    rows = math.ceil(len(panels) / columns)
    size = max(6.4, 3.4 * columns), (3.6 if len(panels) == 1 else 2.7) * rows + 0.2 * len(seeds)
    figure = PaperFigure(figsize=size, dpi=130, layout="constrained")
    for i, (title, methods) in enumerate(panels.items()):
        axes = figure.add_subplot(rows, columns, i + 1)
        for label, runs in methods.items():
            _draw_method(axes, runs, x, y, styles[label])
        axes.set_title(title, fontsize="medium", parse_math=False)
        axes.set_ylabel(
            y.replace("_", " ").replace("/", " ") * (i % columns == 0), parse_math=False
        )
        axes.set(xlabel=AXES[x], xlim=(0, None))
        if y.endswith(RATES):
            axes.set_ylim(-0.02, 1.02)
        axes.xaxis.set_major_formatter(EngFormatter(sep=""))
        axes.grid(alpha=0.3)
        axes.spines[["top", "right"]].set_visible(False)
    lines = [Line2D([], [], **style) for style in styles.values()]  # type: ignore[arg-type]
    legend = figure.legend(lines, ["-"] * len(lines), loc="outside upper left", frameon=False)
    for text, (label, counts) in zip(legend.get_texts(), seeds.items(), strict=True):
        count = " to ".join(map(str, sorted({min(counts), max(counts)})))
        text.set(
            text=f"{label} ({count} seed{'s' * (count != '1')})", size="small", parse_math=False
        )
    return figure


def _draw_method(axes: Axes, runs: list[Run], x: str, y: str, style: dict[str, Any]) -> None:
    """The interquartile mean and its interval. The line is dashed where some seeds have ended."""
    curve = band([run.curve(x, y) for run in runs], episodes_per_test(runs, y))
    colour = style["color"]
    whole = curve.seeds == len(runs)
    marker = style["marker"] or ("o" if whole.sum() == 1 else "")
    axes.plot(curve.x[whole], curve.middle[whole], color=colour, marker=marker, markersize=4)
    axes.plot(curve.x, curve.middle, "--", color=colour, linewidth=1)
    if len(runs) > 1:
        axes.fill_between(curve.x, curve.low, curve.high, color=colour, alpha=0.2, linewidth=0)
