"""`her train`. Under MPI, rank 0 alone runs Hydra, and sends each job's settings to the others."""

import os
import shlex
import shutil
import signal
import sys
import time
from pathlib import Path
from typing import TYPE_CHECKING

from hydra.core.hydra_config import HydraConfig
from omegaconf import DictConfig, OmegaConf

from her.cli import hydra_app
from her.cli.main import STARTED
from her.cli.sweep import sweep
from her.core import dotted
from her.errors import HerError
from her.failure import ending_all_ranks, wait_for_lower_ranks
from her.formats.run_folder import RunFolder
from her.parallel import connect, launched
from her.settings.compose import from_stored
from her.settings.schema import Settings
from her.settings.validation import validate

if TYPE_CHECKING:
    from her.training.loop import Result

GROUP_NAMES = {"env": "env.preset", "agent": "agent.name", "task": "task.name"}


def main(arguments: list[str]) -> None:
    try:
        parallel = connect()
    except HerError:
        if launched()[0] > 0:  # every rank has the same to say
            wait_for_lower_ranks(1)
            sys.exit(1)
        raise
    with ending_all_ranks(parallel):
        if parallel.rank > 0:
            while settings := parallel.broadcast(None):
                train(settings, STARTED)
            return
        try:
            if hydra_app.is_sweep(arguments):
                sweep(with_defaults(arguments), _sweep_job)
            else:
                hydra_app.launch("train", with_defaults(arguments), _job)
        except SystemExit:
            parallel.broadcast(None)
            raise
        parallel.broadcast(None)


def with_defaults(arguments: list[str]) -> list[str]:
    """Add the groups that other arguments imply, where the user chose none."""
    given = {hydra_app.key_of(word): word.partition("=")[2] for word in arguments}
    implied = {"env": "custom"} if "env.id" in given else {}
    implied |= {"agent": "td3"} if "dataset" in given else {}
    folder = RunFolder(given.get("resume", "").strip("'\""))
    if "resume" in given and folder.config.is_file():  # so that its agent's keys are known
        stored = from_stored(folder.read_config())
        implied |= {"agent": stored.agent.name, "task": stored.task.name}
    return [
        *arguments,
        *(f"{group}={name}" for group, name in implied.items() if group not in given),
    ]


def read_settings(config: DictConfig) -> Settings:
    recipe = config.recipe
    if isinstance(config.budget, DictConfig) and recipe not in config.budget:  # the user's own
        OmegaConf.update(config, f"budget.{recipe}", config.budget.general, force_add=True)
    settings = validate(Settings, hydra_app.values(config))
    if not settings.resume:
        return settings
    from her.app.resume import stored_settings

    typed = [hydra_app.key_of(word) for word in HydraConfig.get().overrides.task]
    if "env.id" in typed:
        typed = [key for key in typed if key != "env"]
    names = [GROUP_NAMES.get(key, key) for key in typed]
    flat = dotted(settings.model_dump())
    return stored_settings(
        {k: v for k, v in flat.items() if any(f"{k}.".startswith(f"{n}.") for n in names)}
    )


def _job(config: DictConfig) -> None:
    train(connect().broadcast(read_settings(config)), STARTED)


def _sweep_job(config: DictConfig, run_dir: str) -> "Result":
    settings = read_settings(config)
    if not settings.resume:
        settings = settings.model_copy(update={"run_dir": run_dir})
    return train(connect().broadcast(settings), time.monotonic())


def train(settings: Settings, started: float) -> "Result":
    from her.app.train import run
    from her.training.display import outcome

    parallel = connect()
    result = run(settings, parallel, started=started)
    if parallel.rank > 0:
        return result
    folder = shlex.quote(str(result.run_dir))
    program = _on_path(Path(sys.executable).with_name("her"))
    if result.signal:
        name = signal.Signals(result.signal).name
        print(f"Stopped by {name} and saved. To go on:\n  {program} train resume={folder}")
        sys.exit(0)
    done = f"{result.env_steps:,} steps"
    if settings.dataset:
        done = f"{result.last['updates']:,.0f} updates"
    print(
        f"Finished at {done} and {result.last['wall_s']:.0f} s: "
        f"{outcome(result.last)} over {result.last['test/episodes']:.0f} episodes. To watch:\n"
        f"  {program} evaluate run={folder} video=policy.mp4",
        flush=True,
    )
    return result


def _on_path(command: Path) -> str:
    """How to type `her`, also where its virtual environment is not active."""
    if shutil.which(command.name) == str(command) or not command.exists():
        return command.name
    return shlex.quote(
        os.path.relpath(command) if command.is_relative_to(Path.cwd()) else str(command)
    )
