"""The evidence that refutes a run's guesses. It is looked at whenever the updates have doubled."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from her.core.data import Array, Episode, State
from her.rollout.seeds import seeds_for_test
from her.rollout.test_worker import TestWorker
from her.training.algorithm import Algorithm

FIRST_LOOK = 750  # updates
SEEDS = 3  # the draw of test seeds that trials use, the same at every look
EPISODES, MOST_EPISODES = 10, 40
SURE = 0.02  # the chance of a difference in successes below which it is not put down to luck
PROGRESS = 0.9  # a distance must fall below this share of what it was at the last look
FEWEST_STUCK = 3  # episodes that end beyond two radii of success and a quarter of their way
COMPARED_STEPS = 500


@dataclass(frozen=True)
class Trials:
    """All ranks call this together, and reach the same verdict."""

    keys: list[str]  # the settings that are on trial
    algorithm: Algorithm
    tester: TestWorker
    seed: int
    success_radius: float
    changes_reward: Callable[[Array, Array], bool]  # whether the ignored entries do, at these goals

    def look(self, memory: State) -> tuple[str, str] | None:
        """The key that is refuted, if any, and the evidence. `memory` is saved with the run."""
        if not self.keys or self.algorithm.updates < memory.get("due", FIRST_LOOK):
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
        """Compare the policy with and without waypoints on the same episodes, by a sign test.

        A young graph can mislead for a while. So unless the policy alone solves most episodes, the
        waypoints must lose at two looks in a row.
        """
        from scipy import stats  # slow to import, and most runs do not plan

        policy, alone, guided = self.algorithm.actor, np.zeros(0, bool), np.zeros(0, bool)
        for seeds in np.split(self._seeds(MOST_EPISODES), MOST_EPISODES // EPISODES):
            alone = np.append(
                alone, _won(self.tester.play(policy.with_net(policy.net).greedy, seeds))
            )
            if not alone.any():
                break
            guided = np.append(guided, _won(self.tester.play(policy.greedy, seeds)))
            if guided.sum() > alone.sum() or guided.mean() >= 0.9:
                break
        differ = alone[: len(guided)] != guided
        lost = bool(stats.binom.cdf(guided[differ].sum(), differ.sum(), 0.5) < SURE)
        lost_before, memory["waypoints_lost"] = memory.get("waypoints_lost"), lost
        if not (lost and (lost_before or alone.mean() >= 0.5)):
            return None
        return (
            f"The policy solved {alone.sum()} of {len(alone)} episodes without waypoints, and "
            f"{guided.sum()} with them."
        )

    def _one_step_is_not_enough(self, memory: State) -> str | None:
        """A policy that looks one step ahead stops gaining on goals that need a longer view."""
        episodes = self.tester.play(self.algorithm.actor.greedy, self._seeds(MOST_EPISODES))
        start, end = np.transpose([_distances(episode) for episode in episodes])
        before, memory["distance"] = memory.get("distance", start.mean()), float(end.mean())
        stuck = np.sum(~_won(episodes) & (end > np.maximum(2 * self.success_radius, start / 4)))
        if stuck < FEWEST_STUCK or end.mean() < PROGRESS * before:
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

    def _seeds(self, count: int) -> Array:
        return seeds_for_test(self.seed, 0, count, SEEDS)


def _won(episodes: list[Episode]) -> Array:
    return np.array([(episode.success == 1).any() for episode in episodes])


def _distances(episode: Episode) -> tuple[float, float]:
    """From the goal, at the start and at the end."""
    first, last = (np.linalg.norm(episode.ag[t] - episode.g[t]) for t in (0, -1))
    return float(first), float(last)
