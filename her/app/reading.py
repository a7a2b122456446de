"""From settings to a problem: make the task, probe the environment, decide, and set the task up."""

import contextlib
from dataclasses import replace
from functools import partial
from itertools import islice
from typing import NamedTuple

import gymnasium as gym
import torch
from pydantic import TypeAdapter

from her.app import goal_mapping, objects
from her.app.environment import allowed_actions, for_sentences, open_environment
from her.app.goal_mapping import KEY
from her.app.problem import FromPython, Problem
from her.core import registry
from her.core.components import Named, Section
from her.core.errors import HerError
from her.core.needs import Need
from her.core.spec import EnvSpec, GoalMap
from her.core.validation import validate
from her.envs.make import Env, EnvFactory, Wrapped
from her.envs.mapped_goals import MappedGoals, WithMappedGoals
from her.envs.shortcut import add_shortcut
from her.envs.spaces import Keys, refuse_nested_goals
from her.envs.tap import Tap
from her.envs.vector_view import FirstOf
from her.kernels import library
from her.probe import autos
from her.probe.decision import Basis, Decision
from her.probe.facts import Facts, measure
from her.probe.play import PROBED_EPISODES, ProbeData, play
from her.probe.recorded import from_episodes
from her.probe.resolve import applied, decide_autos, resolve, undoing
from her.probe.reward import shared_profile
from her.probe.sharing import Conflict, find_conflict
from her.probe.situation import Situation
from her.probe.vector_checks import check_vector
from her.probe.wrapper_memory import refuse_wrapper_with_memory
from her.replay.goals import Hindsight
from her.settings.schema import EnvSettings, GoalSettings, Settings
from her.store.journal import read_journal
from her.store.run_folder import RunFolder
from her.system.devices import claim_gpu
from her.system.machine import Machine
from her.system.parallel import Parallel
from her.system.signals import interrupting_signals
from her.system.step_times import is_slow
from her.tasks.base import Task, TaskContext
from her.tasks.placing import Placing
from her.training.ageing import CANNOT_FOLLOW

# What a resumed run takes from its spec, since an unseeded environment may show less now.
KEPT_ON_RESUME = (
    *("horizon", "seen_length", "success_key", "o_dtype", "ag_in_o", "goal_spread"),
    *("nonpositive_values", "holds_actions", "objects"),
)
# A policy keeps its inputs, though a sensor's noise may now hide that `o` has a copy of `ag`.
KEPT_FROM_ORIGIN = "ag_in_o", "holds_actions"
STORED_WITH = {KEY, objects.KEY, "env.action_repeat"}  # transitions depend on these
ONE_INSTANCE = Decision(
    {"env.real": True}, "a second instance fails, in another process too", Basis.FACTS
)


class Resumed(NamedTuple):
    """What a run that is being resumed had found and decided."""

    spec: EnvSpec
    facts: Facts | None
    decisions: list[Decision]
    generation: int = 0
    dropped: Decision | None = None  # undoes a refuted guess, and has yet to be applied

    @property
    def has_new_agent(self) -> bool:
        return bool(self.dropped and "agent" in self.dropped.values)

    @property
    def starts_over(self) -> bool:
        """Whether the stored transitions rest on the dropped guess, and so are of no more use."""
        return bool(self.dropped and self.dropped.values.keys() & STORED_WITH)


class Origin(NamedTuple):
    """Of the policy in `init_from`."""

    had_critic: bool
    spec: EnvSpec


class _Opened(NamedTuple):
    """An environment in the wrappers that its settings and its task call for."""

    settings: Settings
    task: Task
    make_env: Wrapped
    env: Env
    mapping: GoalMap | None
    decisions: list[Decision]  # those that `settings` already hold
    plain: tuple[EnvFactory, Env]  # without those wrappers

    def deciding(self, more: list[Decision]) -> "_Opened":
        return self._replace(settings=applied(self.settings, more), decisions=self.decisions + more)


