"""How a problem was read, in words."""

from dataclasses import replace
from pathlib import Path

from her.app.goal_checks import goals_differ_in_form, unused_goals, why_off
from her.app.problem import Problem
from her.app.unused import overridden_defaults, unused_settings
from her.core import registry
from her.core.components import Choice
from her.core.needs import Need
from her.core.observations import Entry
from her.core.success import replaces_goals
from her.envs.vector_view import FirstOf
from her.kernels import library
from her.probe.autos import why_no_kernels
from her.probe.decision import Basis
from her.probe.guesses import FOR_GOAL_TASKS
from her.probe.reward import RewardProfile
from her.probe.situation import Situation
from her.tasks.goal import GoalTask
from her.training.ageing import FOLLOWING
from her.training.algorithm import Algorithm

WIDEST_NAME = 40  # in a table; longer ones push their own text to the right
UNSEEDED = (
    "The same seed gives different episodes, so runs will neither repeat nor resume exactly. Call "
    "super().reset(seed=seed) and draw from self.np_random. If starts or goals get harder as an "
    "instance ages, tests will be easier than training."
)
UNREPEATABLE = (
    "The physics does not repeat: the same seed gives the same start, but the same actions then "
    "give other observations. A simulator may keep state between episodes, or noise may have no "
    "seed. Learning is not harmed, but a resume is not exact."
)


def summary(problem: Problem, algorithm: Algorithm, run_dir: Path) -> str:
    given, spec, run = problem.settings, problem.spec, problem.situation
    knows = [key.rpartition(".")[2] for key in run.declared_knowledge() if run.uses(key)]
    knowledge = f"knows the task's {', '.join(knows)}" if knows else "no knowledge of the task"
    actions = f"{spec.actions.classes} choices" if spec.actions.classes else spec.actions.width
    goal = "an image" if spec.observations.goals_are_images else spec.g_width
    resumed = f", resumed at {algorithm.progress:,}" if given.resume else ""
    lines = {
        "environment": f"{given.env.id or 'from a factory'}, task {given.task.name}",
        "sizes": f"observation {spec.o_numbers}, goal {goal}, action {actions}, "
        f"horizon {spec.episode_length}"
        + (f" in random play, cut at {spec.horizon:,}" if spec.seen_length else ""),
        **_images(problem),
        **_vector(problem),
        "hindsight": _hindsight(problem),
        **_success_columns(problem),
        "recipe": f"{given.recipe} ({knowledge}), agent {algorithm.name}, seed {given.seed}",
        "ranks": f"{problem.parallel.size}, on {algorithm.actor.device}",
        "kernels": kernels_name(),
        **({"shortcut": f"{problem.shortcut}, in training"} if problem.shortcut else {}),
        "budget": f"{given.steps:,} {'updates' if given.dataset else 'steps'}{resumed}",
        **({} if algorithm.buffer is None else {"buffer": f"{given.buffer_size:,} steps"}),
        "run folder": str(run_dir),
    }
    return f"{table(lines)}\n\n{decisions(problem)}\n"


def decisions(problem: Problem) -> str:
    """A table of each `auto` that matters to the run. Guesses are among the `notes`."""
    shown = {"decided": "because"}
    for made in problem.decisions:
        key = next(iter(made.values))
        if made.basis in (Basis.FACTS, Basis.START) and not problem.situation.why_unused(key):
            shown[made.as_typed] = made.reason
    return table(shown)


def kernels_name() -> str:
    return f"native ({library.active.instruction_set})" if library.active else "torch"


