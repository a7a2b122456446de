"""What the speed benchmarks share."""

import contextlib
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from her.app.assemble import make_algorithm
from her.app.problem import Problem
from her.app.reading import read_problem
from her.kernels import library
from her.settings.compose import Request, compose
from her.store.progress import read_progress
from her.system.parallel import Parallel

BIN = Path(sys.executable).parent
Rows = list[dict[str, float]]


def problem(env: str, **settings: Any) -> Problem:
    """`env` is a preset, or an id."""
    request = Request()
    for key, value in ({"env.id" if "-v" in env else "env": env} | settings).items():
        request.add(key, value)
    return read_problem(compose(request), Parallel(), contextlib.ExitStack())


def warmed_up(read: Problem, native: bool = True) -> tuple[Any, Callable[[], Any]]:
    """An algorithm that has data, and the context to use it in."""

    def kernels() -> Any:
        return library.using(library.load() if native else None)

    with kernels():
        algorithm = make_algorithm(read)
        for _ in range(4):
            algorithm.cycle(1000)
    return algorithm, kernels


def in_turns(
    *actions: Callable[[], object], rounds: int = 9, clock: Callable[[], float] = time.perf_counter
) -> list[float]:
    """The median seconds of each action."""
    seconds: list[list[float]] = [[] for _ in actions]
    for _ in range(rounds):
        for action, times in zip(actions, seconds, strict=True):
            began = clock()
            action()
            times.append(clock() - began)
    return [statistics.median(times) for times in seconds]


def train_together(*commands: list[str], ranks: int = 1, one_core: bool = False) -> list[Rows]:
    """Run trainings at the same time, and return each one's progress.

    With `one_core`, each has one core to itself.
    """
    launcher = [str(BIN / "mpirun"), "-n", str(ranks)] if ranks > 1 else []
    program = [*launcher, sys.executable, "-P", "-c", "from her.cli.main import main; main()"]
    with tempfile.TemporaryDirectory() as root:
        running = []
        for i, command in enumerate(commands):
            pin = ["taskset", "-c", str(sorted(os.sched_getaffinity(0))[i])] if one_core else []
            words = [*pin, *program, "train", *command, f"run_dir={root}/{i}"]
            running.append(subprocess.Popen(words, stdout=subprocess.DEVNULL, cwd=root))
        if any(process.wait() for process in running):
            sys.exit("A training failed.")
        return [read_progress(Path(root, str(i), "progress.csv")) for i in range(len(commands))]


def pace(rows: Rows) -> float:
    """Steps per second after the first test, which leaves start-up out."""
    spent = {key: rows[-1][key] - rows[0][key] for key in ("env_steps", "wall_s")}
    return spent["env_steps"] / spent["wall_s"]
