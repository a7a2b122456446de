"""From run folders to a figure and its tables."""

import logging
import math
import numbers
import os
from collections.abc import Collection, Iterable, Mapping
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure

from her.analysis import tables
from her.analysis.figure import draw
from her.analysis.grouping import group_runs
from her.analysis.runs import RATES, Run, counted_column, find_runs
from her.core.errors import HerError, nearest
from her.system.files import PICTURES, atomic, check_output

log = logging.getLogger(__name__)

Place = str | os.PathLike[str]
Places = Place | Iterable[Place]
COLUMNS = {"steps": "env_steps", "time": "wall_s", "updates": "updates"}


def plot(
    runs: Places | Mapping[str, Places],
    *,
    out: Place | None = None,
    table: Places | None = None,
    x: str | None = None,
    y: str | None = None,
    threshold: float | None = None,
    verbose: bool = True,
) -> Figure:
    """Learning curves of runs, or of folders of them. A mapping gives them labels.

    The other arguments are the options of `her plot`. With `verbose`, the tables are printed.
    """
    picture, table_files = _files("out", out, PICTURES), _files("table", table, tables.FORMATS)
    labelled = runs if isinstance(runs, Mapping) else {"": runs}
    if not labelled or not all(map(_paths, labelled.values())):
        raise HerError("A list of runs is empty. Give at least one folder, for each label.")
    paths = [(str(label), path) for label in labelled for path in _paths(labelled[label])]
    found = find_runs(paths)
    x = _x_column(found, x)
    y = _y_column(found, x, y)
    threshold = _threshold(threshold, y)
    panels = group_runs(found)
    results = tables.results(panels, x, y, threshold)
    if not all(tables.end_together(methods, x, y) for methods in panels.values()):
        log.warning(
            "These runs ended at different points, so their final scores cannot be compared. The "
            "last column compares them at the budget that all of them reached."
        )
    if tables.have_mixed_finals(panels, y):
        log.warning(
            "%s has no final %s on new episodes, so all runs of its environment show their last "
            "test's.",
            next(run.folder for run in found if not run.has_final(y)),
            y,
        )
    figure = draw(panels, x, y)
    for path in picture:
        with atomic(path) as file:
            figure.savefig(file, format=path.suffix[1:].lower())
    for path in table_files:
        with atomic(path) as file:
            file.write(tables.FORMATS[path.suffix.lower()](results).encode())
    if verbose:
        for shown in filter(None, [results, tables.comparisons(panels, x, y)]):
            print(tables.as_markdown(shown))
    return figure


def _paths(places: Places | None) -> list[Path]:
    is_one = isinstance(places, str) or not isinstance(places, Iterable)
    several: list[Any] = [] if places is None else [places] if is_one else list(places)  # type: ignore[arg-type]
    for place in several:
        if not isinstance(place, str | os.PathLike) or place == "":
            raise HerError(f"{place!r} is no path. Give a file's or a folder's.")
    return [Path(place).expanduser() for place in several]


def _files(key: str, places: Places | None, endings: Collection[str]) -> list[Path]:
    for path in (paths := _paths(places)):
        check_output(key, path, endings)
    return paths


def _threshold(given: float | None, y: str) -> float | None:
    is_rate = y.endswith(RATES)
    if given is None:
        return 0.9 if is_rate else None
    if not isinstance(given, numbers.Real) or not math.isfinite(given):
        raise HerError(f"threshold is {given!r}. Give a number.")
    if is_rate and not 0 <= given <= 1:
        raise HerError(f"threshold is {given:g}, and {y} is a rate. Give a number from 0 to 1.")
    return given


def _x_column(runs: list[Run], x: str | None) -> str:
    offline = [run for run in runs if run.is_offline]
    if x and x not in COLUMNS:
        raise HerError(f"x is '{x}'. It must be one of {', '.join(COLUMNS)}.")
    if x == "steps" and offline:
        raise HerError(
            f"{offline[0].folder} learned from a dataset, and took no steps. Use --x updates or "
            "--x time."
        )
    if not x and 0 < len(offline) < len(runs):
        log.warning("%s learned from a dataset, so all runs show updates.", offline[0].folder)
    return COLUMNS[x or ("updates" if offline else "steps")]


def _y_column(runs: list[Run], x: str, y: str | None) -> str:
    y = str(y or _default_y(runs, x))
    column = counted_column(y) or y
    is_logged = any(column in row for run in runs for row in run.rows)
    for run in runs:
        if not (is_logged and len(run.curve(x, y)[0])):
            others = {name for row in run.rows for name in row} - {y}
            in_full = [name for name in others if name.endswith(f"/{y}")]
            fix = nearest(min(in_full, default=y), others) or " Choose another column with --y."
            raise HerError(f"{run.folder} has no values of {y}.{fix}")
    return y


def _default_y(runs: list[Run], x: str) -> str:
    if lacking := [run for run in runs if not len(run.curve(x, "test/success_rate")[0])]:
        if len(lacking) < len(runs):
            log.warning("%s has no success rate, so all runs show their return.", lacking[0].folder)
        return "test/return"
    if replacing := [run for run in runs if run.replaces_goals]:
        log.warning(
            "In %s a goal that is reached is replaced, so all runs show success at any step.",
            replacing[0].folder,
        )
        return "test/any_step_success_rate"
    return "test/success_rate"
