"""How near a reward wants an achieved goal to come, and in which entries."""

from collections.abc import Callable, Sequence

import numpy as np

from her.core.data import Array, Episode
from her.discovery.movement import TaskScale
from her.probe.play import ProbeData

GoalFunction = Callable[[Array, Array], Array]  # of achieved goals and goals

DIRECTIONS, BISECTIONS = 16, 30
ROUND = 1.5  # the largest ratio of two directions' radii that still counts as a ball


def ignored_entries(reward: GoalFunction, play: ProbeData, scale: TaskScale) -> list[int]:
    """The entries of a goal that differ among achieved goals, and never change the reward."""
    ag, far = _pairs(play)
    goals = np.vstack([ag, far, *edges(reward, ag, far)])
    ag = np.tile(ag, (4, 1))
    usual, extent = reward(ag, goals), np.ptp(np.vstack([play.steps.ag, play.goals]), axis=0)
    extent = extent.clip(min=scale.radii)  # a shift as small as jitter changes no reward
    shifts = extent * np.random.default_rng(0).uniform(-3, 3, goals.shape)

    def is_ignored(entry: int) -> bool:
        moved = goals.copy()
        moved[:, entry] += shifts[:, entry]
        return np.array_equal(reward(ag, moved), usual)

    return [i for i in np.flatnonzero(np.ptp(play.steps.ag, axis=0)).tolist() if is_ignored(i)]


def radii(reached: GoalFunction, play: ProbeData, ignored: Sequence[int] = ()) -> Array:
    """How far the region of success extends, in the directions of some desired goals."""
    ag, far = _pairs(play)
    return lengths(edges(reached, ag, far)[0] - ag, ignored)[~reached(ag, far)]


def lengths(differences: Array, ignored: Sequence[int]) -> Array:
    """Of differences between goals, without the entries that the reward ignores."""
    return np.linalg.norm(np.delete(differences, list(ignored), axis=1), axis=1)


def distances_to_go(episode: Episode, ignored: Sequence[int]) -> Array:
    """At the start and after each step."""
    goals = np.vstack([episode.g[:1], episode.g])[:, : episode.ag.shape[1]]
    return lengths(episode.ag - goals, ignored)


def ball_radius(radii: Array) -> float | None:
    """None unless the region is about as wide in all directions."""
    is_ball = len(radii) and 0 < radii.max() < ROUND * radii.min()
    return float(f"{np.median(radii):.3g}") if is_ball else None


def _pairs(play: ProbeData) -> tuple[Array, Array]:
    """Achieved goals, each with a desired one."""
    rng = np.random.default_rng(0)
    return rng.choice(play.steps.ag, DIRECTIONS), rng.choice(play.goals, DIRECTIONS)


def edges(reward: GoalFunction, ag: Array, far: Array) -> tuple[Array, Array]:
    """On each line from `ag` to `far`, goals just before and after the reward first changes."""
    inside, outside, at_goal = ag, far, reward(ag, ag)
    for _ in range(BISECTIONS):
        middle = (inside + outside) / 2
        same = (reward(ag, middle) == at_goal)[:, None]
        inside, outside = np.where(same, middle, inside), np.where(same, outside, middle)
    return inside, outside


def changes_reward(reward: GoalFunction, entries: list[int], ag: Array, g: Array) -> bool:
    """Whether the reward changes if the goals' `entries` are those of other achieved goals."""
    ag, goals = np.vstack([ag, ag]), np.vstack([g, ag])
    others = goals.copy()
    others[:, entries] = np.roll(ag, 1, axis=0)[:, entries]
    return not np.array_equal(reward(ag, others), reward(ag, goals))
