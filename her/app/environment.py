"""From the settings under `env` to a factory, and its first environment."""

import logging
from dataclasses import replace

import gymnasium as gym

from her.core import registry
from her.core.actions import Actions
from her.core.errors import HerError
from her.core.imports import find_class, find_reward_function
from her.core.needs import Need
from her.core.nested import dotted
from her.envs.instructions import longest_sentence
from her.envs.make import Env, EnvFactory, Registered, WithWrappers
from her.envs.pixels import Pixels
from her.envs.rendering import has_display, prepare_offscreen
from her.envs.spaces import text_keys
from her.envs.vector_view import AsOne, FirstOf
from her.probe.decision import Basis, Decision
from her.settings.schema import EnvSettings, Settings
from her.tasks.base import Task

log = logging.getLogger(__name__)

VECTOR_SIZE = 16  # of an id's `VectorEnv`, unless env.num_envs is set


def open_environment(given: EnvSettings, make_env: EnvFactory | None) -> tuple[EnvFactory, Env]:
    """`make_env` is the user's own, if any. A `VectorEnv` comes as a view of its first."""
    if make_env is None and given.id is None:
        raise HerError(
            "No environment is named. Give env.id=ID or a preset; a run that her.train made "
            "from a factory needs that factory again."
        )
    kwargs = dict(given.kwargs)
    if kwargs.get("render_mode") == "human" and not has_display():
        log.warning("There is no display, so render_mode=human is left out.")
        del kwargs["render_mode"]
    classes = [find_class(w.name, gym.Wrapper, "gymnasium.Wrapper") for w in given.wrappers]
    if any(issubclass(wrapper, Pixels) for wrapper in classes) and not given.vector:
        prepare_offscreen()
        kwargs.setdefault("render_mode", "rgb_array")
    size = VECTOR_SIZE if given.num_envs == "auto" else given.num_envs
    make_env = make_env or Registered(str(given.id), kwargs, given.vector, size)
    if given.wrappers:
        arguments = [wrapper.given for wrapper in given.wrappers]
        make_env = WithWrappers(make_env, list(zip(classes, arguments, strict=True)))
    reward = find_reward_function(given.compute_reward) if given.compute_reward else None
    env = make_env()
    is_vector = isinstance(env, gym.vector.VectorEnv)
    if not (is_vector or hasattr(env, "has_wrapper_attr")):
        raise HerError(
            f"The factory returned {env!r}. It must return one gymnasium.Env or VectorEnv."
        )
    if not (is_vector or reward):
        return make_env, env
    as_one = AsOne(make_env, reward)
    return as_one, as_one.adapt(env)


def for_sentences(env: Env, settings: Settings, task: Task) -> Decision | None:
    """`task=language` in place of the default task, which cannot read an observation's text."""
    given, space = settings.env, getattr(env, "observation_space", None)
    if not isinstance(space, gym.spaces.Dict) or given.goal_key in space.spaces:
        return None
    keys = [key for key in text_keys(space) if key in (given.observation_keys or [key])]
    if len(keys) != 1 or Need.UNCHANGED_REWARD not in task.provides or isinstance(env, FirstOf):
        return None
    language = registry.find("task", "language")
    limit = max(language.Settings().max_words, 2 * longest_sentence(env, keys[0]))
    defaults = {k: v for k, v in dotted(language.defaults).items() if not settings.is_chosen(k)}
    values = {"task": "language", "task.instruction_key": keys[0], "task.max_words": limit}
    return Decision(values | defaults, f"'{keys[0]}' is text", Basis.FACTS)


def allowed_actions(given: EnvSettings, declared: Actions) -> Actions:
    """The environment's actions, within the user's bounds on their size and their change."""
    change = given.max_action_change
    if change is None or declared.classes:
        return declared.scaled(given.action_scale)
    changes = change if isinstance(change, list) else [change] * declared.width
    if len(changes) != declared.width:
        raise HerError(
            f"env.max_action_change has {len(changes)} numbers, and an action {declared.width}. "
            "Give one for all entries, or one for each."
        )
    return replace(declared.scaled(given.action_scale), max_change=tuple(changes))
