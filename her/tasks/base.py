"""The hooks through which a task takes part in training."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from her.core.components import Component, Section
from her.core.data import Array, Batch, Episode, Episodes, Metrics, Observation, Step
from her.core.errors import HerError
from her.core.needs import Need
from her.core.spec import EnvSpec
from her.envs.make import Env
from her.envs.spaces import Keys
from her.nn.encoders import Encoder
from her.probe.play import ProbeData
from her.replay.coasting import Coasting
from her.replay.goals import Relabel
from her.replay.joining import join
from her.system.parallel import Parallel

if TYPE_CHECKING:
    from her.tasks.goal import GoalTask


@dataclass(frozen=True)
class TaskContext:
    env: Env  # one that nobody steps
    play: ProbeData
    gamma: float
    parallel: Parallel
    rng: np.random.Generator  # saved with the run; for the hooks that are called while learning


class Task(Component):
    """Learn the environment's own reward. Subclasses override the hooks that they need.

    All arrays have one row per environment or per transition.
    """

    provides = frozenset({Need.USES_STRATEGY})

    goal_width = 0
    """Columns that `start` appends to `g`. The policy sees them, and they last for the episode."""

    reward_range = (-math.inf, math.inf)
    """Bounds of the rewards that `score` gives. Value targets are clipped to match."""

    has_goals = False
    """Whether `score` is right for any goal, so that batches may be relabelled."""

    sees_goals = True
    """Whether the policy sees the environment's goals. They are recorded either way."""

    metric_critic = False
    """Whether values are minus a distance to a goal, which the metric critic is built for."""

    may_set_goals = True
    """Whether `start` and `rewrite` may replace the environment's goal. It stays replaced."""

    time_limit: int | None = None
    """Ends episodes sooner than the environment would."""

    stores_env_hindsight = True
    """Whether the stored `ag` is the environment's, and so may be exported."""

    without_hindsight: str | None = None
    """Why `relabeller` changes no goal, if one of the task's own settings says so."""

    coasting: Coasting | None = None
    """Tells the steps in which an object moves by itself. They join the step before them."""

    def __init__(self, settings: Section | None = None) -> None:
        self.settings = settings or self.Settings()

    @property
    def goal_task(self) -> "GoalTask | None":
        """The task that scores goals with compute_reward: this one, one that it wraps, or none."""
        return None

    def wrapper(self, env: Env) -> Callable[[Env], Env] | None:
        """A function to wrap every environment like `env` in, possibly in a subprocess."""
        return None

    def keys(self, given: Keys) -> Keys:
        """Where the wrapped environment keeps its observation and goals."""
        return given

    def setup(self, spec: EnvSpec, context: TaskContext) -> EnvSpec:
        """Called once, before the other hooks. Make networks here."""
        return spec

    def encoder(self, goal_width: int) -> Encoder:
        """What turns goals into features for the agent's networks."""
        return Encoder(goal_width)

    # While collecting

    def start(self, first: Observation, seeds: Array) -> Observation:
        """Begin episodes. Draw anything random from their `seeds`, so that tests repeat."""
        return first

    def rewrite(self, before: Observation, step: Step, t: Array) -> Step:
        """Change step number `t` (from 1): its `task_r`, its `success`, or whether it ends."""
        return step

    # While learning

    def observe(self, episodes: list[Episode]) -> None:
        """See new episodes before they are stored. All ranks call this together."""

    def prepare(self, episode: Episode) -> tuple[Episode, Array | bool]:
        """The episode to store, and which of its steps to sample with priority."""
        return episode, False

    def observe_all(self, episodes: Episodes | list[Episode]) -> None:
        """What a run calls. A task may override this and `prepare_all` to work on whole arrays."""
        self.observe(list(episodes))

    def prepare_all(self, episodes: Episodes) -> tuple[Episodes, Array]:
        pairs = [self.prepare(episode) for episode in episodes]
        prepared = Episodes.stack([episode for episode, _ in pairs])
        priority = np.zeros(prepared.steps.shape, bool)
        for row, (episode, flags) in zip(priority, pairs, strict=True):
            row[: len(episode)] = flags
        return prepared, priority

    def join(self, rows: Array, starts: Array) -> Array:
        """The buffer's rows, where several steps make one transition. See `her.replay.joining`."""
        return join(rows, starts)

    def relabeller(self, default: Relabel) -> Relabel | None:
        """How sampled transitions get new goals, if at all."""
        return default if self.has_goals else None

    def score(self, batch: Batch) -> Batch:
        """Set the `r` and `terminated` to learn from. The batch comes with `task_r` as its `r`."""
        return batch

    def update(self, batch: Batch) -> Metrics:
        """Train the task's own networks. Called with each batch that the agent learns from."""
        return {}

    def absorbing_reward(self, episode: Episode) -> float:
        """What `es` and `reinforce` count for each step that `episode` missed by terminating."""
        return 0.0

    # Around a run

    def assess(self, episodes: list[Episode]) -> Metrics:
        """Figures for a test's episodes, logged under `test/`."""
        return {}

    def notes(self) -> dict[str, str]:
        """Texts to log with a test."""
        return {}

    def strip(self, episode: Episode) -> Episode:
        """Remove the task's additions before an episode is exported."""
        return episode


def check_entries(entries: list[int], spec: EnvSpec) -> list[int]:
    """Indices of numbers in `o`; all of them if none are given."""
    if not spec.o_numbers:
        raise HerError(
            "This task reads numbers in the observation, which has only images. Add some, or read "
            "a small image as numbers with env.image_keys=[]."
        )
    if entries and max(entries) >= spec.o_numbers:
        raise HerError(
            f"The task names entry {max(entries)} of the observation, which has only "
            f"{spec.o_numbers}. Count from 0."
        )
    return entries or list(range(spec.o_numbers))
