"""From a saved policy back to the problem that it was trained on."""

import contextlib
import functools
import inspect
import sys
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from her.app.problem import FromPython, Problem
from her.app.reading import read_problem
from her.core.components import Choice
from her.core.data import State
from her.core.errors import HerError
from her.core.imports import importing_only
from her.core.spec import EnvSpec
from her.envs.age import Age, set_numbers
from her.nn.actor import Actor
from her.policy import PolicyFile
from her.settings.schema import OtherEnv, Settings
from her.settings.stored import from_stored
from her.store.run_folder import RunFolder
from her.system.parallel import Parallel

# Playing needs none of the other settings, such as those that name the agent's code or a GPU.
FOR_PLAYING = (
    *("env", "pool", "task", "seed", "steps", "gamma", "lookahead"),
    *("frame_stack", "history", "ignored_goal_entries"),
)
RESET_OPTIONS = "her.envs.disturbances:ResetOptions"
MAPPED = "achieved", "desired", "hidden", "previous", "effector"  # these shape a policy's inputs


def reopen(
    saved: State,
    actor: Actor,
    resources: contextlib.ExitStack,
    other: OtherEnv | None = None,
    from_python: FromPython = FromPython(),  # noqa: B008
    for_tests: bool = False,
) -> Problem:
    """With `other`, the same task in another environment, or in this one with other arguments.

    If that has another number of objects, `actor` is given their views.
    """
    trained = from_stored(saved["settings"])
    settings = Settings(**{key: getattr(trained, key) for key in FOR_PLAYING})
    settings.env.image_keys = [entry.name for entry in actor.spec.observations.images]
    if settings.env.privileged_keys and not actor.spec.privileged_width:
        keys = (str(entry.path[0]) for entry in actor.spec.observations.o)
        settings.env.observation_keys, settings.env.privileged_keys = [*dict.fromkeys(keys)], []
    if other and other.id not in (None, settings.env.id):
        settings.env.kwargs, settings.env.test_kwargs = {}, {}
    if other and other.real is not None:
        settings.env.real = other.real
    if other and other.success_at:
        settings.env.success_at = other.success_at
    if for_tests:
        settings, from_python = test_version(settings, from_python)
    if other:
        kept = settings.env.kwargs
        settings.env.id, settings.env.kwargs = other.id or settings.env.id, kept | other.kwargs
        is_longer = (other.max_path_length or 0) > actor.spec.horizon
        if is_longer and settings.env.id:  # gymnasium.make then replaces the registered limit
            settings.env.kwargs |= {"max_episode_steps": other.max_path_length} | other.kwargs
        settings.env.wrappers = [*settings.env.wrappers, *other.wrappers]
        if other.reset_options:
            options = {"name": RESET_OPTIONS, "options": other.reset_options}
            settings.env.wrappers.append(Choice.model_validate(options))
        settings.env.max_path_length = other.max_path_length or settings.env.max_path_length
    if "vocabulary" in settings.task.given and actor.spec.vocabulary:
        settings.task = settings.task.model_copy(update={"vocabulary": [*actor.spec.vocabulary]})
    earlier = None
    if isinstance(saved, PolicyFile) and not (other and (other.id or other.kwargs)):
        earlier = RunFolder(saved.path.parent.parent), actor.spec
    problem = read_problem(
        settings,
        Parallel(),
        resources,
        from_python,
        may_guess=False,
        earlier=earlier,
        played=actor.spec,
    )
    check_fit(actor.spec, problem.spec)
    if problem.placing and problem.spec.ag_width != actor.spec.ag_width:
        actor.spec, actor.views = problem.spec, problem.placing.views
    try:
        problem.task.load(saved["task"])
        if settings.env.id == trained.env.id:
            chosen = (trained.env.test_kwargs if for_tests else {}) | (
                other.kwargs if other else {}
            )
            grow_to(saved.get("age", {}), problem, chosen)
    except (KeyError, TypeError, ValueError, IndexError, AttributeError, RuntimeError) as error:
        raise HerError(
            "The checkpoint is damaged: the state of its task is incomplete or malformed. Restore "
            "it from a copy, or use another one."
        ) from error
    return problem


def grow_to(age: Age, problem: Problem, chosen: Mapping[str, Any]) -> None:
    """Give `problem` training's age, without the numbers that `chosen` arguments have set."""
    problem.age.update({k: v for k, v in age.items() if k.rpartition(".")[2] not in chosen})
    if problem.age:
        set_numbers(problem.env, problem.age)
        problem.env.reset(seed=0)


def test_version(settings: Settings, from_python: FromPython) -> tuple[Settings, FromPython]:
    """The settings and the factory with `env.test_kwargs` in force."""
    given, make_env = settings.env, from_python.make_env
    env = given.model_copy(update={"kwargs": given.kwargs | given.test_kwargs})
    if make_env and given.test_kwargs:
        try:
            inspect.signature(make_env).bind(**given.test_kwargs)
        except TypeError as error:
            raise HerError(f"The factory cannot take env.test_kwargs: {error}.") from error
        make_env = functools.partial(make_env, **given.test_kwargs)
    return settings.model_copy(update={"env": env}), replace(from_python, make_env=make_env)


def guard_of(settings: Settings, parallel: Parallel) -> contextlib.AbstractContextManager[None]:
    """A resumed run's settings come from a file. Other ranks may import what rank 0 may, or has."""
    allowed = None
    if settings.resume and parallel.rank == 0:
        allowed = RunFolder(settings.resume).allowed_modules(settings.trust)
        allowed = None if allowed is None else allowed | sys.modules.keys()
    return importing_only(parallel.broadcast(allowed), settings.resume or "")


def check_fit(trained: EnvSpec, found: EnvSpec) -> None:
    def sizes(spec: EnvSpec) -> dict[str, object]:
        return {
            "list of images": [
                (e.name, e.shape, e.dtype, e.stack) for e in spec.observations.images
            ],
            "setting for objects": "a list" if spec.objects else "none",
            "observation size": spec.for_networks.o_width,
            "goal size": spec.for_networks.g_width,
            "action size": spec.actions.width,
            "number of discrete actions": spec.actions.classes,
            "shape of a discrete action": spec.actions.shape if spec.actions.classes else (),
            "range of actions, after any env.action_scale,": _action_range(spec),
            "env.action_repeat": spec.action_repeat,
            "history": spec.history,
            **{f"env.goal.{name}": getattr(spec.goal_map, name, None) for name in MAPPED},
            "number of privileged entries": spec.privileged_width,
            "vocabulary": spec.vocabulary[1:],
        }

    for name, size in sizes(trained).items():
        if size != sizes(found)[name]:
            raise HerError(
                f"The policy does not fit this environment: its {name} is {size}, and the "
                f"environment's is {sizes(found)[name]}. Use one like the one it was trained on."
            )


def _action_range(spec: EnvSpec) -> str:
    """Rounded, since a space's type may differ."""
    low, high = (", ".join(f"{x:.5g}" for x in bound + 0.0) for bound in spec.actions.bounds)
    return f"[{low}] to [{high}]"
