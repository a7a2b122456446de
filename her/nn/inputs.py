"""From (o, g, ag) to what networks see."""

from typing import TypeVar

import numpy as np
import torch
from torch import Tensor, nn

from her.core.data import Array, Observation, State
from her.core.spec import EnvSpec
from her.nn.normalizer import Normalizer
from her.system.parallel import Parallel

Rows = TypeVar("Rows", Tensor, Array)


class Inputs(nn.Module):
    """Normalises an observation into a `state` and a `goal`. It always runs on the CPU.

    The state is `o`, or its chosen `entries`, with `ag` if that may lack it. The goal is `g`, with
    `g - ag` if goals are relative, and neither if the policy does not see the environment's goals.
    Sentences, and what a task adds to `g`, pass through as they are. Images are left to `Vision`.
    """

    def __init__(
        self,
        spec: EnvSpec,
        relative_goals: bool = True,
        min_std: float = 0.01,
        clip: float = 5.0,
        raw_clip: float | None = None,
        sees_goals: bool = True,
        entries: list[int] | None = None,
        sees_achieved: bool = True,
    ) -> None:
        super().__init__()
        self.description: State = {
            "relative_goals": relative_goals,
            "min_std": min_std,
            "clip": clip,
            "raw_clip": raw_clip,
            "sees_goals": sees_goals,
            "entries": entries,
            "sees_achieved": sees_achieved,
        }
        self._spec = spec
        self._entries = slice(spec.o_numbers) if entries is None else entries
        self.sees_goals, self.sees_achieved = sees_goals, sees_achieved
        are_points = not (spec.vocabulary or spec.observations.goals_are_images)
        self.points = spec.ag_width if sees_goals and are_points else 0  # columns of `g`
        self._passed = spec.g_width if spec.vocabulary else spec.task_goal_width
        self._with_ag = (
            bool(self.points) and sees_achieved and not (spec.ag_in_o and entries is None)
        )
        self._relative = bool(self.points) and sees_achieved and relative_goals
        self.state_width = spec.o_numbers if entries is None else len(entries)
        self.state_width += self._with_ag * self.points
        self.goal_width = (1 + self._relative) * self.points + self._passed
        width = self.state_width + self.goal_width - self._passed
        self.normalizer = Normalizer(width, min_std, clip, raw_clip)

    def forward(self, o: Tensor, g: Tensor, ag: Tensor) -> tuple[Tensor, Tensor]:
        return self._split(self.normalizer(torch.cat(self._parts(o.double(), g, ag), dim=1)), g)

    def of(self, observation: Observation) -> tuple[Tensor, Tensor]:
        """As `forward`, for arrays. At these sizes, NumPy is the quicker."""
        x = self.normalizer.in_numpy(self.raw(observation))
        return self._split(torch.from_numpy(x), torch.from_numpy(observation.g))

    def raw(self, observation: Observation) -> Array:
        """The columns that the normaliser keeps statistics of."""
        return np.concatenate(self._parts(*observation), axis=1, dtype=np.float64)

    def as_differences(self) -> tuple[Array, Array]:
        """Each column of `raw` is one of [o, ag, g, 0] minus another. These are their indices."""
        widths = self._spec.o_width, self._spec.ag_width, self._spec.g_width
        o, ag, g = np.split(np.eye(sum(widths), dtype=np.int8), np.cumsum(widths[:2]), axis=1)
        signs = self.raw(Observation(o, g, ag))
        plus, minus = (np.vstack([signs == sign, np.ones(signs.shape[1])]) for sign in (1, -1))
        return plus.argmax(axis=0), minus.argmax(axis=0)

    def update(self, observation: Observation, parallel: Parallel) -> None:
        self.normalizer.update(self.raw(observation), parallel)

    def _parts(self, o: Rows, g: Rows, ag: Rows) -> list[Rows]:
        o, point = o[:, self._entries], g[:, : self.points]
        parts: list[Rows] = [o, ag, point] if self._with_ag else [o, point]
        if self._relative:
            parts.append(point - ag)
        return parts

    def _split(self, x: Tensor, g: Tensor) -> tuple[Tensor, Tensor]:
        state, goal = x[:, : self.state_width], x[:, self.state_width :]
        if self._passed:
            goal = torch.cat([goal, g[:, -self._passed :].float()], dim=1)
        return state, goal
