"""`--multirun`: a folder for each job, a score for tuners, and no job lost to another's failure."""

import math
import re
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

from hydra.core.hydra_config import HydraConfig
from omegaconf import DictConfig

from her.cli import hydra_app
from her.errors import HerError, require
from her.failure import ending_all_ranks, report
from her.parallel import connect

if TYPE_CHECKING:
    from her.training.loop import Result

Job = Callable[[DictConfig, str], "Result"]

PLUGINS = {  # a word in an override, and the module that it needs
    "joblib": "hydra_plugins.hydra_joblib_launcher",
    "submitit": "hydra_plugins.hydra_submitit_launcher",
    "optuna": "hydra_plugins.hydra_optuna_sweeper",
}


def sweep(arguments: list[str], job: Job) -> None:
    for word in arguments:
        for plugin, module in PLUGINS.items():
            if word.startswith(("hydra/launcher=", "hydra/sweeper=")) and plugin in word:
                require(module, "sweep")
                if plugin != "optuna" and connect().size > 1:
                    raise HerError(f"{word} starts its own processes. Run it without mpirun.")
    given = [word.partition("=")[2] for word in arguments if hydra_app.key_of(word) == "run_dir"]
    per_job = bool(given) and ("${" in given[-1] or "," in given[-1])
    root = given[-1] if given and not per_job else time.strftime("runs/sweep-%Y%m%d-%H%M%S")
    swept = [hydra_app.key_of(word) for word in arguments if re.search(r"=(?![\[{]).*[,(]", word)]

    def one_job(config: DictConfig) -> float:
        run_dir = config.run_dir if per_job else str(Path(root, _job_name(swept)))
        try:
            with ending_all_ranks(connect()):
                return score(job(config, run_dir))
        except Exception as error:
            report(error, f" in {run_dir}")
            (Path(HydraConfig.get().runtime.output_dir) / "failed").write_text(run_dir)
            return -math.inf

    jobs = Path(root).expanduser() / time.strftime(".jobs-%Y%m%d-%H%M%S")
    places = [
        f"hydra.sweep.dir={hydra_app.quoted(str(jobs))}",
        "hydra.sweep.subdir=${hydra.job.num}",
    ]
    tuning = any(word.startswith("hydra/sweeper=optuna") for word in arguments)
    direction = ["hydra.sweeper.direction=maximize"] if tuning else []
    hydra_app.launch("train", [*direction, *arguments, *places], one_job)
    for best in jobs.glob("optimization_results.yaml"):
        print(best.read_text(), end="")
    if failed := sorted(file.read_text() for file in jobs.glob("*/failed")):
        print(f"{len(failed)} of the jobs failed: {', '.join(failed)}", file=sys.stderr)
        sys.exit(1)
    if not per_job:
        print(f"To compare the runs:\n  her plot {root} --out curves.png")


def score(result: "Result") -> float:
    """The mean over all tests of success, or else of return: learning sooner scores higher."""
    name = "test/return" if math.isnan(result.last["test/success_rate"]) else "test/success_rate"
    values = [row[name] for row in result.history if not math.isnan(row[name])]
    return sum(values) / len(values)


def _job_name(swept: list[str]) -> str:
    hydra = HydraConfig.get()
    words = [word for word in hydra.overrides.task if hydra_app.key_of(word) in swept]
    name = re.sub(r"[^\w.+-]+", "-", "_".join(words))[:100]
    return f"{hydra.job.num}_{name}" if name else str(hydra.job.num)
