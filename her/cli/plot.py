"""`her plot`"""

from pathlib import Path

from her.cli.arguments import Parser
from her.errors import HerError, nearest

COLUMNS = {"steps": "env_steps", "time": "wall_s", "updates": "updates"}
SUFFIXES = (".png", ".svg", ".pdf")


def main(arguments: list[str]) -> None:
    parser = Parser("her plot", description="Learning curves over seeds, and a table.")
    parser.add_argument(
        "runs", nargs="+", type=Path, metavar="RUN", help="runs, or folders of them"
    )
    parser.add_argument("--out", default=Path("curves.png"), type=Path, help="PNG, SVG or PDF")
    parser.add_argument("--x", choices=COLUMNS, help="default: steps, or updates for offline runs")
    parser.add_argument("--y", help="a column of progress.csv; default: success, or else return")
    parser.add_argument("--threshold", default=0.9, type=float, help="for the table; default: 0.9")
    given = parser.parse_args(arguments)
    if given.out.suffix.lower() not in SUFFIXES:
        raise HerError(f"{given.out} has no known ending. Use one of {', '.join(SUFFIXES)}.")

    from her.analysis.figure import draw, table
    from her.analysis.runs import find_runs, group_runs
    from her.settings.stored import completed

    runs = find_runs(given.runs, completed)
    x = COLUMNS[given.x or ("updates" if all(r.settings.get("dataset") for r in runs) else "steps")]
    has_success = all(len(run.curve(x, "test/success_rate")[0]) for run in runs)
    y = given.y or ("test/success_rate" if has_success else "test/return")
    for run in runs:
        if not len(run.curve(x, y)[0]):
            fix = nearest(y, run.rows[-1].keys() - {y}) or " Choose another column with --y."
            raise HerError(f"{run.folder} has no values of {y}.{fix}")
    groups = group_runs(runs)
    draw(groups, x, y, given.out)
    print(f"{table(groups, x, y, given.threshold)}\n\nWrote {given.out}")
