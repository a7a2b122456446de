"""From settings to a problem: make the task, probe the environment, decide, and set the task up."""

import contextlib
from dataclasses import replace

import torch
from pydantic import TypeAdapter

from her.app import goal_mapping, objects
from her.app.earlier import Origin, Resumed
from her.app.environment import allowed_actions
from her.app.goal_mapping import KEY
from her.app.opening import Opened, make_task, open_wrapped, with_found_goals, wrapped
from her.app.probing import (
    conflict_of_instances,
    probe_or_recall,
)
from her.app.problem import FromPython, Problem
from her.core.errors import HerError
from her.core.needs import Need
from her.core.spec import EnvSpec
from her.envs.shortcut import add_shortcut
from her.kernels import library
from her.probe import autos
from her.probe.decision import Basis, Decision
from her.probe.facts import measure
from her.probe.resolve import applied, decide_autos, resolve, undoing
from her.probe.sharing import Conflict
from her.probe.situation import Situation
from her.replay.goals import Hindsight
from her.settings.schema import Settings
from her.store.run_folder import RunFolder
from her.system.devices import claim_gpu
from her.system.machine import Machine
from her.system.parallel import Parallel
from her.system.signals import interrupting_signals
from her.system.step_times import is_slow
from her.tasks.base import TaskContext
from her.tasks.placing import Placing

# What a resumed run takes from its spec, since an unseeded environment may show less now.
KEPT_ON_RESUME = (
    *("horizon", "seen_length", "success_key", "o_dtype", "ag_in_o", "goal_spread"),
    *("nonpositive_values", "holds_actions", "objects"),
)
# A policy keeps its inputs, though a sensor's noise may now hide that `o` has a copy of `ag`.
KEPT_FROM_ORIGIN = "ag_in_o", "holds_actions"
ONE_INSTANCE = Decision(
    {"env.real": True}, "a second instance fails, in another process too", Basis.FACTS
)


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
    task, settings = make_task(settings, from_python.task)
    gpu = claim_gpu(settings.device, parallel.rank_on_host)
    if settings.env.real:
        _prepare_for_a_robot(parallel, resources)
    closer = resources.enter_context(contextlib.ExitStack())
    opened = open_wrapped(settings, task, from_python, origin, closer)
    shortcut = add_shortcut(opened.env) if settings.env.shortcut else None  # the probe times steps
    if resumed:
        earlier = RunFolder(settings.resume or ""), resumed.spec
    stream = resumed.spec.probe_stream if resumed else EnvSpec.probe_stream
    data, tap = probe_or_recall(opened, earlier, stream, parallel, learns=not played)
    conflict = conflict_of_instances(
        tap or opened.env, data, opened.make_env, opened.settings, parallel, resources
    )
    if conflict and conflict.exclusive:
        _prepare_for_a_robot(parallel, resources)
        opened, conflict = opened.deciding([ONE_INSTANCE]), None
    may_guess = may_guess and not settings.resume
    if opened.settings.env.goal == "auto":
        opened = with_found_goals(opened, data.spec, may_guess, parallel)
        data, tap = (
            probe_or_recall(opened, None, stream, parallel) if opened.mapping else (data, tap)
        )
    elif more := goal_mapping.completed(opened.plain[1], opened.settings.env, parallel):
        opened = opened.deciding(more)  # only now is it known that this is no robot
        opened = wrapped(opened.settings, opened.task, opened.plain, opened.decisions)
        data, tap = probe_or_recall(opened, None, stream, parallel)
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


def _prepare_for_a_robot(parallel: Parallel, resources: contextlib.ExitStack) -> None:
    if parallel.size > 1:
        raise HerError("One real robot cannot serve several ranks. Run it without mpirun.")
    resources.enter_context(interrupting_signals())


def _spec(
    probed: EnvSpec,
    opened: Opened,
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
