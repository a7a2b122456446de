"""`--multirun`: a folder for each job, a score for tuners, and no job lost to another's failure."""

import math
import re
import sys
import time
import uuid
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from filelock import FileLock
from hydra.core.hydra_config import HydraConfig

from her.cli import hydra_app
from her.cli.overrides import Arguments, key_of, quoted, read_request
from her.core.data import Metrics
from her.core.errors import HerError, require
from her.core.success import counted_success
from her.settings.schema import Settings
from her.system.failure import report
from her.system.parallel import connect

if TYPE_CHECKING:
    from her.training.loop import Result

Job = Callable[[Settings], "Result"]

PLUGINS = {  # a word in a launcher's or a sweeper's name, and the module that it needs
    "joblib": "hydra_plugins.hydra_joblib_launcher",
    "submitit": "hydra_plugins.hydra_submitit_launcher",
    "optuna": "hydra_plugins.hydra_optuna_sweeper",
}


def sweep(arguments: Arguments, job: Job) -> None:
    words = arguments.overrides
    plugins = _plugins(words)
    given = [word.partition("=")[2] for word in words if key_of(word) == "run_dir"]
    # With run_dir=a,b or run_dir=runs/${seed}, the user names each job's folder.
    named_by_user = bool(given) and ("${" in given[-1] or "," in given[-1])
    root = time.strftime("runs/sweep-%Y%m%d-%H%M%S")
    if given and not named_by_user:
        root = str(read_request(Arguments([f"run_dir={given[-1]}"])).given["run_dir"] or root)
    swept = [key_of(word) for word in words if _is_swept(word)]
    # Hydra's own files, apart from those of any earlier sweep into the same folder.
    jobs = Path(root).expanduser().absolute() / f".jobs-{uuid.uuid4().hex[:8]}"
    objective = jobs / "objective"
    earlier = sorted(path.name for path in jobs.parent.glob("[0-9]*_*"))

    def one_job(own: Arguments) -> float:
        """A launcher may run this in another process, so a failure is recorded in a file."""
        from her.app.resume import settings_for

        run_dir = str(Path(root, _job_name(own, swept, earlier)))
        try:
            settings = settings_for(read_request(own))
            if named_by_user or settings.resume:
                run_dir = str(settings.run_dir)
            return score(job(settings.model_copy(update={"run_dir": run_dir})).history, objective)
        except Exception as error:
            report(error, f" in {run_dir}")
            (Path(HydraConfig.get().runtime.output_dir) / "failed").write_text(run_dir)
            return -math.inf
        except SystemExit as stop:  # a signal has stopped the job
            if stop.code == 0:  # otherwise submitit has requeued it
                where = "" if given else f" with run_dir={root}"
                print(f"To go on with the whole sweep, run its command again{where}", flush=True)
            raise

    places = [
        f"hydra.sweep.dir={quoted(str(jobs))}",
        "hydra.sweep.subdir=${hydra.job.num}",
    ]
    direction = ["hydra.sweeper.direction=maximize"] if "optuna" in plugins else []
    hydra_app.launch(replace(arguments, overrides=[*direction, *words, *places]), one_job)

    best = jobs / "optimization_results.yaml"
    if best.exists() and objective.exists():
        print(f"objective: the mean of {objective.read_text()} over a run's tests")
        print(best.read_text().replace("++", ""), end="")
    if failed := sorted(file.read_text() for file in jobs.glob("*/failed")):
        print(f"{len(failed)} of the jobs failed: {', '.join(failed)}", file=sys.stderr)
        sys.exit(1)
    if not named_by_user:
        print(f"To compare the runs:\n  her plot {root} --out curves.png")


def _is_swept(override: str) -> bool:
    """True for `seed=0,1` and `seed=range(5)`, but not for a list or a dict, as in `a=[0,1]`."""
    value = override.partition("=")[2]
    return not value.startswith(("[", "{")) and ("," in value or "(" in value)


def _plugins(arguments: list[str]) -> set[str]:
    """The ones that the command asks for. They must be installed."""
    choices = " ".join(w for w in arguments if w.startswith(("hydra/launcher=", "hydra/sweeper=")))
    plugins = {plugin for plugin in PLUGINS if plugin in choices}
    for plugin in plugins:
        require(PLUGINS[plugin], "sweep")
        if plugin != "optuna" and connect().size > 1:
            raise HerError(f"The {plugin} launcher starts its own processes. Leave mpirun out.")
    return plugins


def score(history: list[Metrics], objective: Path) -> float:
    """The mean of one column over all tests, so that learning sooner scores higher.

    The first job to finish chooses the column for all, and writes its name to the file `objective`:
    success if it measured any, else return. A test that could not measure success counts as 0.
    """
    measured = any(not math.isnan(row["test/success_rate"]) for row in history)
    with FileLock(f"{objective}.lock"):
        if not objective.exists():
            objective.write_text("test/success_rate" if measured else "test/return")
        column = objective.read_text()
    values = [
        row[column] if column == "test/return" else counted_success(row, "test/") for row in history
    ]
    return sum(value for value in values if not math.isnan(value)) / len(history)


def _job_name(arguments: Arguments, swept: list[str], earlier: list[str]) -> str:
    """The job's number and its values of the swept keys, as in `3_seed-1`.

    A job keeps its `earlier` folder even if its number has changed, as when a seed is added.
    """
    hydra = HydraConfig.get()
    words = [word for word in arguments.overrides if key_of(word) in swept]
    name = re.sub(r"[^\w.+-]+", "-", "_".join(words).replace("'", ""))
    own = f"{hydra.job.num}_{name[:100]}" if name else str(hydra.job.num)
    same_values = (folder for folder in earlier if folder.partition("_")[2] == name)
    return own if own in earlier else next(same_values, own)