def readings(problem: Problem) -> dict[str, str]:
    """How an environment and a task will be read, for `her check`."""
    spec, play, task = problem.spec, problem.play, problem.task.goal_task
    layout, actions = spec.observations, spec.actions
    ended = play.steps.terminated.sum()
    sources = ", ".join(entry.name for entry in layout.o if not entry.is_image)
    adds_achieved = not (spec.ag_in_o or layout.goals_are_images) and problem.situation.has(
        Need.SEES_ACHIEVED
    )
    goal = f"{spec.g_width} numbers" if spec.g_width else "none"
    lines = {
        "observation": (f"{spec.o_numbers} numbers from {sources}" if sources else "no numbers")
        + ", and the achieved goal, which they lack" * adds_achieved,
        **_images(problem),
        "goal": ("an image" if layout.goals_are_images else goal)
        + ", from the newest of the stacked frames" * any(entry.newest for entry in layout.g),
        "hindsight": _hindsight(problem),
        "action": f"one of {actions.classes}"
        if actions.classes
        else f"{actions.width} numbers, from {_short(actions.low)} to {_short(actions.high)}",
        "horizon": f"{spec.seen_length} steps in random play ({play.horizon_source}); "
        f"longer episodes are cut at {spec.horizon:,}"
        if spec.seen_length
        else f"{spec.horizon} steps (time limit: {play.horizon_source})",
        "reward range": f"{play.steps.r.min():g} to {play.steps.r.max():g} in random play",
        "success": f"info['{spec.success_key}']" if spec.success_key else "no key in info",
        "termination": f"{ended} of {play.episode.max() + 1} random episodes terminated",
    }
    if task:
        profile = play.reward or task.profile
        kind = "sparse" if profile.sparse else "dense"
        lines["reward range"] = (
            f"{kind}: {profile.best + 0:g} at the goal, {profile.typical:.3g} away"
            if profile.peaks
            else f"dense, with no peak at the goal: {profile.typical:.3g} up to {profile.best:.3g}"
        )
        if not spec.success_key and profile.sparse:
            lines["success"] += f", so a reward of {profile.best:g}"
        lines["termination"] += "; success ends an episode" * profile.ends_on_success
        lines["compute_reward"] = (
            f"agrees with step on {profile.agreement:.0%} of steps; "
            f"{profile.batch_problem or 'agrees with itself on batches'}"
        )
    if task and spec.goal_map:
        del lines["compute_reward"]
        lines["reward range"] = (
            f"sparse: 1 within {spec.goal_map.aim * spec.goal_map.radius:.3g} of the goal; "
            "the environment's own is only logged"
        )
    if spec.vocabulary and not spec.success_key:
        lines["success"] += ", so an ending that pays"
    lines |= _vector(problem)
    if problem.settings.env.real:
        lines["instances"] = "one, which runs on the clock"
    else:
        lines["seeding"] = "repeats" if play.repeats else "does not repeat"
        lines["instances"] = "cannot share a process" if problem.conflict else "independent"
    lines["speed"] = (
        f"{(problem.situation.facts.vector_size or 1) / play.step_seconds:,.0f} steps per second"
    )
    return lines


def problems(problem: Problem) -> list[str]:
    """What will not stop training but may harm it, each with its fix."""
    play, found = problem.play, []
    if reason := unused_goals(problem):
        found.append(f"Hindsight is off: {reason}")
    run, own_task = problem.situation, not registry.is_built_in(type(problem.task))
    if own_task and run.has(Need.GOALS) and not run.has(Need.RELABELS):
        found.append(
            f"Hindsight is off: the environment has goals, but {type(problem.task).__name__} does "
            "not relabel them. To keep hindsight, subclass her.GoalTask instead of her.Task."
        )
    if problem.conflict and not problem.spec.own_process:
        found.append(
            f"{problem.conflict.cause} env.workers=0 keeps them together all the same, so results "
            "may be wrong. Leave it out to give each a process."
        )
    if play.horizon_source == "none":
        found.append(
            f"The environment has no fixed time limit, so episodes are cut after "
            f"{problem.spec.horizon} steps. Choose a limit with env.max_path_length."
        )
    if not (play.repeats or problem.settings.env.real):
        found.append(UNREPEATABLE if play.is_seeded else UNSEEDED)
    if unused := [k.rpartition(".")[2] for k in run.declared_knowledge() if not run.uses(k)]:
        found.append(
            f"This agent, task and environment have no use for {', '.join(unused)}. "
            "recipe=general leaves knowledge of the task out."
        )
    key = problem.settings.env.success_key
    if key and not any(key in info for info in play.infos):
        found.append(f"Random play never showed info['{key}']. Steps without it count as failures.")
    if task := problem.task.goal_task:
        found += _reward_problems(problem, play.reward or task.profile)
        if goals_differ_in_form(problem):
            found.append(
                "Achieved goals do not resemble desired ones: their entries are tied to each "
                "other, and those of desired goals are not. Hindsight then teaches little. "
                "Give both the same form, such as one place each."
            )
    return [*found, *unused_settings(run), *overridden_defaults(problem.settings)]


def notes(problem: Problem) -> list[str]:
    """What was done to suit the environment, each with the setting that overrides it."""
    run = problem.situation
    made = [
        f"{guess.reason} So this run has {guess.as_typed}. fit_defaults=false keeps the defaults."
        for guess in problem.decisions
        if guess.basis is Basis.GUESS and not run.settings.resume
    ]
    if _would_guess_with_hindsight(run):
        made.append(
            "With hindsight, a run would change some defaults to suit this environment, and this "
            "one does not. To compare hindsight alone, give both runs fit_defaults=false."
        )
    if problem.stored.kernels == "auto" and not (run.machine.kernels or why_no_kernels(run)):
        slower = "The native kernels are not built, so updates run on torch, more slowly."
        made.append(f"{slower} {library.HOW_TO_BUILD}")
    if problem.conflict and problem.spec.own_process:
        override = "" if problem.conflict.fatal else ", unless env.workers=0"
        made.append(f"{problem.conflict.cause} Each gets a process of its own{override}.")
    if "env.real" in run.settings.fitted and not run.settings.resume:
        made.append(
            "The environment allows only one instance, so it is run as a real robot. Give "
            "env.real=true to spare it most of the probe's resets, and any attempt to open another."
        )
    if problem.task.goal_task and problem.task.goal_task.profile.drifts:
        made.append(FOLLOWING)
    if problem.task.goal_task and not problem.spec.nonpositive_values:
        made.append(_why_values_are_unbounded(problem.task.goal_task))
    return made


