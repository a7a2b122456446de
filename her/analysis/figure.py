"""Learning curves, and the table that goes with them."""

from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter

from her import storage
from her.analysis.runs import Run
from her.analysis.statistics import band, bootstrap_interval, first_reaching, interquartile_mean

AXES = {"env_steps": "environment steps", "wall_s": "seconds", "updates": "updates"}


def draw(groups: dict[str, list[Run]], x: str, y: str, path: Path) -> None:
    """The interquartile mean and its interval. A line is dashed where some seeds have ended."""
    figure = Figure(figsize=(6.4, 4), layout="constrained")
    axes = figure.subplots()
    for i, (label, runs) in enumerate(groups.items()):
        curve, colour = band([run.curve(x, y) for run in runs]), f"C{i}"
        whole = curve.seeds == len(runs)
        text = f"{label} ({len(runs)} seed{'s' * (len(runs) > 1)})".replace("$", r"\$")
        marker = "o" if whole.sum() == 1 else None
        axes.plot(curve.x[whole], curve.middle[whole], color=colour, label=text, marker=marker)
        axes.plot(curve.x, curve.middle, "--", color=colour, linewidth=1)
        axes.fill_between(curve.x, curve.low, curve.high, color=colour, alpha=0.2, linewidth=0)
    axes.set(xlabel=AXES[x], ylabel=y.replace("_", " ").replace("/", " "), xlim=(0, None))
    if y.endswith(("success_rate", "accuracy")):
        axes.set_ylim(-0.02, 1.02)
    axes.xaxis.set_major_formatter(EngFormatter(sep=""))
    axes.grid(alpha=0.3)
    axes.spines[["top", "right"]].set_visible(False)
    figure.legend(loc="outside upper left", frameon=False, fontsize="small")
    with storage.atomic(path) as file:
        figure.savefig(file, format=path.suffix[1:].lower(), dpi=130)


def table(groups: dict[str, list[Run]], x: str, y: str, threshold: float) -> str:
    """In Markdown. The median counts seeds that never reach the threshold as slowest."""
    needed_title = f"{AXES[x]} to {threshold:g}, median"
    lines = [
        f"| runs | seeds | final {y} [95% interval] | {needed_title} | reached |",
        "|---|---|---|---|---|",
    ]
    for label, runs in groups.items():
        curves = [run.curve(x, y) for run in runs]
        final = np.array([values[-1] for _, values in curves])
        needed = np.array([first_reaching(*curve, threshold) for curve in curves])
        low, high = bootstrap_interval(final)
        median = f"{np.median(needed):,.0f}" if np.isfinite(np.median(needed)) else "never"
        cells = [label.replace("|", r"\|"), len(runs)]
        cells += [f"{interquartile_mean(final):.3g} [{low:.3g}, {high:.3g}]", median]
        cells += [f"{np.isfinite(needed).sum()} of {len(runs)}"]
        lines.append(f"| {' | '.join(map(str, cells))} |")
    return "\n".join(lines)
