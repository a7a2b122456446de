"""Learning to place one object, from episodes with several."""

from dataclasses import asdict, dataclass, replace

import numpy as np
import torch

from her.core.data import Array, Batch, Episode, Episodes, State
from her.core.objects import Objects
from her.nn.objects import ObjectViews
from her.probe.facts import GoalFacts
from her.probe.object_reward import ObjectReward
from her.probe.play import ProbeData
from her.rollout.strays import Strays
from her.system.parallel import Parallel
from her.tasks.base import Task
from her.tasks.goal import GoalTask, yet_to_move

DISTURBANCE = 0.3  # the cost, in steps, of moving other objects by a radius or more
HELD = 0.75  # the share of its reward that a placed object earns before it is let go
JUDGED, TOO_MANY = 10, 3  # episodes that end with every object placed, and failures among them
TIGHTER, MUCH_TIGHTER = 0.8, 0.5
MIN_AIM, MIN_AIM_AT_A_GUESS = 0.25, 0.02
MOVES, TOGETHER = 1000, 0.9  # steps in which an object moves, and the share with all the others


@dataclass
class _Evidence:
    """Counts since the last verdict."""

    all_placed: int = 0  # episodes that ended so,
    failed: int = 0  # and those of them that the environment calls failures
    moves: int = 0  # steps in which an object moved,
    together: int = 0  # and those of them in which all did
    objection: str | None = None