def read_problem(
    settings: Settings,
    parallel: Parallel,
    resources: contextlib.ExitStack,
    from_python: FromPython = FromPython(),  # noqa: B008
    resumed: Resumed | None = None,
    may_guess: bool = True,
    earlier: tuple[RunFolder, EnvSpec] | None = None,
    origin: Origin | None = None,
    played: EnvSpec | None = None,
) -> Problem:
    """Every rank gets what rank 0 found. `earlier` is a run in this very environment, and `played`
    the spec of a policy that is only to be played here.
    """
    task, settings = _task(settings, from_python.task)
    gpu = claim_gpu(settings.device, parallel.rank_on_host)
    if settings.env.real:
        _prepare_for_a_robot(parallel, resources)
    closer = resources.enter_context(contextlib.ExitStack())
    opened = _open(settings, task, from_python, origin, closer)
    shortcut = add_shortcut(opened.env) if settings.env.shortcut else None  # the probe times steps
    if resumed:
        earlier = RunFolder(settings.resume or ""), resumed.spec
    stream = resumed.spec.probe_stream if resumed else EnvSpec.probe_stream
    data, tap = _probed(opened, earlier, stream, parallel, learns=not played)
    conflict = _conflict(
        tap or opened.env, data, opened.make_env, opened.settings, parallel, resources
    )
    if conflict and conflict.exclusive:
        _prepare_for_a_robot(parallel, resources)
        opened, conflict = opened.deciding([ONE_INSTANCE]), None
    may_guess = may_guess and not settings.resume
    if opened.settings.env.goal == "auto":
        opened = _with_found_goals(opened, data.spec, may_guess, parallel)
        data, tap = _probed(opened, None, stream, parallel) if opened.mapping else (data, tap)
    elif more := goal_mapping.completed(opened.plain[1], opened.settings.env, parallel):
        opened = opened.deciding(more)  # only now is it known that this is no robot
        opened = _wrapped(opened.settings, opened.task, opened.plain, opened.decisions)
        data, tap = _probed(opened, None, stream, parallel)
    settings, task, env = opened.settings, opened.task, opened.env
    kept = None if resumed and resumed.starts_over else resumed
    spec = _spec(data.spec, opened, kept, origin, conflict)

    sparse_at = settings.task.given.get("sparse_at")
    facts = parallel.broadcast(measure(env, spec, data, sparse_at) if parallel.rank == 0 else None)
    assert facts
    if kept and kept.facts:
        facts = replace(kept.facts, vector_size=facts.vector_size)
    kernels = library.common(parallel)
    seconds = data.step_seconds
    slow = parallel.broadcast(
        parallel.rank == 0 and is_slow(f"{env} {settings.env.kwargs}", seconds)
    )
    machine = Machine(parallel.rank, parallel.size, parallel.cores(), gpu, kernels, seconds, slow)
    had_critic = bool(origin and origin.had_critic)
    asked = Situation(settings, facts, machine, frozenset(task.provides), had_critic)
    if not kept:
        scene, trained = objects.Scene(asked, env, spec, data), origin.spec if origin else played
        made = objects.decide(scene, trained, may_guess) if parallel.rank == 0 else (None, [])
        found_objects, more = parallel.broadcast(made)
        opened, spec = opened.deciding(more), replace(spec, objects=found_objects)
        facts = replace(facts, lifts_objects=bool(found_objects and found_objects.are_lifted))
        settings, asked = opened.settings, replace(asked, settings=opened.settings, facts=facts)
    # A guess is tried in episodes of its own, and dropping it opens the environment anew.
    situation, decisions = resolve(asked, may_guess and not settings.env.real)
    if (repeat := situation.settings.env.repeat) != spec.action_repeat:
        spec = replace(spec, action_repeat=repeat, holds_actions=True)
    undone = undoing(decisions, asked)
    found = [
        replace(d, fallback=undone | {d.on_trial: "none"}) if d.on_trial else d
        for d in opened.decisions
    ]

    problem = Problem(
        situation=situation,
        decisions=found + decisions,
        stored=settings,
        from_python=from_python,
        make_env=opened.make_env,
        env=env,
        spec=spec,
        play=data,
        task=task,
        parallel=parallel,
        resources=resources,
        generation=resumed.generation if resumed else 0,
        conflict=conflict,
        shortcut=shortcut,
        tap=tap if settings.env.real else None,
        close_env=closer.close,
    )
    return _with_lasting_decisions(_set_up(problem), resumed)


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


