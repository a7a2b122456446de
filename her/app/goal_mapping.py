"""From `env.goal` to a mapping of the goals, and the decisions behind it."""

from dataclasses import replace
from typing import Any

import gymnasium as gym

from her.core import registry
from her.core.errors import HerError
from her.core.goal_map import GoalMap
from her.core.needs import MAX_ENTRIES, Need
from her.core.nested import Nested
from her.core.observations import Observations
from her.core.spec import EnvSpec
from her.envs import mapped_goals
from her.envs.make import Env, declared_limit
from her.envs.mapped_goals import INFO, columns, names
from her.envs.spaces import describe_actions, numeric_entries
from her.envs.vector_view import FirstOf
from her.probe.decision import Basis, Decision
from her.probe.flat_play import STEPS, FlatPlayer
from her.probe.goal_inputs import with_inputs
from her.probe.goal_search import Found, find_goals
from her.settings.schema import EnvSettings, GoalSettings, Settings
from her.system.parallel import Parallel
from her.tasks.base import Task

KEY = "env.goal"
INPUTS = {
    "hidden": "entries that depend on the goal, which the networks must not see",
    "previous": "pairs of an entry and its previous value, whose difference the networks see",
    "effector": "entries that move the object, whose offset from it the networks see",
}
# These name entries of the observation, or bound what may be played.
AS_IT_IS = "input_entries", "env.privileged_keys", "env.max_action_change", "env.compute_reward"


def why_no_search(env: Env, spec: EnvSpec, settings: Settings, task: Task) -> str | None:
    """What keeps `env.goal=auto` from looking for goals, given the probe's `spec`."""
    given, agent = settings.env, registry.find("agent", settings.agent.name)
    strategy = registry.find("goal_strategy", settings.replay_strategy.name)
    values = settings.model_dump() | {f"env.{k}": v for k, v in given.model_dump().items()}
    declared = [key for key in ("symmetry", "guide") if values[key] not in ("auto", [], None)]
    declared += [key for key in (*AS_IT_IS, "translations", "crashes") if values[key]]
    obstacles = {
        "the observation names its goals": any(
            entry.path[:1] == (given.goal_key,)
            for entry in spec.observations.o + spec.observations.g
        ),
        f"task={settings.task.name} has rewards of its own": Need.UNCHANGED_REWARD
        not in task.provides,
        "the run relabels no goals": not settings.replay_k
        or Need.NEW_GOALS not in strategy.provides
        or Need.REPLAY not in agent.provides,
        "the run learns from recorded rewards": settings.dataset or settings.demos,
        "a real robot is spared the search": given.real,
        "the environment is a VectorEnv": isinstance(env, FirstOf),
        "the observation has images": spec.observations.images,
        f"the observation has over {MAX_ENTRIES} entries": spec.o_width > MAX_ENTRIES,
        f"{', '.join(declared)} is set": declared,
        "fit_defaults=false": not settings.fit_defaults,
    }
    return next(filter(obstacles.get, obstacles), None)


def searched(env: Env, spec: EnvSpec, given: EnvSettings, parallel: Parallel) -> list[Decision]:
    """The decisions of `env.goal=auto`. Goals in `info` are not taken: a policy gets no `info`."""
    found = _search(env, given, _layout(env, given), spec) if parallel.rank == 0 else None
    if not (outcome := parallel.broadcast(found and (*found[:2], found.play.has_penalties))):
        return [unmapped("no distance between entries explains its successes or its reward")]
    mapping, reason, has_penalties = outcome
    if has_penalties:
        typed = Decision({KEY: as_setting(mapping)}, "", Basis.GUESS).as_typed
        return [unmapped(f"the reward has penalties, which '{typed}' would leave unlearned")]
    reason += " Reaching it replaces the environment's reward, unless env.goal=none."
    guess = Decision({KEY: as_setting(mapping)}, reason, Basis.GUESS, on_trial=KEY)
    why = "an object is left where the reward first pays, so that must be well within the radius"
    aim = [Decision({f"{KEY}.aim": mapping.aim}, why, Basis.FACTS)] if mapping.aim < 1 else []
    return [guess, *aim, *_input_decisions(mapping, list(INPUTS))]


def suggestion(env: Env, spec: EnvSpec, given: EnvSettings) -> str | None:
    """For `her check`: a mapping that the run does not take by itself."""
    layout, why = _layout(env, given), "The environment reports no success"
    found = None if spec.success_key else _search(env, given, layout, spec)
    arrays = () if found else tuple(e for e in mapped_goals.info_arrays(env) if e.width > 1)
    if arrays and (layout := replace(layout, info=arrays)).width <= MAX_ENTRIES:
        found, why = _search(env, given, layout, spec), "A saved policy would need info"
    if not found or (arrays and not mapped_goals.only_used_info(found.mapping).info):
        return None
    typed = Decision({KEY: as_setting(found.mapping)}, "", Basis.GUESS).as_typed
    return (
        f"{found.reason} {why}, so the run learns the environment's own reward. To reach such "
        f"goals with hindsight instead, give '{typed}'"
    )


def unmapped(reason: str) -> Decision:
    return Decision({KEY: "none"}, reason, Basis.FACTS)