class Placing(Task):
    """Stores each episode once in the view of every object, and scores those views.

    r = -1 until the object is placed, less a cost for moving the others. What `step` adds to
    compute_reward is kept, and so are crashes, of which losing the object is one. An episode that
    ends in success places all its objects, since the environment may be content before the policy.

    The `whole` task goes on judging whole episodes.
    """

    has_goals = metric_critic = True
    provides = GoalTask.provides
    reward_range = -np.inf, 0.0

    def __init__(
        self,
        whole: GoalTask,
        objects: Objects,
        facts: GoalFacts,
        play: ProbeData,
        parallel: Parallel,
    ) -> None:
        super().__init__()
        self.views, self._whole, self._parallel = ObjectViews(objects), whole, parallel
        self._reward = ObjectReward(whole.reward, objects.goals)
        self._least_move, self._evidence = np.array(facts.least_move), _Evidence()
        self._slowest = 0.5 / facts.scale.episode_length  # in radii; see `TaskScale`
        self.strays = Strays.beyond(np.vstack([play.starts, play.goals]), objects)

    @property
    def _objects(self) -> Objects:
        return self.views.objects

    @property
    def objection(self) -> str | None:
        """Why the goal is no set of objects after all, once training has shown that."""
        return self._evidence.objection

    def reached(self, ag: Array, g: Array, aim: float | None = None) -> Array:
        """For the goals of views: whether the object is placed."""
        objects = self.views.objects
        inside = self.views.in_radii(torch.from_numpy(ag - g)).numpy() <= (aim or objects.aim)
        if inside.any() and not objects.radii_are_guessed:
            inside[inside] = self._reward.reached(ag[inside], g[inside])
        return inside

    def placed(self, ag: Array, g: Array, aim: float | None = None) -> Array:
        """[..., objects], for whole goals."""
        return self.reached(self._objects.split(ag), self._objects.split(g), aim)

    def prepare_all(self, episodes: Episodes) -> tuple[Episodes, Array]:
        whole, _ = self._whole.prepare_all(episodes)
        count, placed = len(self.views.objects), self.placed(whole.ag[:, 1:], whole.g, aim=1)

        def by_object(x: Array) -> Array:
            """[episodes, T, objects, ...] to [episodes * objects, T, ...]"""
            return x.swapaxes(1, 2).reshape(-1, x.shape[1], *x.shape[3:])

        o = self.views.observations(torch.from_numpy(whole.o), torch.from_numpy(whole.ag))
        moved = self._moved(whole)
        lost = self.strays.are_lost(self._objects.split(whole.last(whole.ag[:, 1:])))
        crashed = (whole.crashed[:, None] | lost).ravel()
        solved = whole.terminated & (whole.last(whole.success) == 1)
        repeated = "u", "r", "task_r", "length"
        views = Episodes(
            o=by_object(o.numpy()),
            ag=by_object(self._objects.split(whole.ag)),
            g=by_object(self._objects.split(whole.g)),
            success=by_object(placed).astype(float),
            info=by_object(moved.sum(axis=-1, keepdims=True) - moved)[..., None],
            goal_r=self._goal_r(whole, placed.sum(axis=-1)).repeat(count, axis=0),
            terminated=crashed | solved.repeat(count),
            crashed=crashed,
            **{name: getattr(whole, name).repeat(count, axis=0) for name in repeated},
        )
        is_about_another = by_object(moved < moved.max(axis=-1, keepdims=True) / 10)
        return views, yet_to_move(views, self.reached) & ~is_about_another

    def _goal_r(self, whole: Episodes, placed: Array) -> Array:
        """A step may pay for an object only once, while compute_reward counts it at every step.

        That difference is a whole number of placed objects, and no cost to keep under other goals.
        """
        known = self._whole.inferred.estimates
        unpaid = (whole.goal_r - whole.r) / self._reward.for_one_object(known.best)
        is_unpaid = np.isclose(unpaid, unpaid.round()) & (unpaid > 0) & (unpaid.round() <= placed)
        return np.where(is_unpaid, whole.r, whole.goal_r)

    def score(self, batch: Batch) -> Batch:
        objects = self._objects
        gap = np.linalg.norm(batch.o2[:, objects.offset_columns], axis=1)
        r = self.reached(batch.ag2, batch.g) * np.where(gap < objects.clearance, HELD, 1) - 1
        is_solved = batch.terminated & ~batch.crashed & ~batch.relabelled
        r = np.where(is_solved, 0, r)
        r -= DISTURBANCE * batch.info.sum(axis=1).clip(max=1)
        return self._whole.with_costs(batch, r, batch.crashed | is_solved)

    def observe_all(self, episodes: Episodes | list[Episode]) -> None:
        self._whole.observe_all(episodes)
        own = self._counts(episodes) if isinstance(episodes, Episodes) else np.zeros(4, int)
        seen, counts = self._evidence, np.sum(self._parallel.gather(own), axis=0).tolist()
        for name, count in zip(("all_placed", "failed", "moves", "together"), counts, strict=True):
            setattr(seen, name, getattr(seen, name) + count)
        if seen.all_placed >= JUDGED:
            if seen.failed >= TOO_MANY * seen.all_placed / JUDGED:
                self._tighten(always_fails=seen.failed == seen.all_placed)
            seen.all_placed = seen.failed = 0
        if seen.moves >= MOVES:
            if seen.together > TOGETHER * seen.moves:
                share = seen.together / seen.moves
                seen.objection = f"The objects move as one body, in {share:.0%} of their moves."
            seen.moves = seen.together = 0

    def _counts(self, episodes: Episodes) -> Array:
        placed = self.placed(episodes.last(episodes.ag[:, 1:]), episodes.last(episodes.g))
        all_placed, moves = placed.all(axis=1) & ~episodes.crashed, self._moved(episodes) > 0
        failed = all_placed & (episodes.last(episodes.success) == 0)
        return np.array([x.sum() for x in (all_placed, failed, moves.any(-1), moves.all(-1))])

    def _tighten(self, always_fails: bool) -> None:
        objects = self._objects
        aim = objects.aim * (MUCH_TIGHTER if always_fails else TIGHTER)
        if aim < (MIN_AIM_AT_A_GUESS if objects.radii_are_guessed else MIN_AIM):
            self._evidence.objection = "Episodes fail even with every object right at its goal."
        else:
            self.views.objects = replace(objects, aim=aim)

    def _moved(self, episodes: Episodes) -> Array:
        """[episodes, T, objects]: how far each object moves, in radii. Jitter counts as 0."""
        change = np.diff(episodes.ag, axis=1)
        change = change * (np.abs(change) > self._least_move) * episodes.steps[..., None]
        moved = self.views.in_radii(self.views.goals(torch.from_numpy(change))).numpy()
        return moved * (moved > self._slowest)

    def state(self) -> State:
        return {"whole": self._whole.state(), "evidence": asdict(self._evidence)}

    def load(self, state: State) -> None:
        self._whole.load(state["whole"])
        self._evidence = _Evidence(**state["evidence"])
