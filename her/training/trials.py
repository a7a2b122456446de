"""The evidence that refutes a run's guesses.

Training's own episodes are looked at after every cycle. Evidence that takes episodes of its own is
gathered whenever the updates have doubled.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from her.core.data import Array, Episode, State
from her.rollout.seeds import seeds_for_test
from her.rollout.test_worker import TestWorker
from her.training.algorithm import Algorithm

FIRST_LOOK = 750  # updates at least,
UPDATES_PER_STEP = 8  # and so many for each step of an episode, since long ones make a look costly
SEED_STREAM = 3  # trials have test seeds of their own, the same at every look
EPISODES, MOST_EPISODES = 10, 40
P_VALUE = 0.02  # the threshold of the sign test
FAR = 3  # radii of success
PROGRESS = 0.7  # the distance beyond that must fall below this share of what it last was
FEWEST_STUCK = 3  # episodes
COMPARED_STEPS = 500


@dataclass(frozen=True)
class Trials:
    """All ranks call this together, and reach the same verdict."""

    keys: list[str]  # the settings that are on trial
    algorithm: Algorithm
    tester: TestWorker
    seed: int
    episode_length: int
    success_radius: float
    has_costs: Callable[[], bool]  # whether training has met a penalty, a bonus or a crash
    changes_reward: Callable[[Array, Array], bool]  # whether the ignored entries do, at these goals

    def look(self, memory: State) -> tuple[str, str] | None:
        """The key that is refuted, if any, and the evidence. `memory` is saved with the run."""
        if "agent" in self.keys and self.has_costs():
            return "agent", "Training has met a penalty or a crash, which a servo ignores."
        first = max(FIRST_LOOK, UPDATES_PER_STEP * self.episode_length)
        if not self.keys or self.algorithm.updates < memory.get("due", first):
            return None
        memory["due"] = 2 * self.algorithm.updates
        checks = {
            "planner": self._waypoints_mislead,
            "agent": self._one_step_is_not_enough,
            "gamma": self._one_step_is_not_enough,
            "ignored_goal_entries": self._ignored_entries_matter,
        }
        verdicts = ((key, checks[key](memory)) for key in self.keys)
        return next(((key, evidence) for key, evidence in verdicts if evidence), None)

    def _waypoints_mislead(self, memory: State) -> str | None:
        """Compare the policy with and without waypoints, on the same episodes.

        A young graph can mislead for a while. So unless the policy alone solves most episodes, the
        waypoints must lose a sign test at two looks in a row.
        """
        from scipy import stats  # slow to import, and most runs do not plan

        policy = self.algorithm.actor
        alone: list[Episode] = []
        guided: list[Episode] = []
        lost_before, memory["waypoints_lost"] = memory.get("waypoints_lost"), False
        for seeds in np.split(self._seeds(), MOST_EPISODES // EPISODES):
            alone += self.tester.play(policy.with_net(policy.net).greedy, seeds)
            if not _won(alone).any():
                return None
            guided += self.tester.play(policy.greedy, seeds)
            if _won(guided).sum() > _won(alone).sum():
                return None
        won, won_alone = _won(guided), _won(alone)
        differ = won != won_alone
        lost = bool(stats.binom.cdf(won[differ].sum(), differ.sum(), 0.5) < P_VALUE)
        memory["waypoints_lost"] = lost
        are_detours = won_alone.mean() >= 0.9 and _return(alone) > _return(guided)
        if not (are_detours or (lost and (lost_before or won_alone.mean() >= 0.5))):
            return None
        return (
            f"Without waypoints the policy solved {won_alone.sum()} of {len(alone)} episodes, with "
            f"a return of {_return(alone):.3g}. With them: {won.sum()}, and {_return(guided):.3g}."
        )

    def _one_step_is_not_enough(self, memory: State) -> str | None:
        """A policy that looks one step ahead stops gaining on goals that need a longer view."""
        episodes = self.tester.play(self.algorithm.actor.greedy, self._seeds())
        start, end = np.transpose([_distances(episode) for episode in episodes])
        before, memory["distances"] = memory.get("distances", start), end
        lost = ~_won(episodes)
        if not (stuck := count_stuck(before[lost], end[lost], self.success_radius)):
            return None
        return (
            f"The policy ends far from the goal in {stuck} of {len(episodes)} episodes, and has "
            "stopped getting nearer."
        )

    def _ignored_entries_matter(self, memory: State) -> str | None:
        buffer, rng = self.algorithm.buffer, np.random.default_rng(self.algorithm.updates)
        assert buffer
        positions = buffer.draw(rng, COMPARED_STEPS)
        ag, g = buffer.column("ag", positions + 1), buffer.column("g", positions)
        if not any(self.tester.parallel.gather(self.changes_reward(ag, g))):
            return None
        return "The entries that compute_reward seemed to ignore do change it in later states."

    def _seeds(self) -> Array:
        return seeds_for_test(self.seed, 0, MOST_EPISODES, SEED_STREAM)


def count_stuck(before: Array, now: Array, success_radius: float) -> int:
    """How many episodes ended far from their goals at both looks; 0 if few, or if they got nearer.

    Progress is judged on these episodes alone, since gains in the others would hide them.
    """
    before, now = before - FAR * success_radius, now - FAR * success_radius
    far = (before > 0) & (now > 0)
    got_nearer = now[far].sum() < PROGRESS * before[far].sum()
    return 0 if got_nearer or far.sum() < FEWEST_STUCK else int(far.sum())


def _won(episodes: list[Episode]) -> Array:
    return np.array([(episode.success == 1).any() for episode in episodes])


def _return(episodes: list[Episode]) -> float:
    return float(np.mean([episode.r.sum() for episode in episodes]))


def _distances(episode: Episode) -> tuple[float, float]:
    """From the goal, at the start and at the end."""
    first, last = (np.linalg.norm(episode.ag[t] - episode.g[t]) for t in (0, -1))
    return float(first), float(last)
