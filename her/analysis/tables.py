"""The figures that go with learning curves, as tables in Markdown, CSV and LaTeX."""

import csv
import io
import itertools
import re
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from pylatexenc.latexencode import unicode_to_latex

from her.analysis.grouping import Methods
from her.analysis.runs import AXES, Run, episodes_per_test, fewest_episodes
from her.analysis.statistics import (
    first_reaching,
    interquartile_mean,
    mean_interval,
    probability_of_improvement,
)
from her.core.data import Array
from her.store.progress import columns

LATEX = {"|": r"{\textbar}", '"': r"{\ttfamily\char34}"}  # the default font lacks these
MAX_PAIRED = 6  # methods. Of more, only the first is compared with the others
# Where text begins that a spreadsheet would run. A negative number is no such text.
FORMULA = re.compile(r"^(?=\s*[=+\-@])(?!-\d*\.?\d+(e-?\d+)?\Z)")


@dataclass(frozen=True)
class Estimate:
    value: float
    interval: tuple[float, float] | None  # of 95%; one seed has none

    def __str__(self) -> str:
        numbers = self.value, *(self.interval or ())
        value, *bounds = (f"{x:,.0f}" if abs(x) >= 100 else f"{x:.3g}" for x in numbers)
        return f"{value} [{', '.join(bounds)}]" if bounds else value


class _Scores(NamedTuple):
    values: Array  # one for each seed
    episodes: int  # behind each, if they are rates


Cell = str | int | Estimate
Table = list[dict[str, Cell]]  # a row may lack a column, or have its columns in another order


def results(panels: dict[str, Methods], x: str, y: str, threshold: float | None) -> Table:
    """A row for each method on each environment."""
    rows: Table = []
    uneven = not all(end_together(methods, x, y) for methods in panels.values())
    is_mixed = have_mixed_finals(panels, y)
    for environment, methods in panels.items():
        budget, finals = common_budget(methods, x, y), _final_scores(methods, x, y)
        for label, runs in methods.items():
            curves = [run.curve(x, y) for run in runs]
            ends = sorted(round(xs[-1]) for xs, _ in curves)
            row: dict[str, Cell] = {
                "environment": environment,
                "runs": label,
                "seeds": len(runs),
                f"final {y}": _estimate(*finals[label]),
            }
            if is_mixed:
                row["measured in"] = "new episodes" if _have_finals(methods, y) else "the last test"
            if threshold is not None:
                needed = np.array([first_reaching(*curve, threshold) for curve in curves])
                row[f"{AXES[x]} to {threshold:g}, median"] = _median(needed, curves)
                row["reached"] = f"{np.isfinite(needed).sum()} of {len(runs)}"
            row["ended at"] = ends[0] if ends[0] == ends[-1] else f"{ends[0]:,} to {ends[-1]:,}"
            if uneven:
                row["common budget"] = round(budget)
                row[f"{y} within it"] = _estimate(*_scores(runs, x, y, budget))
            rows.append(row)
    return rows


def _median(needed: Array, curves: list[tuple[Array, Array]]) -> Cell:
    """A run that ended short of the threshold gives only a lower bound."""
    at_least = np.median(np.minimum(needed, [xs[-1] for xs, _ in curves]))
    return round(at_least) if at_least == np.median(needed) else f"over {at_least:,.0f}"


def comparisons(panels: dict[str, Methods], x: str, y: str) -> Table:
    """How likely a run of one method is to score above one of another, after equal budgets."""
    scores = [
        {label: each.values for label, each in _comparable_scores(methods, x, y).items()}
        for methods in panels.values()
    ]
    labels = list(dict.fromkeys(label for panel in scores for label in panel))
    rows: Table = []
    for a, b in itertools.combinations(labels, 2):
        shared = [(s[a], s[b]) for s in scores if len(s.get(a, ())) and len(s.get(b, ()))]
        if shared and (a == labels[0] or len(labels) <= MAX_PAIRED):
            chance = Estimate(*probability_of_improvement(shared))
            rows.append(
                {"runs": a, "score above": b, "probability": chance, "environments": len(shared)}
            )
    return rows


def common_budget(methods: Methods, x: str, y: str) -> float:
    return min(_ends(methods, x, y))


def end_together(methods: Methods, x: str, y: str) -> bool:
    return len(set(_ends(methods, x, y))) == 1


def have_mixed_finals(panels: dict[str, Methods], y: str) -> bool:
    """Whether some runs have a final figure on new episodes, and others do not."""
    return len({run.has_final(y) for methods in panels.values() for run in _runs(methods)}) > 1


