"""The Python interface."""

import os
import time
from collections.abc import Mapping
from types import FunctionType
from typing import Any

import gymnasium as gym
import numpy as np

from her.app import evaluate as evaluation
from her.app.observers import OnTest
from her.app.problem import FromPython
from her.app.resume import settings_for
from her.app.saved_run import Run
from her.app.train import run
from her.core.data import State
from her.core.errors import HerError, nearest
from her.core.imports import name_of
from her.core.nested import merged, nest
from her.core.validation import validate
from her.envs.make import EnvFactory
from her.policy import pretrained_names
from her.settings.compose import Request
from her.settings.files import is_yaml, options, search_path
from her.settings.schema import EvaluateSettings
from her.system.failure import ending_all_ranks
from her.system.parallel import connect
from her.system.watchdog import watched
from her.tasks.base import Task
from her.training.loop import Result

TASK_OBJECT = "her.tasks.given:TaskObject"


def train(
    env: EnvFactory | str | os.PathLike[str] | None = None,
    *,
    agent: str | type | Mapping[str, Any] | None = None,
    task: str | type | Mapping[str, Any] | Task | None = None,
    recipe: str | None = None,
    on_test: OnTest | None = None,
    verbose: bool = True,
    settings: Mapping[str, Any] | None = None,
    **more: Any,
) -> Result:
    """Train on a preset, a YAML file, a Gymnasium id, or what `env()` makes: an Env or a VectorEnv.

    Any other keyword is a setting, as on the command line: `steps`, `seed`, `run_dir`, `resume`
    and so on. Dotted ones go in `settings`, as in `settings={"agent.lr": 3e-4}`. A plug-in may be
    given as its class.

    `on_test(row)` or `on_test(row, policy)` gets each row of `progress.csv`, on rank 0. It stops
    the run by returning True.
    """
    started = time.monotonic()
    own_task = task if isinstance(task, Task) else None
    groups = {"agent": agent, "task": TASK_OBJECT if own_task else task, "recipe": recipe}
    request = Request()
    for key, value in [*groups.items(), *(settings or {}).items(), *more.items()]:
        if value is not None or key not in groups:
            request.add(key, _plain(value))
    _add_env(request, env)
    parallel = connect()
    with ending_all_ranks(parallel):
        chosen = parallel.broadcast(settings_for(request) if parallel.rank == 0 else None)
        assert chosen
        return run(
            chosen,
            parallel,
            started=started,
            from_python=FromPython(env if callable(env) else None, own_task),
            on_test=on_test,
            verbose=verbose,
        )


def evaluate(
    run: str | os.PathLike[str] | None = None,
    *,
    env: EnvFactory | str | None = None,
    task: Task | None = None,
    settings: Mapping[str, Any] | None = None,
    **more: Any,
) -> State:
    """Test a run, a checkpoint file or a pretrained policy. The result is `her evaluate`'s JSON.

    Keywords are that command's settings, and dotted ones go in `settings`. `env` and `task` are for
    a run that was trained with a factory or a Task object. With `table`, the result also has its
    `rows`, and `table=True` writes no file.
    """
    if not (env is None or isinstance(env, str) or callable(env)):
        raise _not_a_factory("her.evaluate")
    given = {**(settings or {}), **more, **({"env.id": env} if isinstance(env, str) else {})}
    table = given.pop("table", None)
    given |= {} if isinstance(table, bool) else {"table": table}
    if run is not None:
        is_pretrained = run in pretrained_names() and not os.path.exists(run)
        given["pretrained" if is_pretrained else "run"] = run
    values = merged(*(nest(key, _plain(value)) for key, value in given.items()))
    from_python = FromPython(env if callable(env) else None, task)
    with watched():
        figures = evaluation.evaluate(validate(EvaluateSettings, values), from_python)
    return {key: value for key, value in figures.items() if table or key != "rows"}


def load_run(run: str | os.PathLike[str], *, trust: bool = False) -> Run:
    """Open a run's folder. With `trust`, it may import modules that are not installed."""
    return Run(run, trust)


def _add_env(request: Request, env: object) -> None:
    if isinstance(env, str | os.PathLike):
        name, presets = os.fspath(env), options("env", search_path())
        misspelt = (
            name not in gym.registry and not {"-", ":"} & set(name) and nearest(name, presets)
        )
        request.add("env" if name in presets or is_yaml(name) or misspelt else "env.id", name)
    elif callable(env):
        if "resume" not in request.given:
            request.choices.setdefault("env", "custom")
    elif env is not None:
        raise _not_a_factory("her.train")
    elif not (request.given.keys() & {"resume", "env.id"} or "env" in request.choices):
        raise HerError("her.train needs a preset, a Gymnasium id or a factory, or else resume=DIR.")


def _not_a_factory(caller: str) -> HerError:
    return HerError(
        f"{caller} needs several environments. Pass a function that makes one, such as "
        "`lambda: MyEnv()`, or a Gymnasium id."
    )


def _plain(value: Any) -> Any:
    """A value as YAML would hold it."""
    if isinstance(value, Mapping):
        return {_plain(key): _plain(entry) for key, entry in value.items()}
    if isinstance(value, list | tuple | range):
        return [_plain(entry) for entry in value]
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if callable(value) and not isinstance(value, type | FunctionType):
        raise HerError(
            f"A setting cannot hold {value!r}. Give a class, or a function that `def` made."
        )
    return name_of(value) if isinstance(value, type | FunctionType) else value
