"""How an environment's observations and actions map to flat arrays.

A spec is plain data, saved with every policy, so that a policy runs without its environment.
"""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, fields, replace
from typing import Any

import numpy as np

from her.core.actions import Actions
from her.core.data import State
from her.core.goal_map import GoalMap
from her.core.objects import Objects
from her.core.observations import Entry, Observations


@dataclass(frozen=True)
class EnvSpec:
    observations: Observations
    actions: Actions
    horizon: int  # episodes are cut after this many steps
    success_key: str | None = None
    info: tuple[Entry, ...] = ()  # what the reward function reads from `info`
    o_dtype: str = "float32"  # goals are always float64, so that their rewards stay exact
    ag_in_o: bool = True  # whether `o` contains the achieved goal
    goal_spread: float = 1.0  # a typical distance between goals, per coordinate
    task_goal_width: int = 0  # columns of `g` that a task adds after the environment's
    has_skills: bool = False  # whether those columns are the number of a skill, one-hot
    vocabulary: tuple[str, ...] = ()  # if given, goals are sentences of indices into it
    seen_length: int | None = None  # without a declared limit, the longest random episode
    own_process: bool = False  # whether each instance of the environment needs a process to itself
    nonpositive_values: bool | None = None  # whether a goal task keeps values at or below zero
    action_repeat: int = 1  # steps for which each action is held
    probe_stream: int = 1  # a resumed run probes with the actions that it began with
    history: int = 1  # how many of its latest observations the policy sees
    goal_map: GoalMap | None = None  # makes what `observations` reads, of the environment's own
    holds_actions: bool = False  # whether a loaded policy does, since its run chose to repeat them
    objects: Objects | None = None  # if the networks see one of several objects at a time

    @property
    def for_networks(self) -> "EnvSpec":
        """The spec of what the networks see, and the buffer holds: with objects, of one's view."""
        if not (objects := self.objects):
            return self
        o = tuple(Entry((name,), (width,)) for name, width in objects.view_widths.items() if width)
        g, ag = ((Entry((f"{k}_goal",), (objects.goal_width,)),) for k in ("desired", "achieved"))
        return replace(
            self,
            observations=Observations(o, g, ag),
            info=(Entry(("others_moved",), ()),),
            ag_in_o=self.ag_in_o and bool(objects.own[0]),
            objects=None,
        )

    @property
    def views_per_step(self) -> int:
        """How many rows of a buffer a step takes."""
        return len(self.objects) if self.objects else 1

    def probe_rng(self, seed: int) -> np.random.Generator:
        """For random actions. `default_rng(seed)` would repeat what `reset(seed=seed)` draws."""
        return np.random.default_rng([seed, self.probe_stream])

    @property
    def episode_length(self) -> int:
        """How long episodes are expected to be. It sets defaults, and cuts nothing."""
        return min(self.seen_length or self.horizon, self.horizon)

    @property
    def o_width(self) -> int:
        return sum(entry.width for entry in self.observations.o)

    @property
    def o_numbers(self) -> int:
        """The columns of `o` that come before the indices of its images."""
        return sum(entry.width for entry in self.observations.o if not entry.is_image)

    @property
    def g_width(self) -> int:
        return sum(entry.width for entry in self.observations.g) + self.task_goal_width

    @property
    def ag_width(self) -> int:
        return sum(entry.width for entry in self.observations.ag)

    @property
    def privileged_width(self) -> int:
        return sum(entry.width for entry in self.observations.o if entry.privileged)

    @property
    def past_shape(self) -> tuple[int, int]:
        """The earlier decisions that a policy sees, and the width of each. See `core/past.py`."""
        return self.history - 1, self.o_width + self.ag_width + self.actions.input_width

    @property
    def has_memory(self) -> bool:
        """Whether an action depends on earlier steps, other than through stacked images."""
        return self.history > 1 or bool(self.actions.max_change)

    @property
    def goals_are_offsets(self) -> bool:
        """Whether only the difference between `g` and `ag` means anything."""
        return bool(self.goal_map and self.goal_map.is_offset)

    @property
    def info_width(self) -> int:
        return sum(entry.width for entry in self.info)

    def to_state(self) -> State:
        return asdict(self)

    @classmethod
    def from_state(cls, state: State) -> "EnvSpec":
        def frozen(values: Mapping[str, Any]) -> State:
            return {k: tuple(v) if isinstance(v, list) else v for k, v in values.items()}

        def entries(states: list[State]) -> tuple[Entry, ...]:
            return tuple(Entry(**frozen(entry)) for entry in states)

        parts = {name: entries(part) for name, part in state["observations"].items()}
        nested: State = {
            "observations": Observations(**parts),
            "actions": Actions(**frozen(state["actions"])),
            "info": entries(state["info"]),
        }
        if mapping := state.get("goal_map"):
            inner: State = {name: entries(mapping[name]) for name in ("observation", "info")}
            inner["previous"] = tuple(map(tuple, mapping["previous"]))
            nested["goal_map"] = GoalMap(**frozen(mapping) | inner)
        if objects := state.get("objects"):
            tables: State = {
                name: tuple(map(tuple, objects[name])) for name in ("goals", "own", "gain")
            }
            nested["objects"] = Objects(**frozen(objects) | tables)
        known = {field.name for field in fields(cls)}  # a file may have some that nothing reads
        return cls(**{k: v for k, v in frozen(state).items() if k in known} | nested)
