"""From settings to the task, and the first environment in all of its wrappers."""

import contextlib
from typing import NamedTuple

from her.app import goal_mapping
from her.app.earlier import Origin
from her.app.environment import for_sentences, open_environment
from her.app.problem import FromPython
from her.core import registry
from her.core.components import Named, Section
from her.core.errors import HerError
from her.core.goal_map import GoalMap
from her.core.spec import EnvSpec
from her.core.validation import validate
from her.envs.make import Env, EnvFactory, Wrapped
from her.envs.mapped_goals import MappedGoals, WithMappedGoals
from her.envs.vector_view import FirstOf
from her.probe.decision import Decision
from her.probe.resolve import applied
from her.settings.schema import Settings
from her.system.parallel import Parallel
from her.tasks.base import Task


class Opened(NamedTuple):
    """An environment in the wrappers that its settings and its task call for."""

    settings: Settings
    task: Task
    make_env: Wrapped
    env: Env
    mapping: GoalMap | None
    decisions: list[Decision]  # those that `settings` already hold
    plain: tuple[EnvFactory, Env]  # without those wrappers

    def deciding(self, more: list[Decision]) -> "Opened":
        return self._replace(settings=applied(self.settings, more), decisions=self.decisions + more)


def make_task(settings: Settings, given: Task | None) -> tuple[Task, Settings]:
    """An object's own settings join the run's, so that rules can read and change them."""
    if given is None:
        return registry.build("task", settings.task), settings
    own, asked = getattr(given, "settings", None), settings.task.given
    asked.pop("class_name", None)
    if "from_python" in asked and not settings.resume:  # for the labels of plots
        named = settings.task.model_dump() | {"class_name": type(given).__name__}
        settings = settings.model_copy(update={"task": Named(**named)})
    if isinstance(own, Section) and asked.pop("from_python", False):
        given.settings = validate(type(own), own.model_dump() | asked, "task.")
        joined = settings.task.model_dump() | given.settings.model_dump(mode="json")
        settings = settings.model_copy(update={"task": Named(**joined)})
    return given, settings


def open_wrapped(
    settings: Settings,
    task: Task,
    from_python: FromPython,
    origin: Origin | None,
    resources: contextlib.ExitStack,
) -> Opened:
    make_env, env = open_environment(settings.env, from_python.make_env)
    resources.callback(env.close)
    if settings.env.real and isinstance(env, FirstOf):
        raise HerError("env.real=true needs one environment, and this is a VectorEnv. Give one.")
    decisions = []
    if from_python.task is None and (language := for_sentences(env, settings, task)):
        settings, decisions = applied(settings, [language]), [language]
        task = registry.build("task", settings.task)
    if origin and settings.env.goal == "auto":
        decisions.append(goal_mapping.inherited(origin.spec.goal_map))
    settings = applied(settings, decisions) if decisions else settings
    goal_mapping.undecided(settings.env)  # a robot is refused before it moves
    return wrapped(settings, task, (make_env, env), decisions)


def wrapped(
    settings: Settings, task: Task, plain: tuple[EnvFactory, Env], decisions: list[Decision]
) -> Opened:
    make_env, env = plain
    if mapping := goal_mapping.read_mapping(env, settings.env):
        make_env, env = WithMappedGoals(make_env, mapping), MappedGoals(env, mapping)
    wrap = task.wrapper(env)
    if wrap and isinstance(env, FirstOf):
        raise HerError(f"task={settings.task.name} wraps single environments. Give it those.")
    env = wrap(env) if wrap else env
    return Opened(settings, task, Wrapped(make_env, wrap), env, mapping, decisions, plain)


def with_found_goals(
    opened: Opened,
    probed: EnvSpec,
    may_guess: bool,
    parallel: Parallel,
) -> Opened:
    """Decide `env.goal=auto`. Only a success flag can keep a mapping in check."""
    env, make_env = opened.env, opened.make_env
    reason = goal_mapping.why_no_search(env, probed, opened.settings, opened.task)
    if not reason and (make_env.wrap or not may_guess):
        reason = "the environment is to stay as it is"
    if reason or not probed.success_key:
        return opened.deciding([goal_mapping.unmapped(reason or "info reports no success")])
    opened = opened.deciding(goal_mapping.searched(env, probed, opened.settings.env, parallel))
    if not (mapping := goal_mapping.read_mapping(env, opened.settings.env)):
        return opened
    mapped = Wrapped(WithMappedGoals(make_env, mapping), None)  # it takes over the probe's spares
    return opened._replace(make_env=mapped, env=MappedGoals(env, mapping), mapping=mapping)
