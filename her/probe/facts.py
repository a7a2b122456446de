"""What a run knows of its environment before it trains. Rules decide from this alone."""

import contextlib
from dataclasses import dataclass

import numpy as np

from her.core.data import Array
from her.core.errors import RewardFailed
from her.core.goal_map import GoalMap
from her.core.spec import EnvSpec
from her.discovery import movement
from her.envs.make import Env
from her.envs.vector_view import FirstOf
from her.probe.play import ProbeData
from her.probe.reward import GoalReward
from her.probe.tolerance import ball_radius, ignored_entries, lengths, radii

COMPARED_FRAMES = 200
SET_ANEW = 25  # how many times an entry of a layout varies more between episodes than within one
EXPLAINED = 0.8  # see `_unexplained`


@dataclass(frozen=True)
class GoalFacts:
    """Of goals that are points, and of their reward. Lengths are in the goals' units."""

    scale: movement.TaskScale
    least_move: list[float]  # of each entry of the achieved goal; less is jitter or noise
    is_object: bool  # the achieved goal lies still in most random steps
    actions_are_targets: bool  # for the achieved goal, as opposed to speeds or forces
    actions_act_at_once: bool  # they explain how the achieved goal moves in their own step
    stride: float  # how far a long random step moves the achieved goal
    distance: float  # from a start to its goal, on average
    starts_anywhere: bool  # starts are spread about as widely as goals
    layout_changes: bool  # the observation has entries that are set anew for each episode
    reward_peaks: bool  # at the goal
    reward_reads_info: bool
    reward_is_only_distance: bool  # `step` adds nothing to it, and no episode ends in failure
    success_radius: float | None  # if the reward is sparse, and pays within a ball
    largest_radius: float  # of a region of success of any shape; 0 if there is none
    stays_in_radius: float  # the share of random steps that end within the radius of their start
    ignored_entries: list[int]  # of the goal: they vary, and never change the reward


@dataclass(frozen=True)
class MappedFacts:
    """Of goals that `env.goal` maps."""

    are_offsets: bool
    stride: float  # how far a long random step moves the effector, or else the achieved goal
    leave_the_floor: bool  # along some entry, all starts agree, and most goals lie elsewhere


@dataclass(frozen=True)
class Facts:
    """Stored with a run, which goes on with the same ones when it is resumed."""

    episode_length: int
    discrete_actions: bool
    observation_width: int
    goal_width: int  # 0 without goals
    goal_spread: float
    goals_are_images: bool
    hides_achieved_goal: bool  # the environment asks that the policy does not see it
    image_sides: dict[str, int]  # the shorter side of each image, by its key
    frame_bytes: int  # of the new images in a step
    pixel_correlation: float  # between the changes of neighbouring pixels; the highest of any image
    vector_size: int | None  # the environments in each instance, if that is a `VectorEnv`
    goals: GoalFacts | None  # if the task learns from compute_reward
    mapped: MappedFacts | None = None
    lifts_objects: bool = False  # there are several, and some of their goals are off the floor
    success_key: str | None = None
    random_success: float = 0.0  # the share of random episodes that succeed at some step

    @property
    def has_object(self) -> bool:
        return bool(self.goals and self.goals.is_object)


def measure(env: Env, spec: EnvSpec, play: ProbeData, sparse_at: float | None = None) -> Facts:
    """A dense reward counts as a success from `sparse_at` up, if that is given."""
    layout, hides = spec.observations, "hides_achieved_goal"
    goals = None
    if play.reward and not layout.goals_are_images:
        goals = _goal_facts(GoalReward(env, spec, play.reward), spec, play, sparse_at)
    return Facts(
        episode_length=spec.episode_length,
        discrete_actions=bool(spec.actions.classes),
        observation_width=spec.o_width,
        goal_width=spec.ag_width,
        goal_spread=spec.goal_spread,
        goals_are_images=layout.goals_are_images,
        hides_achieved_goal=bool(env.has_wrapper_attr(hides) and env.get_wrapper_attr(hides)),
        image_sides={entry.name: min(entry.frame_shape[1:]) for entry in layout.images},
        frame_bytes=layout.frame_bytes,
        pixel_correlation=_pixel_correlation(spec, play),
        vector_size=env.batched.size if isinstance(env, FirstOf) else None,
        goals=goals,
        mapped=_mapped_facts(spec.goal_map, play) if spec.goal_map else None,
        success_key=spec.success_key,
        random_success=len(set(play.episode[play.steps.success == 1])) / len(set(play.episode)),
    )