def inherited(mapping: GoalMap | None) -> Decision:
    """A policy keeps its inputs."""
    if not mapping:
        return unmapped("the policy in init_from has no mapping")
    setting = as_setting(mapping) | {"aim": mapping.aim}
    setting |= {name: _listed(getattr(mapping, name)) for name in INPUTS}
    return Decision({KEY: setting}, "the policy in init_from has it", Basis.FACTS)


def undecided(given: EnvSettings) -> list[str]:
    """What the user's own mapping leaves `auto`. That is refused where actions must be gentle."""
    keys = [name for name in INPUTS if getattr(given.goal, name, None) == "auto"]
    if keys and (given.real or given.max_action_change):
        raise HerError(
            "Finding the entries that depend on the goal takes abrupt random actions. List them, "
            "as in env.goal.hidden=[] env.goal.previous=[] env.goal.effector=[]."
        )
    return keys


def completed(env: Env, given: EnvSettings, parallel: Parallel) -> list[Decision]:
    """The decisions for what is `undecided`."""
    mapping, keys = read_mapping(env, given), undecided(given)
    if not (mapping and keys):
        return []
    if parallel.rank == 0:
        player = _player(env, given, mapping, declared_limit(env) or STEPS, given.success_key)
        player.play_round()
        mapping = with_inputs(mapping, player.play_round())
    return _input_decisions(parallel.broadcast(mapping), keys)


def read_mapping(env: Env, given: EnvSettings) -> GoalMap | None:
    """The mapping that the settings hold, if any."""
    goal = given.goal
    if not isinstance(goal, GoalSettings):
        return None
    if isinstance(env, FirstOf) or given.privileged_keys or given.compute_reward:
        raise HerError(
            "env.goal cannot be used with a VectorEnv, env.compute_reward or env.privileged_keys. "
            "Leave one out, or give the environment a goal dictionary in a wrapper."
        )
    if bool(goal.offset) == bool(goal.achieved or goal.desired):
        raise HerError(
            "env.goal needs either `achieved` and `desired`, or `offset`. Give one form."
        )
    layout = _layout(env, given)
    if f"{INFO}." in str([goal.achieved, goal.desired, goal.offset]):
        layout = replace(layout, info=mapped_goals.info_arrays(env))
    achieved, desired = columns(layout, goal.offset or goal.achieved), columns(layout, goal.desired)
    inputs: dict[str, Any] = {name: getattr(goal, name) for name in INPUTS}
    inputs = {name: [] if value == "auto" else value for name, value in inputs.items()}
    observed = replace(layout, info=())
    mapping = replace(
        layout,
        achieved=achieved,
        desired=desired,
        radius=goal.radius,
        aim=goal.aim,
        shift=tuple(goal.shift),
        hidden=columns(observed, inputs["hidden"]),
        effector=columns(observed, inputs["effector"]),
        previous=tuple((i, j) for i, j in (columns(observed, x) for x in inputs["previous"])),
    )
    for name in ("desired", "shift", "effector"):
        width = len(getattr(mapping, name))
        if width != len(achieved) and (width or (name == "desired" and not goal.offset)):
            raise HerError(
                f"env.goal.{name} has {width} entries, and the achieved goal {len(achieved)}. "
                "Give both equally many."
            )
    if len(set(achieved)) < len(achieved):
        raise HerError("env.goal names an entry of the achieved goal twice. Correct one.")
    if set(achieved) & set(desired):
        raise HerError("env.goal has an entry in both `achieved` and `desired`. Correct one.")
    return mapped_goals.only_used_info(mapping)


def as_setting(mapping: GoalMap) -> Nested:
    """Without the `aim` and the `INPUTS`."""
    achieved, desired = names(mapping, mapping.achieved), names(mapping, mapping.desired)
    setting: Nested = {"achieved": achieved, "desired": desired}
    setting = {"offset": achieved} if mapping.is_offset else setting
    return (
        setting
        | {"radius": mapping.radius}
        | ({"shift": [*mapping.shift]} if mapping.shift else {})
    )


def _input_decisions(mapping: GoalMap, chosen: list[str]) -> list[Decision]:
    return [
        Decision({f"{KEY}.{name}": _listed(getattr(mapping, name))}, INPUTS[name], Basis.FACTS)
        for name in chosen
    ]


def _listed(values: tuple[Any, ...]) -> list[Any]:
    return [list(value) if isinstance(value, tuple) else value for value in values]


def _layout(env: Env, given: EnvSettings) -> GoalMap:
    if not isinstance(getattr(env, "observation_space", None), gym.Space):
        raise HerError("The environment has no observation_space. Set one, from gymnasium.spaces.")
    return GoalMap(numeric_entries(env.observation_space, given.observation_keys))


def _search(env: Env, given: EnvSettings, layout: GoalMap, spec: EnvSpec) -> Found | None:
    found = find_goals(_player(env, given, layout, spec.horizon, spec.success_key))
    return found and found._replace(mapping=with_inputs(found.mapping, found.play))


def _player(
    env: Env, given: EnvSettings, layout: GoalMap, horizon: int, success_key: str | None
) -> FlatPlayer:
    actions = describe_actions(env.action_space).scaled(given.action_scale)
    horizon = min(horizon, given.max_path_length or horizon)
    return FlatPlayer(
        env, EnvSpec(Observations(layout.observation), actions, horizon, success_key), layout
    )
