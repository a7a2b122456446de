"""What an environment's reward for several objects says about one of them."""

import itertools

import numpy as np
from scipy.sparse.csgraph import connected_components

from her.core.data import Array
from her.core.objects import ABSENT, Entries, Objects
from her.probe.reward import GoalReward
from her.probe.tolerance import DIRECTIONS, edges

FAR = 10  # spreads of the goals. An entry that is free to differ by so much is ignored
DENSE = 1e-3  # spreads. A reward that falls within less has no tolerance
GUESSED = 0.6  # spreads: the radius to begin with under such a reward
NEARLY = 0.85  # a radius. Two such errors together leave a ball, and stay within two balls


class ObjectReward:
    """Asks compute_reward about a scene in which every object is where this one is.

    A reward that needs all objects, or counts them, then shows the strictest of their tolerances.
    One with a single tolerance for all shows each object's fair share of it.
    """

    def __init__(self, reward: GoalReward, goals: tuple[Entries, ...]) -> None:
        self._reward, self._count = reward, len(goals)
        pairs = ((entry, i) for goal in goals for i, entry in enumerate(goal) if entry != ABSENT)
        self._sources = [i for _, i in sorted(pairs)]

    def __call__(self, ag: Array, g: Array) -> Array:
        return self._reward(ag[:, self._sources], g[:, self._sources])

    def reached(self, ag: Array, g: Array) -> Array:
        return self(ag, g) >= self._reward.profile.best - 1e-9

    def for_one_object(self, best: float) -> float:
        """What a reward that counts objects pays for each."""
        return (best - self._reward.profile.worst) / self._count

    def radii(self, goal: Array, spread: float) -> tuple[Array, bool]:
        """Of an ellipsoid around `goal` within the tolerance, and whether they are a guess."""
        radii = axis_radii(self, goal, spread)
        if radii.min() < DENSE * spread:
            return np.where(radii < DENSE * spread, GUESSED * spread, radii), True
        directions = np.random.default_rng(0).normal(size=(4 * DIRECTIONS, len(goal)))
        directions /= np.linalg.norm(directions, axis=1, keepdims=True)
        centres = np.tile(goal, (len(directions), 1))
        inside = edges(self, centres, centres + directions * radii)[0] - centres
        return radii * np.linalg.norm(inside / radii, axis=1).min(), False


def are_placed(reward: GoalReward, objects: Objects, ag: Array, g: Array) -> Array:
    """[N, objects]: whether the reward would be its best with all others right at their goals."""
    if objects.radii_are_guessed:
        return np.linalg.norm(objects.split(ag - g) / objects.radii, axis=2) <= objects.aim
    alone = (np.where(np.isin(range(g.shape[1]), entries), ag, g) for entries in objects.goals)
    return np.column_stack([reward(scene, g) >= reward.profile.best - 1e-9 for scene in alone])


def axis_radii(reward: GoalReward | ObjectReward, goal: Array, spread: float) -> Array:
    """How far each entry alone may be from `goal` before the reward changes."""
    steps = FAR * spread * np.vstack([np.eye(len(goal)), -np.eye(len(goal))])
    centres = np.tile(goal, (len(steps), 1))
    extents = np.linalg.norm(edges(reward, centres, centres + steps)[0] - centres, axis=1)
    return extents.reshape(2, -1).min(axis=0)


def shared_tolerances(reward: GoalReward, goal: Array, spread: float) -> Array:
    """[entries, entries]: whether the errors of two entries count towards the same tolerance.

    If all do, that tells no objects apart, and nothing is marked.
    """
    radii, shared = axis_radii(reward, goal, spread), np.zeros((len(goal), len(goal)), bool)
    matters = (radii > DENSE * spread) & (radii < 0.9 * FAR * spread)
    if not (pairs := list(itertools.combinations(np.flatnonzero(matters), 2))):
        return shared
    errors = NEARLY * radii * np.eye(len(goal))[np.array(pairs)].sum(axis=1)
    centres = np.tile(goal, (len(pairs), 1))
    shared[tuple(np.transpose(pairs))] = reward(centres, centres + errors) < reward(
        centres, centres
    )
    return shared & (connected_components(shared[matters][:, matters], directed=False)[0] > 1)
