"""From (o, g, ag) to what networks see."""

import math
from typing import Any, TypeVar

import numpy as np
import torch
from torch import Tensor, nn

from her.core import past
from her.core.data import Array, Observation, State
from her.core.spec import EnvSpec
from her.kernels import library
from her.nn.normalizer import Normalizer
from her.system.parallel import Parallel

Rows = TypeVar("Rows", Tensor, Array)


class Inputs(nn.Module):
    """Normalises an observation into a `state` and a `goal`. It always runs on the CPU.

    The state is `o`, or its chosen `entries`, with `ag` if that may lack it. The goal is `g`, with
    `g - ag` if goals are relative, and neither if the policy does not see the environment's goals.
    Where the environment shows only that offset, it is the whole goal.
    Sentences, and what a task adds to `g`, pass through as they are. Images are left to `Vision`.

    With a history, the change of the state and the action at each earlier decision are appended
    to the state. Changes are small, and so get statistics of their own.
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
        self._absolute = not spec.goals_are_offsets
        has_ag = bool(self.points) and sees_achieved
        self._with_ag = has_ag and self._absolute and not (spec.ag_in_o and entries is None)
        self._relative = has_ag and relative_goals if self._absolute else bool(self.points)
        self.state_width = spec.o_numbers if entries is None else len(entries)
        self.state_width += self._with_ag * self.points
        self.state_width += (spec.history - 1) * (self.state_width + spec.actions.input_width)
        self.goal_width = (self._absolute + self._relative) * self.points + self._passed
        width = self.state_width + self.goal_width - self._passed
        self.normalizer = Normalizer(width, min_std, clip, raw_clip)
        self._entry_count = spec.o_width + spec.ag_width + spec.g_width + math.prod(spec.past_shape)
        self._differences = self.as_differences()

    def forward(self, o: Tensor, g: Tensor, ag: Tensor) -> tuple[Tensor, Tensor]:
        return self._split(self.normalizer(torch.cat(self._parts(o.double(), g, ag), dim=1)), g)

    def of(self, observation: Observation) -> tuple[Tensor, Tensor]:
        """As `forward`, for arrays. At these sizes, NumPy is the quicker."""
        x = torch.from_numpy(self.joined(observation))
        return x[:, : self.state_width], x[:, self.state_width :]

    def joined(self, observation: Observation) -> Array:
        """The state and the goal side by side, in float32."""
        if library.active:
            o, g, ag = self._with_past(observation)
            parts = o[:, : self._spec.o_width], ag, g, o[:, self._spec.o_width :]
            x = self.normalizer.natively(
                library.active, parts, self._entry_count, self._differences
            )
        else:
            x = self.normalizer.in_numpy(self.raw(observation))
        if self._passed:
            return np.concatenate([x, observation.g[:, -self._passed :]], axis=1, dtype=np.float32)
        return x

    def raw(self, observation: Observation) -> Array:
        """The columns that the normaliser keeps statistics of."""
        return np.concatenate(self._parts(*self._with_past(observation)), axis=1, dtype=np.float64)

    def _with_past(self, observation: Observation) -> Observation:
        """Where `o` comes without the past that the policy needs, an episode is taken to begin."""
        if self._spec.history > 1 and observation.o.shape[1] == self._spec.o_width:
            return past.with_past(observation, past.at_start(self._spec, observation))
        return observation

    def as_differences(self) -> tuple[Array, Array]:
        """Each column of `raw` is one of [o, ag, g, past, 0] minus another: their indices."""
        widths = self._spec.o_width, self._spec.ag_width, self._spec.g_width
        # Give each entry a number a as its value, and then a^2. The final zero has the number 0. A
        # column then shows a - b and a^2 - b^2, whose ratio is a + b.
        numbers = np.arange(self._entry_count, 0, -1, dtype=np.float64)
        o, ag, g, earlier = np.split(np.stack([numbers, numbers**2]), np.cumsum(widths), axis=1)
        difference, of_squares = self.raw(past.with_past(Observation(o, g, ag), earlier))
        total = of_squares / difference
        a, b = ((total + sign * difference) / 2 for sign in (1, -1))
        return (self._entry_count - a).astype(np.int64), (self._entry_count - b).astype(np.int64)

    def update(self, observation: Observation, parallel: Parallel) -> None:
        self.normalizer.update(self.raw(observation), parallel)

    def _parts(self, o: Rows, g: Rows, ag: Rows) -> list[Rows]:
        point = g[:, : self.points]
        parts: list[Rows] = [o[:, self._entries], ag] if self._with_ag else [o[:, self._entries]]
        parts += self._changes(o, ag)
        if self._absolute:
            parts.append(point)
        if self._relative:
            parts.append(point - ag)
        return parts

    def _changes(self, o: Any, ag: Any) -> list[Any]:
        """At each earlier decision, how the state changed, and the action."""
        spec, parts = self._spec, list[Any]()
        (decisions, width), action = spec.past_shape, spec.o_width + spec.ag_width
        newer_o, newer_ag = o, ag
        for start in range(spec.o_width, spec.o_width + decisions * width, width):
            older = o[:, start : start + width]
            older_ag = older[:, spec.o_width : action]
            parts.append(newer_o[:, self._entries] - older[:, self._entries])
            parts += [newer_ag - older_ag] if self._with_ag else []
            parts.append(older[:, action:])
            newer_o, newer_ag = older, older_ag
        return parts

    def _split(self, x: Tensor, g: Tensor) -> tuple[Tensor, Tensor]:
        state, goal = x[:, : self.state_width], x[:, self.state_width :]
        if self._passed:
            goal = torch.cat([goal, g[:, -self._passed :].float()], dim=1)
        return state, goal
