"""Settings that the user gave, and that have no effect on this run."""

from collections.abc import Iterator

from her.app.goal_checks import goal_is_an_object
from her.app.problem import Problem
from her.core import registry
from her.core.nested import dotted, is_under
from her.replay.goals import Hindsight
from her.settings.schema import Settings

GOALS = ("replay_strategy", "replay_k", "real_goal_share", "goal_noise", "ignored_goal_entries")
EXPLORATION = ("noise_eps", "random_eps", "random_hold", "warmup_steps")
COLLECTION = ("cycle_steps", "overlap", "max_steps_per_update", "discard_incomplete", "buffer_size")
REPLAY = ("n_batches", "batch_size", "sample_rows", "priority_share", "n_step", "polyak")
SCHEDULES = ("policy_average", "lr_halves_at")


def unused_settings(problem: Problem) -> list[str]:
    """One sentence for each reason."""
    typed, by_reason = list(problem.settings.typed), dict[str, list[str]]()
    for keys, reason in _without_effect(problem):
        for key in [key for key in typed if any(is_under(key, other) for other in keys)]:
            by_reason.setdefault(reason, []).append(key)
            typed.remove(key)
    return [
        f"{', '.join(keys)} {'has' if len(keys) == 1 else 'have'} no effect: {reason}."
        for reason, keys in by_reason.items()
    ]


def overridden_defaults(given: Settings) -> list[str]:
    """Defaults of a plug-in that a preset or a recipe has replaced."""
    held, notes = dotted(given.model_dump(mode="json")), []
    for kind, name in (("agent", given.agent.name), ("task", given.task.name)):
        if name in registry.KINDS[kind].built_in or given.resume:
            continue
        for key, value in dotted(registry.find(kind, name).defaults).items():
            if key not in given.typed and held.get(key, value) != value:
                notes.append(
                    f"{name} has the default {key}={value}, but this run has {held[key]}, since "
                    f"presets and recipes come first. To keep the default, give {key}={value}."
                )
    return notes


def _without_effect(problem: Problem) -> Iterator[tuple[tuple[str, ...], str]]:
    given, spec = problem.settings, problem.spec
    agent, held = given.agent, dotted(given.model_dump())
    for group, choice in (("agent", agent), ("task", given.task)):
        dropped = (k for k in given.typed if is_under(k, group))
        dropped = (k for k in dropped if ".".join(k.split(".")[:2]) not in _sections(held))
        yield tuple(dropped), f"{group}={choice.name} has no such setting"
    if agent.name in ("es", "reinforce"):
        keys = (*GOALS, *EXPLORATION, *COLLECTION, *REPLAY, *SCHEDULES)
        yield keys, f"agent={agent.name} has no replay buffer, and explores in its own way"
    if agent.name == "servo":
        yield ("gamma", "lookahead", "polyak"), "agent=servo has no critic"
    if agent.name == "es":
        yield ("gamma", "lookahead"), "agent=es does not discount"
    if agent.name == "auto" and spec.actions.classes:
        names = "actor_hidden", "critic", "critics", "actor_lr", "actor_every", "action_penalty"
        yield tuple(f"agent.{name}" for name in names), "discrete actions are learned with DQN"
    if given.dataset:
        yield (*EXPLORATION, *COLLECTION, "env.num_envs"), "offline training collects nothing"
    else:
        yield ("bc_alpha",), "no dataset is given"
    if given.dataset or agent.name == "es":
        yield ("env.train_path_length",), "no episodes are collected for a buffer"
    if agent.name == "gciql":
        yield ("bc_alpha",), "agent=gciql has agent.cloning instead"
    if given.planner != "graph":
        yield ("waypoint_distance",), "the run has no planner"
    if not given.demos:
        yield ("demo_share", "demo_weight"), "no demos are given"
    if given.replay_strategy.name == "none":
        yield GOALS[1:], "replay_strategy is none"
    elif (relabel := problem.task.relabeller(default := Hindsight())) is None:
        yield GOALS, "nothing is relabelled"
    elif relabel is not default and given.task.name == "language":
        yield GOALS, "task=language relabels in its own way, with task.replay_k"
    if not (given.task.name == "goal" and goal_is_an_object(problem)) or given.dataset:
        yield ("skip_coasting",), "no object is seen to lie still until it is touched"
    if not spec.observations.images:
        yield ("image_encoder", "image_shift", "frame_stack"), "no entry is read as an image"
    if given.encoder or spec.vocabulary or spec.observations.images:
        yield ("policy_average",), "a policy with an encoder is not averaged"
    if spec.actions.classes:
        yield ("noise_eps",), "the actions are discrete"
    if not spec.ag_width or spec.vocabulary:
        yield ("relative_goals",), "the environment has no points as goals"
    if given.gamma != "auto":
        yield ("lookahead",), "gamma is set"
    if given.cycle_steps is None:
        yield ("discard_incomplete",), "whole episodes are collected, as cycle_steps is null"
    if given.stop_at_success is None and given.target_success is None:
        yield ("n_confirm_rollouts",), "neither stop_at_success nor target_success is set"
    if not given.env.render:
        yield ("env.render_kwargs",), "env.render is false"
    if problem.vector_size:
        yield ("env.workers",), "a VectorEnv steps its environments itself"
        if given.env.id is None:
            yield ("env.num_envs",), "the factory's VectorEnv has a size of its own"
    if given.env.id is None:
        yield ("env.kwargs", "env.vector"), "a factory makes the environment"
    if given.resume or "steps" in given.typed:
        yield ("budget",), "steps is set"


def _sections(held: dict[str, object]) -> set[str]:
    return {".".join(key.split(".")[:2]) for key in held}
