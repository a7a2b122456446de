"""Running the probe on an opened environment, and on a second instance beside it."""

import contextlib
from dataclasses import replace
from functools import partial
from itertools import islice

import gymnasium as gym

from her.app.environment import allowed_actions
from her.app.opening import Opened
from her.core import registry
from her.core.errors import HerError
from her.core.needs import Need
from her.core.spec import EnvSpec
from her.envs.make import Env, Wrapped
from her.envs.spaces import Keys, refuse_nested_goals
from her.envs.tap import Tap
from her.envs.vector_view import FirstOf
from her.probe.play import PROBED_EPISODES, ProbeData, play
from her.probe.recorded import from_episodes
from her.probe.reward_probe import shared_profile
from her.probe.sharing import Conflict, find_conflict
from her.probe.vector_checks import check_vector
from her.probe.wrapper_memory import refuse_wrapper_with_memory
from her.settings.schema import EnvSettings, GoalSettings, Settings
from her.store.journal import read_journal
from her.store.run_folder import RunFolder
from her.system.parallel import Parallel
from her.tasks.base import Task
from her.training.ageing import CANNOT_FOLLOW


def probe(
    env: Env,
    settings: Settings,
    task: Task,
    parallel: Parallel,
    learns: bool = True,
    **options: int,
) -> ProbeData:
    """Random play, with the `options` that `play` takes, and the reward if the task reads it."""
    given, reads_reward = settings.env, Need.GOAL_REWARD in task.provides
    images = None if given.image_keys == "auto" else tuple(given.image_keys)
    if Need.CRITIC not in registry.find("agent", settings.agent.name).provides:
        images = ()  # nothing would train an encoder
    observation = tuple(given.observation_keys) if given.observation_keys else None
    names = given.goal_key, given.achieved_key, given.success_key
    privileged = tuple(dict.fromkeys(given.privileged_keys))
    keys = Keys(observation, *names, images, settings.frame_stack, privileged)
    is_mapped = isinstance(given.goal, GoalSettings)  # its wrapper has the usual keys
    keys = task.keys(Keys(success=given.success_key, images=()) if is_mapped else keys)
    if reads_reward and hasattr(env, "observation_space"):
        refuse_nested_goals(env.observation_space, keys)
    limit = min(filter(None, [given.max_path_length, task.time_limit]), default=None)
    data = play(env, keys, limit, budget=settings.steps if given.real else None, **options)
    data = replace(data, is_learned_from=learns)
    refuse_wrapper_with_memory(env, data.spec)
    if isinstance(env, FirstOf):
        check_vector(env.batched, data.spec, env.reward_is_wrapped)
    return _with_reward(env, data.shared(parallel), settings, task, parallel)


def probe_or_recall(
    opened: Opened,
    earlier: tuple[RunFolder, EnvSpec] | None,
    stream: int,
    parallel: Parallel,
    learns: bool = True,
) -> tuple[ProbeData, Tap | None]:
    settings, task, env = opened.settings, opened.task, opened.env
    tap = _tap(env, settings.env)
    if settings.env.real and earlier and (recorded := _recorded_probe(env, *earlier)):
        return _with_reward(env, recorded, settings, task, parallel), tap
    return probe(tap or env, settings, task, parallel, learns, stream=stream), tap


def _recorded_probe(env: Env, run: RunFolder, spec: EnvSpec) -> ProbeData | None:
    """A real robot's first episodes serve again, so that it need not move."""
    first = islice(read_journal(run, spec.observations), PROBED_EPISODES)
    episodes = [record.episode for _, record in first]
    return from_episodes(env, spec, episodes) if episodes else None


def _with_reward(
    env: Env, data: ProbeData, settings: Settings, task: Task, parallel: Parallel
) -> ProbeData:
    if isinstance(settings.env.goal, GoalSettings):  # the environment's own reward is not learned
        r = env.get_wrapper_attr("compute_reward")(data.steps.ag, data.before.g, {})
        data = replace(data, steps=data.steps._replace(r=r))
    if Need.GOAL_REWARD in task.provides and data.spec.ag_width:
        profile = shared_profile(env, data, parallel)
        data = replace(data, reward=profile)
        has_replay = Need.REPLAY in registry.find("agent", settings.agent.name).provides
        if profile.drifts and (isinstance(env, FirstOf) or not has_replay):
            raise HerError(CANNOT_FOLLOW)
    return data


def _tap(env: Env, given: EnvSettings) -> Tap | None:
    """Any single environment may turn out to be a real robot."""
    if isinstance(env, FirstOf) or not isinstance(env, gym.Env):
        return None
    has_limits = given.real or given.max_action_change or given.action_scale < 1
    allowed = partial(allowed_actions, given) if has_limits else None
    return Tap(env, allowed, given.repeat, given.real)


def conflict_of_instances(
    env: Env,
    data: ProbeData,
    make_env: Wrapped,
    settings: Settings,
    parallel: Parallel,
    resources: contextlib.ExitStack,
) -> Conflict | None:
    if settings.env.real:
        return None
    found = find_conflict(env, data, make_env, resources) if parallel.rank == 0 else None
    conflict = parallel.broadcast(found)
    if conflict and isinstance(env, FirstOf):
        raise HerError(f"{conflict.cause} A run needs three independent vector environments.")
    if conflict and conflict.exclusive:
        if settings.resume or settings.is_chosen("env.real"):
            raise HerError(
                "The environment allows only one instance, in any process. Start a run with "
                "env.real=true, or end the program that holds the others."
            )
    elif conflict and conflict.fatal and settings.env.workers == 0:
        raise HerError(f"{conflict.cause} Leave out env.workers=0, so that each gets a process.")
    return conflict
