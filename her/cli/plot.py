"""`her plot`"""

from pathlib import Path

from her.cli.arguments import Parser


def main(arguments: list[str]) -> None:
    parser = Parser("her plot", description="Learning curves over seeds, and tables.")
    parser.add_argument("runs", nargs="+", metavar="[LABEL=]RUN", help="runs, or folders of them")
    parser.add_argument("--out", default="curves.png", help="PNG, SVG or PDF")
    parser.add_argument(
        "--table", action="append", default=[], help="CSV, TEX or MD; may be repeated"
    )
    parser.add_argument(
        "--x",
        choices=("steps", "time", "updates"),
        help="default: steps, or updates if a run is offline",
    )
    parser.add_argument("--y", help="a column of progress.csv; default: success, or else return")
    parser.add_argument("--threshold", type=float, help="for the table; default: 0.9 for a rate")
    given = vars(parser.parse_intermixed_args(arguments))

    from her.analysis.plot import plot

    runs: dict[str, list[str]] = {}
    for label, path in map(_labelled, given.pop("runs")):
        runs.setdefault(label, []).append(path)
    plot(runs, **given)
    print(f"Wrote {', '.join([given['out'], *given['table']])}")


def _labelled(word: str) -> tuple[str, str]:
    """Labels and the folders of a sweep may both hold `=`, so the longest path that exists wins."""
    parts = word.split("=")
    splits = [("=".join(parts[:i]), "=".join(parts[i:])) for i in range(len(parts))]
    return next((s for s in splits if s[1] and Path(s[1]).expanduser().exists()), ("", word))
