"""One rule for each setting that may be `auto`. They run in the order of this file."""

import itertools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from her.core.errors import HerError
from her.core.needs import Need
from her.kernels.mlp import ACTIVATIONS
from her.nn.vision import SIDE_PER_SHIFT
from her.probe.decision import Basis
from her.probe.situation import Situation
from her.settings.schema import FOR_A_MODEL

Outcome = tuple[Any, str, Basis]  # the value, the reason, and what it rests on
Rule = Callable[[Situation], Outcome]
RULES: dict[str, Rule] = {}
AFTER_SETUP: dict[str, Rule] = {}  # these need what a task provides once it has been set up

STEPS_PER_CYCLE, N_BATCHES, BATCH_SIZE = 100, 50, 256  # over all ranks
MODEL_BATCHES = 400
LONG_EPISODE = 250  # steps
REAL_UPDATES = 4  # for each step
MAX_BUFFER_STEPS, MAX_FRAME_BYTES = 1_000_000, 4 * 10**9
SLOW_STEP = 2e-4  # seconds; quicker environments lose more to a subprocess's pipe than they gain
# Multiplications in one pass of a batch through the hidden layers. With fewer, a core finishes an
# update in a few milliseconds, about what launching its kernels on a GPU takes.
WORTH_A_GPU = 10**8


def decides(key: str, rules: dict[str, Rule] = RULES) -> Callable[[Rule], Rule]:
    return lambda rule: rules.setdefault(key, rule)


@decides("agent")
def agent(run: Situation) -> Outcome:
    if run.has(Need.DISCRETE):
        return "dqn", "the actions are discrete", Basis.FACTS
    return "ddpg", "the actions are continuous", Basis.FACTS


@decides("agent.critic", AFTER_SETUP)
def critic(run: Situation) -> Outcome:
    if run.has(Need.DISTANCE_VALUES):
        return "metric", "values are minus a distance to the goal", Basis.FACTS
    return "mlp", "values need not be minus a distance to a goal", Basis.FACTS


@decides("env.action_repeat")
def action_repeat(run: Situation) -> Outcome:
    if run.facts.mapped:
        return 1, "nothing shows that holding actions helps", Basis.FACTS
    return 1, "only a run whose env.goal is a mapping chooses more", Basis.FACTS


@decides("env.success_at")
def success_at(run: Situation) -> Outcome:
    """Suites with goal dictionaries call their flag `is_success`, and read it at the last step."""
    facts = run.facts
    is_flat = facts.mapped or not facts.goal_width
    is_long = facts.episode_length >= LONG_EPISODE and run.has(Need.SIMULATED)
    if is_flat and is_long and facts.success_key == "success":
        if facts.random_success > 0.5:
            return "last", "most random episodes succeed for a moment", Basis.FACTS
        reason = "suites with long episodes and info['success'] count it so; tests end there"
        return "any", reason, Basis.FACTS
    return "last", "nothing shows that a passing success counts", Basis.FACTS


@decides("gamma")
def gamma(run: Situation) -> Outcome:
    given, length = run.settings, run.facts.episode_length
    length = min(length, given.env.train_path_length or length)
    if not run.has(Need.ONE_OBJECT):  # each has its share of an episode
        length = math.ceil(length / len(given.objects))
    value = float(np.clip(1 - given.env.repeat / (given.lookahead * length), 0.9, 0.99))
    reason = f"it looks {given.lookahead:g} of {length:,} steps ahead, within 0.9 to 0.99"
    return value, reason, Basis.FACTS


@decides("task.dense_scale")
def dense_scale(run: Situation) -> Outcome:
    if not (goals := run.facts.goals):
        return "auto", "there are no goals that are points", Basis.FACTS
    if goals.success_radius is None:
        raise HerError(
            "task.dense_scale=auto needs a sparse reward that pays within some distance of the "
            "goal, the same in all directions. Give a number instead."
        )
    return 3 * goals.success_radius, "three times the radius of success", Basis.FACTS


@decides("planner")
@decides("curriculum")
def help_with_far_goals(run: Situation) -> Outcome:
    if not run.settings.fit_defaults:
        reason = "fit_defaults=false"
    elif "planner" in run.settings.fitted:
        reason = "training has shown that waypoints do not help"
    elif run.facts.goals and run.facts.goals.layout_changes:
        reason = "the layout may change between episodes; if it does not, try planner=graph"
    else:
        reason = "nothing shows that goals are far"
    return "none", reason, Basis.FACTS


