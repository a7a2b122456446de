"""An environment's `compute_reward`, made safe to call on batches of new goals."""

import functools
import operator
from dataclasses import dataclass
from typing import Any

import numpy as np

from her.core.data import Array
from her.core.errors import HerError, RewardFailed
from her.core.observations import Entry
from her.core.spec import EnvSpec
from her.envs.adapter import unpack_info
from her.envs.make import Env
from her.envs.vector import each_array
from her.envs.vector_view import FirstOf
from her.probe.goal_wrappers import frame_shape

REFUSAL = "This environment cannot be relabelled: "
NEAR = 0.3  # of a typical step's distance from the best reward


@dataclass(frozen=True)
class RewardProfile:
    """What a probe found out about a reward function."""

    calling: str  # "batch", "rows", or "batches of one" if it takes nothing but batches
    batch_problem: str = ""  # why it is not called on batches
    info: tuple[Entry, ...] = ()
    usual_info: tuple[float, ...] = ()  # used where only the two goals are of interest
    best: float = 0.0  # the highest reward, which is the one at the goal if it `peaks`
    typical: float = -1.0  # the mean reward away from it
    worst: float = -1.0  # the lowest that was seen
    sparse: bool = True
    ends_on_success: bool = False
    agreement: float = 1.0  # the share of steps at which it equals the reward of `step`
    step_scale: float = 1.0  # the usual reward of `step` is its value times this,
    step_offset: float = 0.0  # plus this, as after a wrapper that rescales rewards
    peaks: bool = True  # whether every goal, once reached, gives the highest reward
    bonus: float = 0.0  # the most by which `step` paid more than `best`, away from the goal
    reads_state: bool = False  # whether it depends on something that `step` sets and `reset` clears
    drifts: bool = False  # whether it changes as an instance gets older
    changed_by: str = ""  # a wrapper that changes the goals, though no harm was seen

    @property
    def threshold(self) -> float:
        """The lowest reward that counts as reaching a goal, until successes show better."""
        return self.best - (0.5 if self.sparse else 1e-6) * (self.best - self.typical)


class GoalReward:
    """The rewards of achieved goals [N, G] for desired goals [N, G]."""

    def __init__(self, env: Env, spec: EnvSpec, profile: RewardProfile) -> None:
        if not env.has_wrapper_attr("compute_reward"):
            raise HerError(
                f"{REFUSAL}it has goals, but no compute_reward(achieved_goal, desired_goal, info). "
                "Add that method, or name a function with env.compute_reward=module:function."
            )
        self._env, self._compute = env, env.get_wrapper_attr("compute_reward")
        self.entry = goal = spec.observations.g[0]
        self._dtype, self._shape = goal.dtype, frame_shape(env, goal) if goal.newest else goal.shape
        self._nested = spec.observations.g if spec.observations.goals_are_nested else ()
        self.profile = profile

    def __call__(self, ag: Array, g: Array, info: Array | None = None) -> Array:
        entries = self.profile.info
        infos = [np.array(self.profile.usual_info)] if info is None or not entries else info
        try:
            if self.profile.calling == "batch":
                return self.batched(ag, g)
            return self.by_row(ag, g, [unpack_info(entries, row) for row in infos])
        except HerError:
            raise
        except Exception as error:
            raise RewardFailed(error) from error

    def batched(self, ag: Array, g: Array) -> Array:
        infos = np.full(len(g), {})
        rewards = self._compute(self.as_goals(ag), self.as_goals(g), infos)
        return np.asarray(rewards, np.float64).reshape(len(g))

    def by_row(self, ag: Array, g: Array, infos: list[Any]) -> Array:
        """One call per row, with that row's info or, if there is only one, with that."""
        rewards = (self._compute(*row) for row in self._rows(ag, g, infos))
        return np.array([np.asarray(reward).item() for reward in rewards], np.float64)

    def _rows(self, ag: Array, g: Array, infos: list[Any]) -> Any:
        infos = infos * len(g) if len(infos) == 1 else infos
        if self.profile.calling == "batches of one":
            each = ((self.as_goals(row[None]) for row in x) for x in (ag, g))
            return zip(*each, (np.array([info]) for info in infos), strict=True)
        return zip(self.single_goals(ag), self.single_goals(g), infos, strict=True)

    def of_members(self, ag: Array, g: Array) -> Array:
        """[members, N]: one row, or one for each environment inside a `VectorEnv`."""
        if not (isinstance(self._env, FirstOf) and self._env.reward_from):
            return self(ag, g)[None]
        venv: Any = self._env.batched.venv.unwrapped
        info = unpack_info(self.profile.info, np.array(self.profile.usual_info))
        rows = [venv.call("compute_reward", *row) for row in self._rows(ag, g, [info])]
        return np.array(rows, np.float64).reshape(len(g), -1).T

    def single_goals(self, flat: Array) -> Any:
        """As `as_goals`, but one after the other."""
        batch = self.as_goals(flat)
        if not self._nested:
            return batch
        return [each_array(operator.itemgetter(i), batch) for i in range(len(flat))]

    def as_goals(self, flat: Array) -> Any:
        """A batch of copies, in the environment's own form and type."""
        if self._nested:
            ends = np.cumsum([entry.width for entry in self._nested])
            nested: dict[Any, Any] = {}
            for entry, part in zip(self._nested, np.hsplit(flat, ends[:-1]), strict=True):
                inner = functools.reduce(lambda d, k: d.setdefault(k, {}), entry.path[1:-1], nested)
                inner[entry.path[-1]] = entry.unflatten(part)
            return nested
        if self.entry.is_image:
            return np.ascontiguousarray(self.entry.unflatten(flat))
        return flat.astype(self._dtype).reshape(len(flat), *self._shape)
