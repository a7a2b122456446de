"""Every family of tasks from its id alone: the steps and seconds to 90% success.

    python benchmarks/suite.py --quick
    python benchmarks/suite.py --tasks PandaStack FetchPush --seeds 0 1 2

A run trains until its own test shows 90%. That policy must then succeed in 90% of 300 new episodes.
If it does not, training goes on. The same command goes on where it was stopped, and `--report`
trains nothing. It writes table.md and table.png into --out. Any KEY=VALUE goes to every run.
"""

import argparse
import json
import math
import resource
import statistics
from dataclasses import asdict, dataclass
from pathlib import Path

from suite_tasks import TASKS, Task
from trainings import her, is_started, parse, run

from her.store.progress import read_progress

TARGET, NEW_EPISODES = 0.9, 300
HEAD = [
    "| family | task | thousands of steps, by seed | median steps | median seconds "
    "| success on new episodes, % | best published |",
    "|---|---|---|---|---|---|---|",
]


@dataclass
class Outcome:
    """Of one seed, as far as it has come."""

    steps: int = 0
    seconds: float = 0.0  # the processor's, for training with its start-up and its own tests
    success: float = 0.0  # of the policy at `steps`, on new episodes
    is_final: bool = False

    @property
    def steps_to_target(self) -> float:
        return self.steps if self.success >= TARGET else math.inf


def read_outcome(folder: Path) -> Outcome:
    path = folder / "outcome.json"
    return Outcome(**json.loads(path.read_text())) if path.exists() else Outcome()


def measure(task: Task, folder: Path, settings: list[str]) -> None:
    outcome, until_learned = read_outcome(folder), f"stop_at_success={TARGET}"
    settings = [*task.settings, "env.workers=0", f"steps={task.budget}", until_learned, *settings]
    new = [] if is_started(folder, settings) else [*settings, f"run_dir={folder}"]
    while not outcome.is_final:
        before = _processor_seconds()
        if outcome.steps and _steps_done(folder) == outcome.steps:  # its last test was lucky
            later = min(outcome.steps + _steps_between_tests(folder), task.budget)
            run(f"resume={folder}", f"steps={later}", "stop_at_success=null")
        if new or _last_success(folder) < TARGET:
            run(*(new or [f"resume={folder}", f"steps={task.budget}", until_learned]))
        outcome.seconds += _processor_seconds() - before
        outcome.steps, new = _steps_done(folder), []
        asked = f"run={folder}", "checkpoint=latest", f"episodes={NEW_EPISODES}", "json=true"
        figures = json.loads(her("evaluate", *asked, f"seed={outcome.steps}"))
        outcome.success = figures["success_rate"]
        outcome.is_final = outcome.success >= TARGET or outcome.steps >= task.budget
        (folder / "outcome.json").write_text(json.dumps(asdict(outcome)))


def _processor_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def _steps_done(folder: Path) -> int:
    return int(read_progress(folder / "progress.csv")[-1]["env_steps"])


def _steps_between_tests(folder: Path) -> int:
    return int(read_progress(folder / "progress.csv")[0]["env_steps"])


def _last_success(folder: Path) -> float:
    rows = read_progress(folder / "progress.csv")
    return rows[-1]["test/success_rate"] if rows else 0.0


def row(task: Task, outcomes: list[Outcome]) -> str:
    """A seed that missed the target within its budget has a `>`."""
    steps = statistics.median(each.steps_to_target for each in outcomes)
    missed, seconds = ">" * math.isinf(steps), statistics.median(each.seconds for each in outcomes)
    cells = [
        task.family,
        task.name,
        ", ".join(f"{'>' * (each.success < TARGET)}{each.steps / 1000:g}" for each in outcomes),
        f"{missed}{min(steps, task.budget):,.0f}",
        f"{missed}{seconds:.0f}",
        ", ".join(f"{100 * each.success:.0f}" for each in outcomes),
        task.published,
    ]
    return f"| {' | '.join(cells)} |"


def draw(results: dict[Task, list[Outcome]], path: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(7, 1.2 + 0.27 * len(results)), layout="constrained")
    axes = figure.subplots()
    points: dict[tuple[str, str, str], list[tuple[float, int]]] = {}
    for y, (task, outcomes) in enumerate(results.items()):
        for each in outcomes:
            solved = ("a seed", "o", "C0") if each.success >= TARGET else ("not by then", ">", "C3")
            points.setdefault(solved, []).append((each.steps, y))
        if task.published_steps:
            points.setdefault(("best published", "D", "0.4"), []).append((task.published_steps, y))
    for (label, marker, colour), xy in points.items():
        axes.scatter(*zip(*xy, strict=True), marker=marker, color=colour, alpha=0.7, label=label)
    axes.set_yticks(range(len(results)), [task.name for task in results])
    axes.set(xscale="log", xlabel="environment steps to 90% success", ylim=(len(results), -1))
    axes.grid(alpha=0.3)
    figure.legend(loc="outside upper right", ncols=3, frameon=False)
    figure.savefig(path, dpi=110)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tasks", nargs="+", choices=[task.name for task in TASKS])
    parser.add_argument("--quick", action="store_true", help="one seed of the quick tasks")
    parser.add_argument("--seeds", nargs="+", type=int, help="by default, each task's own")
    parser.add_argument("--report", action="store_true", help="only show what has ended")
    parser.add_argument("--out", type=Path, default=Path("runs/suite"))
    given, overrides = parse(parser)
    results: dict[Task, list[Outcome]] = {}
    print(*HEAD, sep="\n")
    for task in TASKS:
        if task.name not in (given.tasks or [task.name]) or (given.quick and not task.is_quick):
            continue
        seeds = given.seeds or range(1 if given.quick else task.seeds)
        folders = {seed: given.out / task.name / str(seed) for seed in seeds}
        for seed, folder in () if given.report else folders.items():
            measure(task, folder, [f"seed={seed}", *overrides])
        if outcomes := [each for each in map(read_outcome, folders.values()) if each.is_final]:
            results[task] = outcomes
            print(row(task, outcomes), flush=True)
    if results:
        rows = [row(*pair) for pair in results.items()]
        (given.out / "table.md").write_text("\n".join([*HEAD, *rows, ""]))
        draw(results, given.out / "table.png")


if __name__ == "__main__":
    main()