def _ends(methods: Methods, x: str, y: str) -> list[float]:
    return [float(run.curve(x, y)[0][-1]) for run in _runs(methods)]


def _runs(methods: Methods) -> list[Run]:
    return [run for runs in methods.values() for run in runs]


def _have_finals(methods: Methods, y: str) -> bool:
    return all(run.has_final(y) for run in _runs(methods))


def _final_scores(methods: Methods, x: str, y: str) -> dict[str, _Scores]:
    """On new episodes if all runs have such a figure, since a short last test may be lucky."""
    if not _have_finals(methods, y):
        return {label: _scores(runs, x, y, np.inf) for label, runs in methods.items()}
    return {
        label: _Scores(
            np.array([run.final_value(y) for run in runs]),
            fewest_episodes([run.final for run in runs], y),
        )
        for label, runs in methods.items()
    }


def _comparable_scores(methods: Methods, x: str, y: str) -> dict[str, _Scores]:
    if end_together(methods, x, y):
        return _final_scores(methods, x, y)
    budget = common_budget(methods, x, y)
    return {label: _scores(runs, x, y, budget) for label, runs in methods.items()}


def _scores(runs: list[Run], x: str, y: str, budget: float) -> _Scores:
    """Each run's score at the budget, interpolated between tests. Empty if one had none by then."""
    curves = [run.curve(x, y) for run in runs]
    tested = all(xs[0] <= budget for xs, _ in curves)
    values = np.array([np.interp(budget, *curve) for curve in curves] if tested else [])
    return _Scores(values, episodes_per_test(runs, y))


def _estimate(scores: Array, episodes: int) -> Cell:
    if not len(scores):
        return "first tested later"
    interval = mean_interval(scores, episodes) if len(scores) > 1 else None
    return Estimate(interquartile_mean(scores), interval)


def as_markdown(table: Table) -> str:
    def escaped(cell: Cell) -> str:
        special = r"[\\|<*`&~]|(?<=\])\(|(?<![^\W_])_|_(?![^\W_])"
        return re.sub(special, r"\\\g<0>", _text(cell))

    head, *rows = (f"| {' | '.join(map(escaped, row))} |" for row in _lines(table))
    return "\n".join([head, "|---" * len(columns(table)) + "|", *rows, ""])


def as_latex(table: Table) -> str:
    """A `tabular` that needs no package for ASCII text.

    Headings have a word on each line, to save width. Braces keep a cell's `[` or `*` from being
    read as part of the line before.
    """
    names, *cells = _lines(table)
    stacked = (r" \\ ".join(f"{{{_latex(w)}}}" for w in re.split("[ /]", _text(n))) for n in names)
    head = " & ".join(rf"\shortstack[l]{{{words}}}" for words in stacked) + r" \\"
    rows = (" & ".join(f"{{{_latex(_text(cell))}}}" for cell in row) + r" \\" for row in cells)
    begin = rf"\begin{{tabular}}{{{'l' * len(names)}}}"
    return "\n".join([begin, r"\hline", head, r"\hline", *rows, r"\hline", r"\end{tabular}", ""])


def _latex(text: str) -> str:
    """Other characters than ASCII's stay as they are, for the document's own fonts."""
    return "".join(LATEX.get(c) or (unicode_to_latex(c) if c.isascii() else c) for c in text)


def as_csv(table: Table) -> str:
    """An estimate takes three columns. Text that a spreadsheet would run begins with `'`."""
    estimates = {name for row in table for name in row if isinstance(row[name], Estimate)}

    def heading(name: str) -> list[str]:
        return [name, f"{name}, low", f"{name}, high"] if name in estimates else [name]

    def fields(name: str, cell: Cell) -> list[object]:
        if isinstance(cell, Estimate):
            return [cell.value, *(cell.interval or ("", ""))]
        return [cell, "", ""] if name in estimates else [cell]

    names = columns(table)
    lines: list[list[object]] = [[part for name in names for part in heading(name)]]
    lines += [[part for name in names for part in fields(name, row.get(name, ""))] for row in table]
    file = io.StringIO()
    csv.writer(file).writerows(
        [FORMULA.sub("'", x) if isinstance(x, str) else x for x in line] for line in lines
    )
    return file.getvalue()


FORMATS = {".md": as_markdown, ".csv": as_csv, ".tex": as_latex}


def _lines(table: Table) -> list[list[Cell]]:
    names = columns(table)
    return [list(names), *([row.get(name, "") for name in names] for row in table)]


def _text(cell: Cell) -> str:
    return f"{cell:,}" if isinstance(cell, int) else " ".join(str(cell).split())
