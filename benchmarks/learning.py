"""Steps and seconds until a test confirms 90% success, over tasks, recipes and seeds.

    python benchmarks/learning.py --out runs/learning

Finished runs are kept and interrupted ones resumed, so the same command goes on where it stopped.
Any KEY=VALUE arguments go to every run. Each task gets a table and a figure. A run that never shows
90% has `inf` steps and the seconds of its whole budget. Times that include such a run have a `>`.
"""

import argparse
import json
import math
import statistics
from pathlib import Path

from trainings import her, parse, train

from her.store.progress import read_progress

TARGET, FINAL_EPISODES = 0.9, 300
HEAD = [
    "| task | recipe | median steps | steps per seed | median seconds | final success |",
    "|---|---|---|---|---|---|",
]


def complete(folder: Path, settings: list[str]) -> float:
    """Train to the preset's budget, and return the last policy's success on fresh episodes."""
    train(folder, [*settings, f"target_success={TARGET}"])
    final = folder / "final.json"
    if not final.exists():
        asked = [f"run={folder}", "checkpoint=latest", f"episodes={FINAL_EPISODES}", "json=true"]
        final.write_text(her("evaluate", *asked))
    return float(json.loads(final.read_text())["success_rate"])


def first_success(folder: Path) -> tuple[float, float]:
    """Steps and seconds, start-up and tests included.

    If it never came, the steps are infinite and the seconds are those of the whole run.
    """
    rows = read_progress(folder / "progress.csv")
    for row in rows:
        if row["test/success_rate"] >= TARGET:
            return row["env_steps"], row["wall_s"]
    return math.inf, rows[-1]["wall_s"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    tasks = ["fetch_reach", "fetch_push", "fetch_pick_and_place", "fetch_slide"]
    parser.add_argument("--tasks", nargs="+", default=tasks, help="presets, or ids")
    parser.add_argument("--recipes", nargs="+", default=["general", "fast"])
    parser.add_argument("--seeds", nargs="+", type=int, default=range(5))
    parser.add_argument("--out", type=Path, default=Path("runs/learning"))
    given, overrides = parse(parser)

    print(*HEAD, sep="\n")
    together, marks = dict.fromkeys(given.recipes, 0.0), dict.fromkeys(given.recipes, "")
    for task in given.tasks:
        lines, named = [], f"env.id={task}" if "-v" in task else f"env={task}"
        for recipe in given.recipes:
            folders = {seed: given.out / task / f"{recipe}-{seed}" for seed in given.seeds}
            final = [
                complete(folder, [named, f"recipe={recipe}", f"seed={seed}", *overrides])
                for seed, folder in folders.items()
            ]
            steps, seconds = zip(*map(first_success, folders.values()), strict=True)
            together[recipe] += statistics.median(seconds)
            mark = ">" if math.inf in steps else ""
            marks[recipe] = marks[recipe] or mark
            lines.append(
                f"| {task} | {recipe} | {statistics.median(steps):,.0f} "
                f"| {' / '.join(f'{n:,.0f}' for n in steps)} "
                f"| {mark}{statistics.median(seconds):.0f} "
                f"| {' / '.join(f'{rate:.0%}' for rate in final)} |"
            )
        her("plot", str(given.out / task), "--out", str(given.out / f"{task}.png"))
        (given.out / f"{task}.md").write_text("\n".join([*HEAD, *lines, ""]))
        print(*lines, sep="\n", flush=True)
    for recipe, total in together.items():
        print(f"| all together | {recipe} | | | {marks[recipe]}{total:.0f} | |")


if __name__ == "__main__":
    main()
