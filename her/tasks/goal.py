"""Reaching goals, scored by the environment's own reward function."""

from dataclasses import replace

import numpy as np

from her.core import Array, Batch, Episode, Observation, State, Step
from her.envs.reward import GoalReward, RewardProfile, profile_reward
from her.replay.coasting import Coasting, only_steps
from her.spec import EnvSpec
from her.tasks.base import Task, TaskContext, check_entries

NEAR = 0.3  # of a typical step's distance from the best reward


class GoalTask(Task):
    """Rewards for any goal, on one scale: 0 at the goal, and -1 for a typical step away from it.

    Three things make that hold for environments as people write them:

    - What `step` adds to `compute_reward`, such as a crash penalty, is stored and added back.
    - If episodes end on success, so do relabelled ones, wherever the new goal is reached.
    - Any other termination is a failure that lasts for ever. Were it worth 0, like every terminal
      state, crashing would beat trying. But many environments terminate at their time limit, so
      an episode as long as the longest yet is only cut off.

    In an environment without goals, it leaves the reward as it is.
    """

    def __init__(
        self,
        sparse_at: float | None = None,
        dense_scale: float | None = None,
        coasting: Coasting | None = None,
    ) -> None:
        """With `sparse_at`, a dense reward is learned as 0 from that value up, and -1 below. With
        `dense_scale`, any reward is learned as -d / (d + dense_scale), for a distance d to go.
        """
        self._sparse_at, self._dense_scale, self._coasting = sparse_at, dense_scale, coasting

    def setup(self, spec: EnvSpec, context: TaskContext) -> EnvSpec:
        self.has_goals = self.metric_critic = bool(spec.ag_width)
        if not self.has_goals:
            return spec
        if self._coasting:
            check_entries(self._coasting.effector + self._coasting.target, spec)
        profile = context.parallel.broadcast(profile_reward(context.env, context.play))
        self.reward = GoalReward(context.env, spec, profile)
        self._gamma, self._has_key = context.gamma, spec.success_key is not None
        self._longest = int(np.bincount(context.play.episode).max())
        self._best, self._scale = profile.best, profile.best - profile.typical
        self._bounded = profile.sparse and not profile.info  # until a step shows an extra term
        # The lowest reward that counts as reaching a goal. If rewards are dense, successes tell.
        self._threshold = self._best - (0.5 if profile.sparse else 1e-6) * self._scale
        if self._sparse_at is not None:
            self._threshold = self._sparse_at
        self._successes = self._endings = 0  # successful steps seen, and how many terminated
        return replace(spec, info=profile.info)

    @property
    def reward_range(self) -> tuple[float, float]:  # type: ignore[override]
        return (-1.0 if self._bounded else -np.inf, 0.0) if self.has_goals else (-np.inf, np.inf)

    @property
    def profile(self) -> RewardProfile:
        return self.reward.profile

    @property
    def ends_on_success(self) -> bool:
        if not self._successes:
            return self.profile.ends_on_success
        return self._endings > self._successes / 2

    def reached(self, ag: Array, g: Array) -> Array:
        return self.reward(ag, g) >= self._threshold

    def rewrite(self, before: Observation, step: Step, t: Array) -> Step:
        """Where the environment reports no success, judge it by the reward."""
        unknown = np.isnan(step.success)
        if not self.has_goals or not unknown.any():
            return step
        if self.profile.sparse:
            judged = self.reached(step.ag, before.g)
        else:  # only an episode that ends near its goal shows a success
            near = self.reward(step.ag, before.g) > self._best - NEAR * self._scale
            judged = np.where(step.terminated & near & (t != self._longest), 1.0, np.nan)
        return step._replace(success=np.where(unknown, judged, step.success))

    def observe(self, episodes: list[Episode]) -> None:
        for episode in episodes if self.has_goals else []:
            won = episode.success == 1
            self._longest = max(self._longest, len(episode))
            self._successes += int(won.sum())
            self._endings += bool(won[-1] and episode.terminated)
            if won.any() and not self.profile.sparse:
                lowest = self.reward(episode.ag[1:][won], episode.g[won]).min()
                # A reported success proves a bound. Judged ones may be wrong, so take their mean.
                mean = self._threshold + (lowest - self._threshold) / self._successes
                self._threshold = float(min(self._threshold, lowest) if self._has_key else mean)

    def prepare(self, episode: Episode) -> tuple[Episode, Array | bool]:
        """Keep the part of each reward that holds for any goal.

        Steps get priority if the achieved goal has yet to move out of their success radius. Where
        an object mostly lies still, they are the few from which anything can be learned.
        """
        if not self.has_goals:
            return episode, False
        computed = self.reward(episode.ag[1:], episode.g, episode.info)
        extra = (episode.r - self.profile.step_offset) / self.profile.step_scale - computed
        # At the goal, a difference is likely a bonus for this goal alone.
        at_goal = (episode.success == 1) | (computed >= self._threshold)
        extra[at_goal | (np.abs(extra) < 1e-5 * self._scale)] = 0
        self._bounded &= not extra.any()
        final = np.broadcast_to(episode.ag[-1], episode.g.shape)
        crashed = episode.terminated and not at_goal[-1] and len(episode) < self._longest
        kept = replace(episode, task_r=extra, terminated=bool(crashed))
        priority = ~self.reached(final, episode.ag[:-1])
        if not self._coasting:
            return kept, priority
        decisions = self._coasting.decisions(episode)
        return only_steps(kept, decisions), priority[decisions]

    def score(self, batch: Batch) -> Batch:
        if not self.has_goals:
            return batch
        computed = self.reward(batch.ag2, batch.g, batch.info)
        if self._dense_scale is not None:
            distance = np.linalg.norm(batch.ag2 - batch.g, axis=1)
            r = -distance / (distance + self._dense_scale) + batch.r / self._scale
        elif self._sparse_at is not None:
            r = (computed >= self._sparse_at) - 1.0 + batch.r / self._scale
        else:
            r = (computed + batch.r - self._best) / self._scale
        crashed = batch.terminated
        r -= crashed * self._gamma / (1 - self._gamma)
        if not self.ends_on_success:
            return replace(batch, r=r)
        won = self.reached(batch.ag2, batch.g) if self.profile.info else computed >= self._threshold
        return replace(batch, r=r, terminated=crashed | won)

    def strip(self, episode: Episode) -> Episode:
        """Stored episodes leave out terminations that depend on the goal."""
        won = self.has_goals and self.ends_on_success and episode.success[-1] == 1
        return replace(episode, terminated=bool(episode.terminated or won))

    def state(self) -> State:
        names = "best", "scale", "threshold", "successes", "endings", "longest", "bounded"
        return {name: getattr(self, f"_{name}") for name in names if self.has_goals}

    def load(self, state: State) -> None:
        for name, value in state.items():
            setattr(self, f"_{name}", value)
