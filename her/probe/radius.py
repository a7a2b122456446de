"""Holding a mapped goal against the environment's success flag, in training's episodes."""

import numpy as np

from her.core.data import Episode, Episodes, State
from her.core.goal_map import GoalMap
from her.envs.make import Env
from her.probe.play import ProbeData
from her.system.parallel import Parallel

REMEMBERED = 100  # episodes
FEW, MANY = 3, 20  # of them: to correct the radius, and to refute the mapping
SMALLEST, LARGEST = 0.05, 0.6  # radii, as shares of the distance at which episodes usually begin


class RadiusCheck:
    """Remembers where each episode first succeeded, or else how near it came. All ranks agree."""

    def __init__(self, env: Env, mapping: GoalMap, play: ProbeData, parallel: Parallel) -> None:
        """`env` is the instance that relabels."""
        self._env, self._parallel = env, parallel
        self.corrects = False  # whether its radius follows the flag. The user's own does not
        self.radius, self._aim = mapping.radius, mapping.aim
        usual = np.median(np.linalg.norm(play.goals[: len(play.starts)] - play.starts, axis=1))
        limits = min(SMALLEST * usual, self.radius), max(LARGEST * usual, 1.5 * self.radius)
        self._smallest, self._largest = map(float, limits)
        self._outcomes: list[tuple[bool, float]] = []

    def observe(self, episodes: Episodes | list[Episode]) -> None:
        """All ranks call this together."""
        parts = self._parallel.gather([_outcome(episode) for episode in episodes])
        if new := [outcome for part in parts for outcome in part]:
            self._outcomes = (self._outcomes + new)[-REMEMBERED:]
            if self.corrects:
                self._set(self.fitting_radius)

    @property
    def fitting_radius(self) -> float:
        """The present one, unless several failures lie within it or successes outside."""
        hits, misses = self._distances(won=True), self._distances(won=False)
        radius, least = self.radius, self._smallest
        if len(misses) >= FEW and misses[FEW - 1] < radius:
            radius = 0.9 * misses[FEW - 1]
        if len(hits) >= FEW:  # a quantile, so that one wrong flag cannot move it
            least = float(np.quantile(hits, 0.8, method="lower")) or radius
        return min(max(radius, least), self._largest)

    @property
    def objection(self) -> str | None:
        """The evidence that success is not nearness to the mapped goal, if there is any."""
        hits, misses = self._distances(won=True), self._distances(won=False)
        near = max(self.radius / 2, self._smallest)
        in_vain, far = sum(d < near for d in misses), sum(d > self._largest for d in hits)
        latest = f"Of the last {len(self._outcomes)} training episodes"
        if in_vain >= MANY and in_vain > 2 * len(hits):
            return (
                f"{latest}, {in_vain} came within {near:.2g} of the mapped goal and failed, and "
                f"{len(hits)} succeeded."
            )
        if far >= MANY / 2 and far > len(hits) / 2:
            return f"{latest}, {far} succeeded over {self._largest:.2g} away from the mapped goal."
        return None

    def _distances(self, won: bool) -> list[float]:
        return sorted(distance for has_won, distance in self._outcomes if has_won == won)

    def _set(self, radius: float) -> None:
        self.radius = radius
        self._env.set_wrapper_attr("goal_radius", self._aim * radius)

    def state(self) -> State:
        limits = [self._smallest, self._largest]
        return {"radius": self.radius, "limits": limits, "outcomes": [*map(list, self._outcomes)]}

    def load(self, state: State) -> None:
        self._set(float(state["radius"]))
        self._smallest, self._largest = state["limits"]
        self._outcomes = [(bool(won), float(distance)) for won, distance in state["outcomes"]]


def _outcome(episode: Episode) -> tuple[bool, float]:
    """Only the first success tells where success begins, since a flag may stay set."""
    distances, won = np.linalg.norm(episode.ag[1:] - episode.g, axis=1), episode.success == 1
    return bool(won.any()), float(distances[won.argmax()] if won.any() else distances.min())