def _would_guess_with_hindsight(run: Situation) -> bool:
    given = run.settings
    if (
        given.resume
        or given.env.real
        or not given.fit_defaults
        or run.has(Need.NEW_GOALS, Need.REPLAY_K)
    ):
        return False
    hindsight = given.model_copy(update={"replay_strategy": Choice(name="future"), "replay_k": 4})
    return any(rule(replace(run, settings=hindsight)) for rule in FOR_GOAL_TASKS)


def _why_values_are_unbounded(task: GoalTask) -> str:
    profile = task.profile
    cause = "The reward does not peak at the goal"
    if profile.peaks:
        cause = "The reward has a bonus away from the goal, which is kept under every goal"
    return f"{cause}. So the critic is an MLP with unclipped targets, unless agent.critic=metric."


def _reward_problems(problem: Problem, profile: RewardProfile) -> list[str]:
    found = []
    if profile.batch_problem:
        fix = "Vectorise it over the first axis, with axis=-1 in reductions, to train faster."
        fix = "What it reads there is stored with each step." if profile.info else fix
        found.append(f"compute_reward {profile.batch_problem}, so it is called row by row. {fix}")
    if profile.changed_by:
        found.append(
            f"The wrapper {profile.changed_by} changes the goals, and compute_reward beneath it "
            "gets the changed ones. If their units or meaning differ, give the wrapper a "
            "compute_reward of its own."
        )
    if profile.reads_state:
        found.append(
            "compute_reward reads something that step sets, such as the last action. It is called "
            "as after a reset, and what step paid beyond that is kept under every goal. If that "
            "part depends on the goal, pass what it needs in info."
        )
    elif profile.agreement < 0.5:
        found.append(
            f"compute_reward equals the reward of step on only {profile.agreement:.0%} of steps. "
            "A constant scale or offset is ignored. Any other difference is kept under every "
            "goal, so if it depends on the goal, move it into compute_reward."
        )
    if not problem.spec.success_key and not profile.sparse:
        found.append(
            "With a dense reward and no success key, success is undefined, unless episodes show "
            "that they end whenever they come near enough to the goal. Set info['is_success'], or "
            "name a key with env.success_key."
        )
    return found


def _images(problem: Problem) -> dict[str, str]:
    layout = problem.spec.observations
    lines = {f"image {entry.name}": _describe_image(entry) for entry in layout.images[::-1]}
    if layout.ag and not problem.settings.sees_achieved_goal:
        lines["achieved goal"] = "no input of the policy, unless sees_achieved_goal=true"
    return dict(sorted(lines.items(), reverse=True))


def _describe_image(entry: Entry) -> str:
    channels, height, width = entry.frame_shape
    order = "last" if entry.sides[1] < -1 else "first"
    colours = "one channel" if channels == 1 else f"{channels} channels, {order}"
    stack = f"; the last {entry.stack} frames are stacked" * (entry.stack > 1)
    return f"{height} high and {width} wide, {colours}, {entry.dtype}{stack}"


def _vector(problem: Problem) -> dict[str, str]:
    if not isinstance(problem.env, FirstOf):
        return {}
    batched = problem.env.batched
    return {"vector": f"{batched.size:,} environments, autoreset mode {batched.mode.name}"}


def _hindsight(problem: Problem) -> str:
    reason = why_off(problem)
    key = problem.situation.value("task.hindsight_key")
    if key and not reason and not problem.play.steps.ag.any():
        return f"on where a step's info has '{key}', which random play never showed"
    return f"off, because {reason}" if reason else "on"


def _success_columns(problem: Problem) -> dict[str, str]:
    """Which figure to read, as far as random play tells. The end of the run says more."""
    if not (problem.spec.success_key or problem.task.goal_task):
        return {}
    if problem.settings.env.success_at == "any":
        return {"success": "counts at any step, and a test episode ends there"}
    play, won = problem.play, problem.play.steps.success == 1
    if replaces_goals(won, (play.steps.g != play.before.g).any(axis=1)):
        return {"success": "counts at any step, since reached goals are replaced"}
    return {"success": "test/success_rate is at the last step, test/any_step_success_rate at any"}


def table(lines: dict[str, str]) -> str:
    width = max(len(name) for name in lines if len(name) <= WIDEST_NAME)
    return "\n".join(f"{name:<{width}}  {text}" for name, text in lines.items())


def _short(bounds: tuple[float, ...]) -> str:
    texts = [f"{bound:g}" for bound in bounds]
    return texts[0] if len(set(texts)) == 1 else f"[{', '.join(texts)}]"