@decides("waypoint_distance")
def waypoint_distance(run: Situation) -> Outcome:
    """A policy stops at a waypoint within the radius. A dense reward draws it all the way."""
    goals = run.facts.goals
    radius = (goals.success_radius or goals.largest_radius) if goals else 0.0
    reason = "twice the radius of success" if radius else "the reward has no radius of success"
    return 2 * radius, reason, Basis.FACTS


@decides("symmetry")
def symmetry(run: Situation) -> Outcome:
    if reason := why_no_search(run):
        return [], reason, Basis.FACTS
    return "auto", "the run searches its own experience for symmetries", Basis.FACTS


@decides("guide")
def guide(run: Situation) -> Outcome:
    if reason := why_no_search(run) or run.why_not(Need.ONLINE, Need.OBJECT):
        return None, reason, Basis.FACTS
    return "auto", "the run searches its own experience for a way to the object", Basis.FACTS


def why_no_search(run: Situation) -> str | None:
    """The search models whole vectors of numbers, and discrete actions have no opposites."""
    needs = Need.REPLAY, Need.GOALS, Need.GOAL_REWARD_ALONE, Need.CONTINUOUS
    if reason := run.why_not(*needs, Need.NO_IMAGES, Need.FEW_ENTRIES):
        return reason
    return "input_entries is set" if run.settings.input_entries else None


@decides("env.image_keys")
def image_keys(run: Situation) -> Outcome:
    reason = run.why_not(Need.CRITIC) or "it goes by the entries' shapes"
    return list(run.facts.image_sides), reason, Basis.FACTS


@decides("image_shift")
def image_shift(run: Situation) -> Outcome:
    shifts = {round(side / SIDE_PER_SHIFT) for side in run.facts.image_sides.values()}
    value = shifts.pop() if len(shifts) == 1 else "auto"
    return value, f"1/{SIDE_PER_SHIFT} of each image's shorter side", Basis.FACTS


@decides("sees_achieved_goal")
def sees_achieved_goal(run: Situation) -> Outcome:
    hides = run.facts.hides_achieved_goal
    return not hides, f"the environment {'hides' if hides else 'does not hide'} it", Basis.FACTS


@decides("min_std")
def min_std(run: Situation) -> Outcome:
    """Below this deviation an input counts as constant, so small goals need a smaller one."""
    reason = "a tenth of the goals' spread, and at most 0.01"
    return min(0.01, 0.1 * run.facts.goal_spread), reason, Basis.FACTS


