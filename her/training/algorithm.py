"""What the training loop asks of a way to learn."""

import contextlib
import math
import time
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

from her.core.data import Array, Episode, Metrics, State
from her.core.errors import Diverged
from her.discovery.search import Search
from her.goals.planner import Planner
from her.nn.actor import Actor
from her.replay.buffer import EpisodeBuffer
from her.store.run_folder import RunFolder
from her.training.fine_tuning import Inheritance
from her.training.imagination import Imagination


class Algorithm:
    """Learns in cycles. Between two cycles, `shared_state` and `local_state` say everything."""

    name: str
    actor: Actor  # the policy that is tested and saved
    buffer: EpisodeBuffer | None = None  # saved apart, a little at a time
    planner: Planner | None = None
    search: Search | None = None
    imagination: Imagination | None = None
    running_rows = 0  # the most rows that unfinished episodes could add to it
    greedy_episodes: Sequence[Episode] | None = None  # its own, if they are to serve as tests

    def __init__(self) -> None:
        self.env_steps = 0  # over all ranks
        self.meter = Meter()
        self.clock = Clock()

    @property
    def updates(self) -> int:
        raise NotImplementedError

    @property
    def progress(self) -> int:
        """What the budget counts."""
        return self.env_steps

    def cycle(self, remaining: int) -> None:
        """Collect and learn a little. `remaining` is what is left of the budget."""
        raise NotImplementedError

    def open(self, folder: RunFolder) -> None:
        """Called on rank 0 before the first cycle, and after any `load`."""

    def finish(self) -> None:
        """Called before the last save. End whatever goes on between cycles."""

    def members(self) -> list[Actor]:
        """The policies to test, if there are several. The best is saved as the run's."""
        return [self.actor]

    def start_from(self, source: Inheritance) -> None:
        """Begin with a saved policy's weights and input statistics."""
        for member in self.members():
            member.copy_from(source.actor)

    def end_epoch(self) -> Metrics:
        """This rank's figures since the last call."""
        return self.meter.pop()

    def recent_episodes(self) -> list[Episode]:
        """Training episodes of the running epoch, for statistics."""
        return []

    def shared_state(self) -> State:
        """What is equal on all ranks."""
        raise NotImplementedError

    def local_state(self) -> State:
        """What is this rank's own."""
        raise NotImplementedError

    def load(self, shared: State, local: State) -> None:
        raise NotImplementedError

    def adopt(self, shared: State, first: State, inherited: list[State]) -> None:
        """Go on from another number of ranks.

        `first` is the former rank 0's local state, and `inherited` those whose data is now ours.
        """
        raise NotImplementedError


class Meter:
    """Means of figures over an epoch."""

    def __init__(self) -> None:
        self._sums: dict[str, list[float]] = {}

    def add(self, metrics: Mapping[str, float], prefix: str = "") -> None:
        for name, value in metrics.items():
            entry = self._sums.setdefault(prefix + name, [0.0, 0])
            entry[0] += value
            entry[1] += 1

    def add_all(self, name: str, values: Array) -> None:
        entry = self._sums.setdefault(name, [0.0, 0])
        entry[0] += float(values.sum())
        entry[1] += len(values)

    def add_losses(self, losses: Mapping[str, float], prefix: str = "train/") -> None:
        """Like `add`, but stop before NaN can reach a checkpoint."""
        for name, value in losses.items():
            if not math.isfinite(value):
                raise Diverged(prefix + name, value)
        self.add(losses, prefix)

    def pop(self) -> Metrics:
        sums, self._sums = self._sums, {}
        return {name: total / count for name, (total, count) in sums.items()}

    def state(self) -> State:
        return {name: list(entry) for name, entry in self._sums.items()}

    def load(self, state: State) -> None:
        self._sums = {name: list(entry) for name, entry in state.items()}


class Clock:
    """Seconds per activity. An activity inside another counts for the inner one alone."""

    def __init__(self) -> None:
        self.seconds: dict[str, float] = defaultdict(float)
        self._outer: str | None = None

    @contextlib.contextmanager
    def __call__(self, activity: str) -> Iterator[None]:
        outer, self._outer = self._outer, activity
        started = time.perf_counter()
        try:
            yield
        finally:
            spent = time.perf_counter() - started
            self.seconds[activity] += spent
            if outer:
                self.seconds[outer] -= spent
            self._outer = outer
