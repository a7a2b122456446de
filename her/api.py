"""Training from Python."""

import os
import time
from collections.abc import Callable, Mapping
from typing import Any

from her.app.resume import stored_settings
from her.app.train import run
from her.core import Metrics
from her.envs.make import EnvFactory
from her.errors import HerError
from her.failure import ending_all_ranks
from her.parallel import connect
from her.settings.compose import compose, default_agent
from her.settings.schema import Settings
from her.settings.validation import validate
from her.tasks.base import Task
from her.training.loop import Result


def train(
    env: EnvFactory | str,
    *,
    agent: str | None = None,
    task: str | Task | None = None,
    recipe: str | None = None,
    on_test: Callable[[Metrics], object] | None = None,
    verbose: bool = True,
    settings: Mapping[str, Any] | None = None,
    **more: Any,
) -> Result:
    """Train on the environments that `env()` makes, or on a Gymnasium id.

    Any other keyword is a setting, as on the command line: `steps`, `seed`, `run_dir`, `resume`
    and so on. Dotted ones go in `settings`, as in `settings={"agent.lr": 3e-4}`.

    `on_test` gets each row of `progress.csv`, on rank 0, and may return True to stop the run.
    """
    started = time.monotonic()
    if not isinstance(env, str) and not callable(env):
        raise HerError(
            "her.train needs several environments. Pass a function that makes one, such as "
            "`lambda: MyEnv()`, or a Gymnasium id."
        )
    given = {**(settings or {}), **more, **({"env.id": env} if isinstance(env, str) else {})}
    given = {k: os.fspath(v) if isinstance(v, os.PathLike) else v for k, v in given.items()}
    own_task, task_name = (task, "custom") if isinstance(task, Task) else (None, task)
    parallel = connect()
    with ending_all_ranks(parallel):
        if given.get("resume"):
            names = {"agent.name": agent, "task.name": task_name, "recipe": recipe}
            given |= {key: name for key, name in names.items() if name}
            chosen = parallel.broadcast(stored_settings(given) if parallel.rank == 0 else None)
            assert chosen
        else:
            task_name = task_name or "goal"
            values = compose(agent or default_agent(task_name), task_name, recipe or "fast", given)
            chosen = validate(Settings, values)
        return run(
            chosen,
            parallel,
            started=started,
            make_env=None if isinstance(env, str) else env,
            task=own_task,
            on_test=on_test,
            verbose=verbose,
        )
