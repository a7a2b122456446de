"""From run folders to a figure and its tables."""

import logging
import os
from collections.abc import Iterable, Mapping
from pathlib import Path

from matplotlib.figure import Figure

from her import storage
from her.analysis import tables
from her.analysis.figure import draw
from her.analysis.grouping import group_runs
from her.analysis.runs import Run, find_runs
from her.errors import HerError, nearest
from her.settings.stored import completed

log = logging.getLogger(__name__)

Place = str | os.PathLike[str]
Places = Place | Iterable[Place]
COLUMNS = {"steps": "env_steps", "time": "wall_s", "updates": "updates"}
PICTURES = (".png", ".svg", ".pdf")


def plot(
    runs: Places | Mapping[str, Places],
    *,
    out: Place | None = None,
    table: Places = (),
    x: str | None = None,
    y: str | None = None,
    threshold: float = 0.9,
    verbose: bool = True,
) -> Figure:
    """Learning curves of runs, or of folders of them. A mapping gives them labels.

    The other arguments are the options of `her plot`. With `verbose`, the tables are printed.
    """
    picture, table_files = _files(out or (), PICTURES), _files(table, tables.FORMATS)
    labelled = runs if isinstance(runs, Mapping) else {"": runs}
    paths = [(str(label), path) for label in labelled for path in _paths(labelled[label])]
    found = find_runs(paths, completed)
    x, y = _columns(found, x, y)
    panels = group_runs(found)
    results = tables.results(panels, x, y, threshold)
    if not all(tables.end_together(methods, x, y) for methods in panels.values()):
        log.warning(
            "These runs ended at different points, so their final scores cannot be compared. The "
            "last column has each one's last test within the budget that all of them reached."
        )
    figure = draw(panels, x, y)
    for path in picture:
        with storage.atomic(path) as file:
            figure.savefig(file, format=path.suffix[1:].lower())
    for path in table_files:
        with storage.atomic(path) as file:
            file.write(tables.FORMATS[path.suffix.lower()](results).encode())
    if verbose:
        for shown in filter(None, [results, tables.comparisons(panels, x, y)]):
            print(tables.as_markdown(shown))
    return figure


def _paths(places: Places) -> list[Path]:
    several = [places] if isinstance(places, str | os.PathLike) else places
    return [Path(place).expanduser() for place in several]


def _files(places: Places, endings: Iterable[str]) -> list[Path]:
    for path in (paths := _paths(places)):
        if path.suffix.lower() not in endings:
            raise HerError(f"{path} has no known ending. Use one of {', '.join(endings)}.")
    return paths


def _columns(runs: list[Run], x: str | None, y: str | None) -> tuple[str, str]:
    x = x or ("updates" if all(run.settings.get("dataset") for run in runs) else "steps")
    if x not in COLUMNS:
        raise HerError(f"x is '{x}'. It must be one of {', '.join(COLUMNS)}.")
    has_success = all(len(run.curve(COLUMNS[x], "test/success_rate")[0]) for run in runs)
    y = y or ("test/success_rate" if has_success else "test/return")
    for run in runs:
        if not len(run.curve(COLUMNS[x], y)[0]):
            fix = nearest(y, run.rows[-1].keys() - {y}) or " Choose another column with --y."
            raise HerError(f"{run.folder} has no values of {y}.{fix}")
    return COLUMNS[x], y
