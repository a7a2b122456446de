"""Reading and writing `progress.csv`."""

import csv
import io
from collections.abc import Iterable
from pathlib import Path

from her.core.data import Metrics
from her.core.errors import HerError
from her.system.files import read_text

UNGROUPED = ("env_steps", "updates", "wall_s")  # a run's other columns are named `group/figure`


def read_progress(path: Path) -> list[Metrics]:
    """The complete rows of a `progress.csv`, without their empty cells."""
    return parse(read_text(path), path) if path.is_file() else []


def parse(text: str, path: Path) -> list[Metrics]:
    """Text in a column that somebody added is left out. `path` is for messages."""
    if not text.strip():
        return []
    reader = csv.reader(io.StringIO(text))
    try:
        (_, header), *lines = [(reader.line_num, cells) for cells in reader]
    except csv.Error as error:
        raise HerError(f"{path}, line {reader.line_num}: {error}. Save it as CSV.") from error
    names = [name.strip() for name in header]
    if "env_steps" not in names:
        raise HerError(
            f"The first line of {path} names no column env_steps: it starts with {text[:30]!r}. "
            "Save it as UTF-8 CSV, with the columns' names first, commas between the columns, and "
            "decimal points."
        )
    if lines and not text.endswith("\n") and len(lines[-1][1]) < len(names):
        lines.pop()  # the run is writing this row, or was ended while it did
    rows = []
    for number, cells in lines:
        if any(cells[len(names) :]):
            raise HerError(
                f"{path}, line {number}, has more cells than the first line has names. Name every "
                "column, and write numbers with a decimal point."
            )
        row = {}
        for name, cell in zip(names, cells, strict=False):
            try:
                if name and cell.strip():
                    row[name] = float(cell)
            except ValueError:
                if name in UNGROUPED or "/" in name:
                    raise HerError(
                        f"{path}, line {number}, has {cell!r} under {name}. Make it a plain number."
                    ) from None
        if "env_steps" in row:
            rows.append(row)
    return rows


def columns(rows: Iterable[Iterable[str]]) -> list[str]:
    """The names that any row has, in the order in which they first occur."""
    return list(dict.fromkeys(name for row in rows for name in row))


def as_lines(rows: list[Metrics], names: list[str]) -> str:
    text = io.StringIO()
    writer = csv.DictWriter(text, names, lineterminator="\n")
    writer.writerows({k: int(v) if v % 1 == 0 else v for k, v in row.items()} for row in rows)
    return text.getvalue()


def as_table(rows: list[Metrics]) -> str:
    """The whole file: the columns' names, and the rows."""
    text = io.StringIO()
    if rows:
        csv.writer(text, lineterminator="\n").writerow(columns(rows))
    return text.getvalue() + as_lines(rows, columns(rows))
