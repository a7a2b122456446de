"""How a problem was read, in words."""

from pathlib import Path

import numpy as np

from her.app.knowledge import declared, in_use
from her.app.problem import Problem
from her.envs.probe import FALLBACK_HORIZON
from her.tasks.goal import GoalTask
from her.training.algorithm import Algorithm


def summary(problem: Problem, algorithm: Algorithm, run_dir: Path) -> str:
    given, spec = problem.settings, problem.spec
    knows = in_use(given, spec)
    knowledge = f"knows the task's {', '.join(knows)}" if knows else "no knowledge of the task"
    actions = f"{spec.actions.classes} choices" if spec.actions.classes else spec.actions.width
    resumed = f", resumed at {algorithm.progress:,}" if given.resume else ""
    return table(
        {
            "environment": f"{given.env.id or 'from a factory'}, task {given.task.name}",
            "sizes": f"observation {spec.o_width}, goal {spec.g_width}, action {actions}, "
            f"horizon {spec.horizon}",
            "recipe": f"{given.recipe} ({knowledge}), agent {algorithm.name}, seed {given.seed}",
            "ranks": f"{problem.parallel.size}, on {algorithm.actor.device}",
            "budget": f"{given.steps:,} {'updates' if given.dataset else 'steps'}{resumed}",
            "run folder": str(run_dir),
        }
    )


def readings(problem: Problem) -> dict[str, str]:
    """Everything that `her check` has to say about a usable environment."""
    spec, play, task = problem.spec, problem.play, problem.task
    layout, actions = spec.observations, spec.actions
    ended = play.steps.terminated.sum()
    lines = {
        "observation": f"{spec.o_width} numbers from {', '.join(e.name for e in layout.o)}"
        + ("" if spec.ag_in_o else ", and the achieved goal, which they lack"),
        "goal": f"{spec.g_width} numbers" if spec.g_width else "none, so nothing is relabelled",
        "action": f"one of {actions.classes}"
        if actions.classes
        else f"{actions.width} numbers, from {_short(actions.low)} to {_short(actions.high)}",
        "horizon": f"{spec.horizon} steps (time limit: {play.horizon_source})",
        "reward range": f"{play.steps.r.min():g} to {play.steps.r.max():g} in random play",
        "success": f"info['{spec.success_key}']" if spec.success_key else "no key in info",
        "termination": f"{ended} of {play.episode.max() + 1} random episodes terminated",
    }
    if isinstance(task, GoalTask) and task.has_goals:
        profile = task.profile
        kind = "sparse" if profile.sparse else "dense"
        lines["reward range"] = (
            f"{kind}: {profile.best + 0:g} at the goal, {profile.typical:.3g} away"
        )
        if not spec.success_key and profile.sparse:
            lines["success"] += f", so a reward of {profile.best:g}"
        lines["termination"] += "; success ends an episode" * task.ends_on_success
        lines["compute_reward"] = (
            f"agrees with step on {profile.agreement:.0%} of steps; "
            f"{profile.batch_problem or 'agrees with itself on batches'}"
        )
        lines["goal moves"] = f"in {moving_share(problem, task):.0%} of random episodes"
    lines["seeding"] = "repeats" if play.repeats else "does not repeat"
    lines["speed"] = f"{1 / play.step_seconds:,.0f} steps per second"
    return lines


def problems(problem: Problem, thorough: bool = False) -> list[str]:
    """What will not stop training but may harm it, each with its fix."""
    play, task, found = problem.play, getattr(problem.task, "base", problem.task), []
    if play.horizon_source == "none":
        found.append(
            f"The environment has no fixed time limit, so episodes are cut after "
            f"{FALLBACK_HORIZON} steps. Choose a limit with env.max_path_length."
        )
    if not play.repeats:
        found.append(
            "The same seed gives different episodes, so runs will neither repeat nor resume "
            "exactly. Call super().reset(seed=seed) and draw from self.np_random."
        )
    used = in_use(problem.settings, problem.spec)
    if unused := [name for name in declared(problem.settings) if name not in used]:
        found.append(
            f"This agent, task and environment have no use for {', '.join(unused)}. "
            "recipe=general leaves knowledge of the task out."
        )
    key = problem.settings.env.success_key
    if key and not any(key in info for info in play.infos):
        found.append(f"Random play never showed info['{key}']. Steps without it count as failures.")
    if not isinstance(task, GoalTask) or not task.has_goals:
        return found
    profile = task.profile
    if profile.batch_problem:
        fix = "Vectorise it over the first axis, with axis=-1 in reductions, to train faster."
        fix = "What it reads there is stored with each step." if profile.info else fix
        found.append(f"compute_reward {profile.batch_problem}, so it is called row by row. {fix}")
    if profile.agreement < 0.5:
        found.append(
            f"compute_reward equals the reward of step on only {profile.agreement:.0%} of steps. "
            "A constant scale or offset is ignored. Any other difference is kept under every "
            "goal, so if it depends on the goal, move it into compute_reward."
        )
    if not problem.spec.success_key and not profile.sparse:
        found.append(
            "With a dense reward and no success key, only an episode that terminates near its "
            "goal counts as a success. Set info['is_success'], or name a key with env.success_key."
        )
    if thorough and not moving_share(problem, task):
        found.append(
            "Random play never moved the achieved goal, and hindsight learns nothing until it "
            "does. Raise random_hold, start some episodes near the object, or declare a guide."
        )
    return found


def moving_share(problem: Problem, task: GoalTask) -> float:
    """The share of random episodes in which the achieved goal leaves its first success radius."""
    play = problem.play
    firsts = play.before.ag[np.searchsorted(play.episode, play.episode)]
    moved = ~task.reached(play.steps.ag, firsts)
    return len(set(play.episode[moved])) / len(set(play.episode))


def table(lines: dict[str, str]) -> str:
    width = max(map(len, lines)) + 2
    return "\n".join(f"{name:<{width}}{text}" for name, text in lines.items())


def _short(bounds: tuple[float, ...]) -> str:
    texts = [f"{bound:g}" for bound in bounds]
    return texts[0] if len(set(texts)) == 1 else f"[{', '.join(texts)}]"