@decides("env.num_envs")
def num_envs(run: Situation) -> Outcome:
    """This comes before `cycle_steps`: ranks that split a cycle's steps split environments too."""
    if size := run.facts.vector_size:
        return min(size, 4096), "the size of the VectorEnv", Basis.START
    if (per_job := run.value("agent.pairs_per_job")) and (pairs := run.value("agent.pairs")):
        count = min(2 * per_job, 2 * pairs, 4096)
        return count, "one for each perturbation in a job", Basis.START
    ranks = run.machine.ranks if run.settings.cycle_steps == "auto" else 1
    count = max(1, min(4, 200 // run.facts.episode_length) // ranks)
    return count, "up to 4 in all, so that episodes end within 200 steps", Basis.START


@decides("model")
def model(run: Situation) -> Outcome:
    """`guesses.slow_steps` turns it on."""
    if "model" in run.settings.fitted:
        reason = "training has shown that it does not help"
    elif not (run.settings.fit_defaults and run.has(Need.SIMULATED)):
        reason = "this run makes no guesses"
    else:
        reason = (
            run.why_not(*FOR_A_MODEL, Need.OBJECT) or "steps are quick, or have costs of their own"
        )
    return False, reason, Basis.FACTS


@decides("n_batches")
def n_batches(run: Situation) -> Outcome:
    count, reason = N_BATCHES, "one update for two steps"
    if run.has(Need.OBJECT, Need.ONLINE):
        count, reason = 2 * count, "the object seldom moves, so each step is worth an update"
    if run.settings.model is True:
        count, reason = MODEL_BATCHES, "imagined steps give the updates more to learn from"
    if not run.has(Need.SIMULATED):
        reason = f"a real robot's step is worth {REAL_UPDATES} updates, where time allows"
        return REAL_UPDATES * STEPS_PER_CYCLE, reason, Basis.FACTS
    if run.facts.vector_size and run.settings.cycle_steps == "auto" and run.has(Need.ONLINE):
        usual = math.ceil(STEPS_PER_CYCLE / run.machine.ranks)
        return round(count * cycle_steps(run)[0] / usual), reason, Basis.START
    return count, reason, Basis.FACTS


@decides("cycle_steps")
def cycle_steps(run: Situation) -> Outcome:
    if size := run.facts.vector_size:
        steps = size * math.ceil(math.ceil(STEPS_PER_CYCLE / run.machine.ranks) / size)
        return steps, f"whole steps of the VectorEnv, {STEPS_PER_CYCLE} or more in all", Basis.START
    steps = max(1, run.machine.share(STEPS_PER_CYCLE))
    return steps, f"{STEPS_PER_CYCLE}, divided among the ranks", Basis.START


@decides("batch_size")
def batch_size(run: Situation) -> Outcome:
    rows = math.ceil(BATCH_SIZE / run.machine.ranks)
    return rows, f"{BATCH_SIZE}, divided among the ranks", Basis.START


@decides("overlap")
def overlap(run: Situation) -> Outcome:
    if run.has(Need.ONE_RANK):
        return True, "one rank can update while its environments step", Basis.START
    return False, "ranks would wait for each other after every step", Basis.START


@decides("buffer_size")
def buffer_size(run: Situation) -> Outcome:
    limit = max_buffer_steps(run)
    share = min(math.ceil(run.settings.steps / run.machine.ranks), limit)
    reason = f"this rank's share of the budget, up to {limit:,}"
    return max(run.facts.episode_length, share), reason, Basis.START


def max_buffer_steps(run: Situation) -> int:
    return min(MAX_BUFFER_STEPS, MAX_FRAME_BYTES // max(1, run.facts.frame_bytes))


@decides("pool")
def pool(run: Situation) -> Outcome:
    if run.facts.vector_size:
        return "vector", "the environment is a VectorEnv", Basis.START
    return "single", "the environment is no VectorEnv", Basis.START


@decides("env.workers")
def workers(run: Situation) -> Outcome:
    if run.machine.cores <= run.settings.threads:
        return 0, "no core is free", Basis.START
    if run.machine.step_seconds <= SLOW_STEP:
        return 0, "a step takes less time than a message to a subprocess", Basis.START
    return 1, "a core is free, and a step is slow enough to be worth a subprocess", Basis.START


@decides("device")
def device(run: Situation) -> Outcome:
    given = run.settings
    if reason := run.why_not(Need.GRADIENTS) or (not run.machine.gpu and "there is no GPU"):
        return "cpu", reason, Basis.START
    layers = (given.agent.given.get(key, []) for key in ("actor_hidden", "critic_hidden"))
    weights = sum(a * b for widths in layers for a, b in itertools.pairwise(widths))
    if run.has(Need.IMAGES) or weights * int(given.batch_size) >= WORTH_A_GPU:
        return run.machine.gpu, "an update is large enough to gain from a GPU", Basis.START
    return "cpu", "the networks are too small to gain from a GPU", Basis.START


@decides("kernels")
def kernels(run: Situation) -> Outcome:
    if reason := why_no_kernels(run) or (
        not run.machine.kernels and "the native ones are not built"
    ):
        return "torch", reason, Basis.START
    return "native", f"they are built for {run.machine.kernels}", Basis.START


def why_no_kernels(run: Situation) -> str | None:
    """What keeps the native kernels from this run, even where they are built."""
    given = run.settings
    if given.device != "cpu":
        return f"they run on a CPU, and not with device={given.device}"
    if given.threads > 1:
        return "they use one thread, and threads is more than 1"
    if (activation := given.agent.given.get("activation", "relu")) not in ACTIVATIONS:
        return f"they have {', '.join(ACTIVATIONS)}, and not agent.activation={activation}"
    return run.why_not(Need.GRADIENTS)