def _probed(
    opened: _Opened,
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


def _task(settings: Settings, given: Task | None) -> tuple[Task, Settings]:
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


def _open(
    settings: Settings,
    task: Task,
    from_python: FromPython,
    origin: Origin | None,
    resources: contextlib.ExitStack,
) -> _Opened:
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
    return _wrapped(settings, task, (make_env, env), decisions)


def _wrapped(
    settings: Settings, task: Task, plain: tuple[EnvFactory, Env], decisions: list[Decision]
) -> _Opened:
    make_env, env = plain
    if mapping := goal_mapping.read_mapping(env, settings.env):
        make_env, env = WithMappedGoals(make_env, mapping), MappedGoals(env, mapping)
    wrap = task.wrapper(env)
    if wrap and isinstance(env, FirstOf):
        raise HerError(f"task={settings.task.name} wraps single environments. Give it those.")
    env = wrap(env) if wrap else env
    return _Opened(settings, task, Wrapped(make_env, wrap), env, mapping, decisions, plain)


def _with_found_goals(
    opened: _Opened,
    probed: EnvSpec,
    may_guess: bool,
    parallel: Parallel,
) -> _Opened:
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


def _prepare_for_a_robot(parallel: Parallel, resources: contextlib.ExitStack) -> None:
    if parallel.size > 1:
        raise HerError("One real robot cannot serve several ranks. Run it without mpirun.")
    resources.enter_context(interrupting_signals())


def _tap(env: Env, given: EnvSettings) -> Tap | None:
    """Any single environment may turn out to be a real robot."""
    if isinstance(env, FirstOf) or not isinstance(env, gym.Env):
        return None
    has_limits = given.real or given.max_action_change or given.action_scale < 1
    allowed = partial(allowed_actions, given) if has_limits else None
    return Tap(env, allowed, given.repeat, given.real)


def _conflict(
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


def _spec(
    probed: EnvSpec,
    opened: _Opened,
    resumed: Resumed | None,
    origin: Origin | None,
    conflict: Conflict | None,
) -> EnvSpec:
    given = opened.settings.env
    return replace(
        probed,
        actions=allowed_actions(given, probed.actions),
        history=opened.settings.history,
        action_repeat=given.repeat,
        task_goal_width=opened.task.goal_width,
        own_process=bool(conflict) and given.workers != 0,
        goal_map=opened.mapping,
        **{name: getattr(resumed.spec, name) for name in KEPT_ON_RESUME if resumed},
        **{name: getattr(origin.spec, name) for name in KEPT_FROM_ORIGIN if origin},
    )


def _set_up(problem: Problem) -> Problem:
    """Give the task its decided settings, set it up, and decide what depends on the result."""
    task, settings, spec = problem.task, problem.settings, problem.spec
    decided = {k: v for k, v in settings.task.given.items() if f"task.{k}" in settings.fitted}
    if decided:
        task.settings = task.settings.model_copy(update=decided)
    if Need.NONPOSITIVE_VALUES in problem.situation.needs:
        spec = replace(spec, nonpositive_values=True)
    torch.manual_seed(settings.seed)  # for initial weights
    rng = problem.rng("learning")
    spec = task.setup(
        spec, TaskContext(problem.env, problem.play, problem.gamma, problem.parallel, rng)
    )
    if task.goal_task and task.goal_task.radius_check:
        task.goal_task.radius_check.corrects = KEY in settings.fitted
    if spec.objects and task.goal_task and (goals := problem.situation.facts.goals):
        placing = Placing(task.goal_task, spec.objects, goals, problem.play, problem.parallel)
        problem = replace(problem, placing=placing)
    holds = {
        Need.ANY_GOAL: task.has_goals and not spec.task_goal_width,
        Need.RELABELS: task.relabeller(Hindsight()) is not None,
        Need.DISTANCE_VALUES: task.metric_critic,
        Need.NONPOSITIVE_VALUES: task.reward_range[1] <= 0,
    }
    provides = problem.situation.task_provides.union(filter(holds.get, holds))
    situation, more = decide_autos(
        replace(problem.situation, task_provides=provides), autos.AFTER_SETUP
    )
    return replace(problem, spec=spec, situation=situation, decisions=problem.decisions + more)


def _with_lasting_decisions(problem: Problem, resumed: Resumed | None) -> Problem:
    """Add the decisions that last for the whole run to the settings that will be stored."""
    earlier = resumed.decisions if resumed else _decided_before_a_checkpoint(problem)
    kept = [made for made in earlier if made.basis is not Basis.START]
    new = [made for made in problem.decisions if made not in kept]
    stored = problem.stored
    if not stored.resume or (resumed and resumed.dropped):
        stored = applied(
            stored, [made for made in problem.decisions if made.basis is not Basis.START]
        )
    return replace(problem, stored=stored, decisions=kept + new)


def _decided_before_a_checkpoint(problem: Problem) -> list[Decision]:
    """A run that never saved starts over when it is resumed, with its guesses still on trial."""
    path, parallel = problem.stored.resume, problem.parallel
    stored = RunFolder(path).read_decisions() if path and parallel.rank == 0 else []
    return TypeAdapter(list[Decision]).validate_python(parallel.broadcast(stored))