def _mapped_facts(mapping: GoalMap, play: ProbeData) -> MappedFacts:
    change = play.steps.ag - play.before.ag
    if mapping.effector:
        change = (play.steps.o - play.before.o)[:, list(mapping.effector)]
    is_floor = np.ptp(play.starts, axis=0) < mapping.radius / 5
    heights = np.abs(play.goals - play.starts[0])[:, is_floor].max(axis=1, initial=0)
    return MappedFacts(
        are_offsets=mapping.is_offset,
        stride=float(np.quantile(np.linalg.norm(change, axis=1), 0.95)),
        leave_the_floor=not mapping.is_offset and bool((heights > mapping.radius).mean() > 0.25),
    )


def _goal_facts(
    reward: GoalReward, spec: EnvSpec, play: ProbeData, sparse_at: float | None
) -> GoalFacts:
    profile, before, after = reward.profile, play.before.ag, play.steps.ag

    def reached(ag: Array, g: Array) -> Array:
        return reward(ag, g) >= (profile.threshold if sparse_at is None else sparse_at)

    extents = radii(reached, play) if profile.sparse or sparse_at is not None else np.zeros(0)
    radius = float(np.median(extents)) if len(extents) else None
    scale = movement.TaskScale.of(radius, play.goals, spec.episode_length)
    ignored: list[int] = []
    if profile.peaks and not profile.info and not spec.actions.classes:
        with contextlib.suppress(RewardFailed):  # it need not take goals that never occur
            ignored = ignored_entries(reward, play, scale)
    if ignored and len(extents):
        extents = radii(reached, play, ignored)
    tame = ~movement.wild_steps(before, after, scale)
    before, after = before[tame], after[tame]
    least_move = movement.least_goal_move(before, after, scale)
    is_object = movement.is_object(before, after, least_move)
    failed = play.steps.terminated & (play.steps.success != 1)
    return GoalFacts(
        scale=scale,
        least_move=least_move.tolist(),
        is_object=is_object,
        actions_are_targets=not is_object and movement.actions_are_targets(before, after),
        actions_act_at_once=_unexplained(play) < EXPLAINED,
        stride=float(np.quantile(lengths(after - before, ignored), 0.95)),
        distance=float(lengths(play.goals[: len(play.starts)] - play.starts, ignored).mean()),
        starts_anywhere=bool(play.starts.std(axis=0).mean() > spec.goal_spread / 2),
        layout_changes=_layout_changes(play),
        reward_peaks=profile.peaks,
        reward_reads_info=bool(profile.info),
        reward_is_only_distance=profile.agreement == 1 and not failed.any(),
        success_radius=ball_radius(extents) if profile.sparse else None,
        largest_radius=float(extents.max(initial=0)),
        stays_in_radius=float(reached(after, before).mean()),
        ignored_entries=ignored,
    )


def _layout_changes(play: ProbeData) -> bool:
    """Whether an entry differs between starts, and has at most noise within an episode.

    The values of noise vary less than its steps, and those of a slow movement more. Entries that
    repeat a goal do not count.
    """
    starts = play.start_observations
    before, after = (seen.o[:, : starts.shape[1]] for seen in (play.before, play.steps))
    episodes = np.split(after, np.flatnonzero(np.diff(play.episode)) + 1)
    within = np.mean([(o - o[0]).var(axis=0) for o in episodes], axis=0)  # exactly 0 for a constant
    is_still = within <= np.square(after - before).mean(axis=0)
    is_set_anew = (np.ptp(starts, axis=0) > 0) & (starts.var(axis=0) > SET_ANEW * within)
    goals = np.hstack([play.steps.g, play.steps.ag])
    is_goal = np.isclose(after[:, :, None], goals[:, None]).all(axis=0).any(axis=1)
    return bool((is_still & is_set_anew & ~is_goal).any())


def _unexplained(play: ProbeData) -> float:
    """The error of a linear model of the achieved goal's change if it is told each step's action,
    as a share of its error if it is not. Where actions take effect later, that is about 1.
    """
    ag, change = play.before.ag, play.steps.ag - play.before.ag

    def error(*causes: Array) -> float:
        x = np.column_stack([np.ones(len(ag)), *causes])
        weights, _, rank, _ = np.linalg.lstsq(x, change, rcond=None)
        return float(np.square(change - x @ weights).sum() / max(1, len(x) - rank))

    return error(ag, play.u) / (error(ag) or 1.0)


def _pixel_correlation(spec: EnvSpec, play: ProbeData) -> float:
    correlations = []
    for part in ("o", "ag"):
        for entry, columns in spec.observations.image_columns(part):
            sides = (getattr(seen, part) for seen in (play.before, play.steps))
            frames = (entry.frames(x[:COMPARED_FRAMES, columns.start]) for x in sides)
            change = np.subtract(*frames, dtype=np.float32)
            across = np.sum(change[..., 1:] * change[..., :-1])
            down = np.sum(change[..., 1:, :] * change[..., :-1, :])
            if change.any():
                correlations.append(float((across + down) / 2 / np.sum(change**2)))
    return max(correlations, default=1.0)
