"""Reaching goals, scored by the environment's own reward function."""

from collections.abc import Callable
from dataclasses import replace
from typing import Annotated, Any

import numpy as np

from her.core.components import Auto, Natural, NonNegative, Positive, Section
from her.core.data import Array, Batch, Episode, Episodes, Metrics, Observation, State, Step
from her.core.errors import HerError
from her.core.needs import Knowledge, Need, Requires, Uses
from her.core.registry import keeps_methods
from her.core.spec import EnvSpec
from her.probe.estimates import GoalInference
from her.probe.object_reward import are_placed
from her.probe.radius import RadiusCheck
from her.probe.reward import GoalReward, RewardProfile
from her.replay.coasting import Coasting
from her.tasks.base import Task, TaskContext, check_entries


class CoastingSettings(Section):
    effector: list[Natural]
    target: list[Natural]
    radius: NonNegative
    still: NonNegative


class GoalTask(Task):
    """Rewards for any goal, on one scale: 0 at the goal, and -1 for a typical step away from it.

    Three things make that hold for environments as people write them:

    - What `step` adds to `compute_reward`, such as a crash penalty, is stored and added back.
    - If episodes end on success, so do relabelled ones, wherever the new goal is reached.
    - Any other termination is a failure that lasts for ever. Were it worth 0, like every terminal
      state, crashing would beat trying. But many environments terminate at their time limit, so
      an episode as long as the longest yet is only cut off.

    Values are never positive, which the metric critic relies on. If the reward does not peak at the
    goal, or the probe saw a bonus, they are left unbounded and the MLP critic is asked for instead.

    Where `env.goal` maps the goals, the reward is for nearness alone, whatever `step` paid.
    In an environment without goals, it leaves the reward as it is.
    """

    class Settings(Section):
        """With `sparse_at`, a dense reward is learned as 0 from that value up, and -1 below. With
        `dense_scale`, any reward is learned as -d / (d + dense_scale), for a distance d to go.
        """

        sparse_at: Annotated[float | None, Knowledge(), Uses(Need.REPLAY, Need.GOALS)] = None
        dense_scale: Annotated[
            Positive | Auto | None,
            Knowledge(),
            Uses(Need.REPLAY, Need.GOALS),
            Requires(Need.POINT_GOALS, off=(None,)),
        ] = None
        coasting: Annotated[
            CoastingSettings | None, Knowledge(), Uses(Need.REPLAY, Need.GOALS, Need.NO_HISTORY)
        ] = None

    settings: Any = Settings()
    may_set_goals = False
    radius_check: RadiusCheck | None = None  # of a mapped goal, if the environment has a flag
    provides = Task.provides | {
        Need.GOAL_REWARD,
        Need.GOAL_REWARD_ALONE,
        Need.UNCHANGED_REWARD,
        Need.SYMMETRIC_REWARD,
    }

    def __init_subclass__(cls, **keywords: Any) -> None:
        super().__init_subclass__(**keywords)
        if not keeps_methods(cls, "prepare_all", "rewrite", "prepare", "score"):
            cls.provides = cls.provides - {Need.UNCHANGED_REWARD}

    @property
    def goal_task(self) -> "GoalTask | None":
        return self if self.has_goals else None

    def setup(self, spec: EnvSpec, context: TaskContext) -> EnvSpec:
        self.has_goals = self.metric_critic = bool(spec.ag_width)
        self.radius_check, self._objects = None, spec.objects
        if not self.has_goals:
            return spec
        self._sparse_at, self._dense_scale = self.settings.sparse_at, self.settings.dense_scale
        if self._sparse_at is not None and self._dense_scale is not None:
            raise HerError("task.sparse_at and task.dense_scale each replace the reward. Give one.")
        if (given := self.settings.coasting) and spec.history == 1:
            if not len(given.effector) == len(given.target) > 0:
                raise HerError(
                    "task.coasting.effector and task.coasting.target must be equally long."
                )
            check_entries(given.effector + given.target, spec)
            self.coasting = Coasting(**given.model_dump())
        self.inferred = inferred = GoalInference(
            context.env, spec, context.play, context.gamma, context.parallel, self._sparse_at
        )
        if spec.goal_map and spec.success_key:
            self.radius_check = RadiusCheck(
                context.env, spec.goal_map, context.play, context.parallel
            )
        self._gamma = context.gamma
        nonpositive = spec.nonpositive_values
        if nonpositive is None:
            replaced = self._sparse_at is not None or self._dense_scale is not None
            nonpositive = (inferred.profile.peaks or replaced) and not inferred.probe_saw_bonus
        self.metric_critic = self._nonpositive = nonpositive
        return replace(spec, info=inferred.profile.info, nonpositive_values=nonpositive)

    @property
    def reward_range(self) -> tuple[float, float]:  # type: ignore[override]
        if not (self.has_goals and self._nonpositive):
            return -np.inf, np.inf
        return -1.0 if self.inferred.estimates.bounded else -np.inf, 0.0

    @property
    def reward(self) -> GoalReward:
        return self.inferred.reward

    @property
    def profile(self) -> RewardProfile:
        return self.inferred.profile

    @property
    def ends_on_success(self) -> bool:
        return self.inferred.ends_on_success

    def reached(self, ag: Array, g: Array) -> Array:
        return self.inferred.reached(ag, g)

    def rewrite(self, before: Observation, step: Step, t: Array) -> Step:
        """Where the environment reports no success, judge it by the reward."""
        unknown = np.isnan(step.success)
        if not self.has_goals or not unknown.any():
            return step
        if self.profile.sparse:
            judged = self.reached(step.ag, before.g)
        elif self.inferred.endings_show_success:
            early = step.terminated & (t != self.inferred.estimates.longest_episode)
            judged = early & self.inferred.ends_at_goal(self.inferred.nearness(step.ag, before.g))
        else:
            return step
        return step._replace(success=np.where(unknown, judged, step.success))

    def observe(self, episodes: Episodes | list[Episode]) -> None:
        if self.has_goals:
            self.inferred.observe(episodes)
        if self.radius_check:
            self.radius_check.observe(episodes)

    def observe_all(self, episodes: Episodes | list[Episode]) -> None:
        self.observe(
            episodes if keeps_methods(type(self), "observe_all", "observe") else [*episodes]
        )

    def prepare(self, episode: Episode) -> tuple[Episode, Array | bool]:
        prepared, priority = self._prepare(Episodes.stack([episode]))
        return prepared[0], priority[0]

    def prepare_all(self, episodes: Episodes) -> tuple[Episodes, Array]:
        if keeps_methods(type(self), "prepare_all", "prepare"):
            return self._prepare(episodes)
        return super().prepare_all(episodes)

    def _prepare(self, episodes: Episodes) -> tuple[Episodes, Array]:
        """Mark the part of each reward that relabelling replaces, and the endings that it keeps."""
        if not self.has_goals:
            return episodes, np.zeros(episodes.r.shape, bool)
        rewards = self.inferred.rewards(episodes)
        early = episodes.terminated & (episodes.length < self.inferred.estimates.longest_episode)
        crashed = early & ~episodes.last(rewards.at_goal)
        prepared = replace(episodes, goal_r=episodes.r - rewards.extra, crashed=crashed)
        return prepared, self.priority(episodes)

    def priority(self, episodes: Episodes) -> Array:
        return yet_to_move(episodes, self.reached)

    def score(self, batch: Batch) -> Batch:
        """r = (compute_reward - best) / scale, and then `with_costs`."""
        if not self.has_goals:
            return batch
        known, computed = self.inferred.estimates, self.reward(batch.ag2, batch.g, batch.info)
        if self._dense_scale is not None:
            distance = np.linalg.norm(batch.ag2 - batch.g, axis=1)
            r = -distance / (distance + self._dense_scale)
        elif self._sparse_at is not None:
            r = (computed >= self._sparse_at) - 1.0
        else:
            r = (computed - known.best) / known.scale
        terminated = batch.crashed
        if self.ends_on_success:
            terminated = terminated | self.inferred.reached(batch.ag2, batch.g, computed)
        return self.with_costs(batch, r, terminated)

    def with_costs(self, batch: Batch, r: Array, terminated: Array) -> Batch:
        """r + extra / scale - crashed * gamma / (1 - gamma), where `step` added the extra.

        A bonus that turns up in training could make values positive. They are then all lowered by
        the largest return B of bonuses so far, which changes no action's rank: a terminal step
        loses B, and any other (1 - gamma) B.
        """
        known, gamma = self.inferred.estimates, self._gamma
        r = r + (batch.r - batch.goal_r).astype(float) / known.scale
        r -= batch.crashed * gamma / (1 - gamma)
        if known.bonus_return and self._nonpositive:
            r -= known.bonus_return * np.where(terminated, 1, 1 - gamma)
        return replace(batch, r=r, terminated=terminated)

    def absorbing_reward(self, episode: Episode) -> float:
        """After a failure, what a typical step away from the goal costs."""
        if not self.has_goals or episode.success[-1] == 1:
            return 0.0
        if self.inferred.guesses_success:
            nearness = self.inferred.nearness(episode.ag[-1:], episode.g[-1:])
            if self.inferred.ends_at_goal(nearness)[0]:
                return 0.0
        return min(0.0, self.profile.step_scale * self.profile.typical + self.profile.step_offset)

    def assess(self, episodes: list[Episode]) -> Metrics:
        figures = {"goal_radius": self.radius_check.radius} if self.radius_check else {}
        if self._objects and episodes and not self._objects.radii_are_guessed:
            ag, g = np.array([(episode.ag[-1], episode.g[-1]) for episode in episodes]).swapaxes(
                0, 1
            )
            placed = are_placed(self.reward, self._objects, ag, g)
            figures["objects_placed"] = float(placed.mean())
        return figures

    def state(self) -> State:
        checked = {"radius_check": self.radius_check.state()} if self.radius_check else {}
        return self.inferred.state() | checked if self.has_goals else {}

    def load(self, state: State) -> None:
        if self.has_goals:
            self.inferred.load(state)
        if self.radius_check and "radius_check" in state:
            self.radius_check.load(state["radius_check"])


def yet_to_move(episodes: Episodes, reached: Callable[[Array, Array], Array]) -> Array:
    """[N, T]: the steps after which the achieved goal has yet to move out of their success radius.

    Where an object mostly lies still, only these few have anything to teach.
    """
    steps, priority = episodes.steps, np.zeros(episodes.r.shape, bool)
    final = episodes.last(episodes.ag[:, 1:]).repeat(episodes.length, axis=0)
    priority[steps] = ~reached(final, episodes.ag[:, :-1][steps])
    return priority
