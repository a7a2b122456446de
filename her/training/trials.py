"""The evidence that refutes a run's guesses.

Training's own episodes are looked at after every cycle. Evidence that takes episodes of its own is
gathered at longer and longer intervals.
"""

import itertools
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from her.core.data import Array, Episode, State
from her.probe.radius import RadiusCheck
from her.probe.tolerance import distances_to_go, lengths
from her.replay.buffer import split_rows
from her.rollout.seeds import seeds_for_test
from her.rollout.test_worker import TestWorker
from her.training.algorithm import Algorithm

MIN_UPDATES = 750  # before a look,
UPDATES_PER_STEP = 8  # and so many for each step of an episode, since long ones make a look costly
SEED_STREAM = 3  # trials have test seeds of their own, the same at every look
EPISODES, MAX_EPISODES = 10, 40
FEW, MANY = 3, 10  # of those episodes
P_VALUE = 0.02  # the threshold of the sign test
FAR = 3  # radii of success
PROGRESS = 0.65  # a distance must fall below this share of what it was at the last look
COMPARED_STEPS, ROWS = 500, 1000
CLEARLY = 6  # of `EPISODES`
POOR_MODEL, MODEL_STEPS = 0.75, 3000  # a model's error is too large, after so many steps


@dataclass(frozen=True)
class Trials:
    """All ranks call this together, and reach the same verdict."""

    keys: list[str]  # the settings that are on trial
    algorithm: Algorithm
    tester: TestWorker
    seed: int
    episode_length: int
    success_radius: float
    ignored_entries: list[int]  # of the goal
    has_costs: Callable[[], bool]  # whether training has met a penalty, a bonus or a crash
    changes_reward: Callable[[Array, Array], bool]  # whether the ignored entries do, at these goals
    radius_check: RadiusCheck | None
    against_objects: Callable[[], str | None]
    training_length: int  # the steps after which training's episodes are cut
    unheld_tester: Callable[[], TestWorker]  # makes one whose policy decides at every step

    def look(self, memory: State) -> tuple[str, str] | None:
        """The key that is refuted, if any, and the evidence. `memory` is saved with the run."""
        if "agent" in self.keys and self.has_costs():
            return "agent", "Training has met a penalty or a crash, which a servo ignores."
        if "model" in self.keys and self.has_costs():
            return "model", "Training has met a penalty or a crash, which a model may overlook."
        if "env.goal" in self.keys and self.radius_check and self.radius_check.objection:
            return "env.goal", self.radius_check.objection
        if "objects" in self.keys and (objection := self.against_objects()):
            return "objects", objection
        checks = {  # each with the factor by which the updates grow from one look to the next
            "planner": (self._waypoints_mislead, 1.5),
            "agent": (self._servo_fails, 2),
            "model": (self._model_fails, 1.2),
            "gamma": (self._short_sight_fails, 2),
            "ignored_goal_entries": (self._ignored_entries_matter, 2),
            "env.action_repeat": (self._holding_overshoots, 2),
            "env.train_path_length": (self._successes_come_late, 2),
            "curriculum": (self._goals_have_been_reached, 2),
        }
        updates = self.algorithm.updates
        fewest = max(MIN_UPDATES, UPDATES_PER_STEP * self.episode_length)
        for key in filter(checks.__contains__, self.keys):
            (check, growth), own = checks[key], memory.setdefault(key, {"due": fewest})
            if updates >= own["due"]:
                own["due"] = max(growth * updates, updates + fewest)
                if evidence := check(own):
                    return key, evidence
        return None

    def _waypoints_mislead(self, memory: State) -> str | None:
        """Compare the policy with and without waypoints, on the same episodes.

        A young graph can mislead for a while. So unless the policy alone solves most episodes, the
        waypoints must lose a sign test at two looks in a row.
        """
        from scipy import stats  # slow to import, and most runs do not plan

        policy = self.algorithm.actor
        alone: list[Episode] = []
        guided: list[Episode] = []
        lost_before, memory["lost"] = memory.get("lost"), False
        for seeds in np.split(self._seeds(), MAX_EPISODES // EPISODES):
            alone += self.tester.play(policy.with_net(policy.net).greedy, seeds)
            if not _won(alone).any():
                return None
            guided += self.tester.play(policy.greedy, seeds)
            if _won(guided).sum() > _won(alone).sum():
                return None
        won, won_alone = _won(guided), _won(alone)
        differ = won != won_alone
        lost = memory["lost"] = bool(stats.binom.cdf(sum(won[differ]), sum(differ), 0.5) < P_VALUE)
        gets_near = [
            self._distances(episode).min() < FAR * self.success_radius for episode in alone
        ]
        are_detours = np.mean(won_alone | gets_near) >= 0.9 and _return(alone) > _return(guided)
        if not (are_detours or (lost and (lost_before or won_alone.mean() >= 0.5))):
            return None
        return (
            f"Without waypoints the policy solved {won_alone.sum()} of {len(alone)} episodes, with "
            f"a return of {_return(alone):.3g}. With them: {won.sum()}, and {_return(guided):.3g}."
        )

    def _servo_fails(self, memory: State) -> str | None:
        """A servo that suits its task gets precise much sooner than a critic, so it must."""
        episodes = self.tester.play(self.algorithm.actor.greedy, self._seeds())
        in_vain = sum(
            episode.success[-1] == 0 and self._distances(episode)[-1] < self.success_radius / 2
            for episode in episodes
        )
        if in_vain >= MANY:
            return (
                f"The policy ends where its goal was, and still fails, in {in_vain} of "
                f"{len(episodes)} episodes. The goal moves, or success asks for more than nearness."
            )
        far, near = self._stuck(episodes, memory, FAR, 1)
        # While a servo refines its aim, its near misses can stand still from one look to the next.
        had_stalled, memory["stalled"] = memory.get("stalled"), near >= MANY
        if had_stalled and near >= MANY:
            return _ends_short(near)
        return _ends_short(far) if far >= FEW else None

    def _short_sight_fails(self, memory: State) -> str | None:
        episodes = self.tester.play(self.algorithm.actor.greedy, self._seeds())
        (far,) = self._stuck(episodes, memory, FAR)
        return _ends_short(far) if far >= FEW else None

    def _stuck(self, episodes: list[Episode], memory: State, *radii: int) -> list[int]:
        """For each distance, in radii of success, how many episodes have stayed beyond it.

        A policy that looks one step ahead stops gaining on goals that need a longer view.
        """
        start, end = np.transpose([self._distances(episode)[[0, -1]] for episode in episodes])
        before, memory["distances"] = np.asarray(memory.get("distances", start)), end
        lost = ~_won(episodes)
        return [count_stuck(before[lost], end[lost], k * self.success_radius) for k in radii]

    def _model_fails(self, memory: State) -> str | None:
        """A young model has seen few contacts, so it must fail at several looks in a row."""
        imagination = self.algorithm.imagination
        assert imagination
        fails = imagination.error > POOR_MODEL and self.algorithm.env_steps >= MODEL_STEPS
        memory["failed"] = memory.get("failed", 0) + 1 if fails else 0
        if memory["failed"] < FEW:
            return None
        return f"The model misses the achieved goal's next change by {imagination.error:.0%} of it."

    def _ignored_entries_matter(self, memory: State) -> str | None:
        buffer, rng = self.algorithm.buffer, np.random.default_rng(self.algorithm.updates)
        assert buffer
        positions = buffer.draw(rng, COMPARED_STEPS)
        ag, g = buffer.column("ag", positions + 1), buffer.column("g", positions)
        if not any(self.tester.parallel.gather(self.changes_reward(ag, g))):
            return None
        return "The entries that compute_reward seemed to ignore do change it in later states."

    def _holding_overshoots(self, memory: State) -> str | None:
        """If training comes near its goals and misses them, try the policy without holding."""
        near = FAR * self.success_radius
        if not self._mostly_fails(lambda d: d.min() < min(near, d[0] / 3)):
            return None
        greedy, seeds = self.algorithm.actor.greedy, self._seeds()[:EPISODES]
        if (won := _won(self.tester.play(greedy, seeds)).sum()) > EPISODES - CLEARLY:
            return None
        won_unheld = _won(self.unheld_tester().play(greedy, seeds)).sum()
        if won_unheld < won + CLEARLY:
            return None
        return (
            f"Deciding at every step, the policy solved {won_unheld} of {EPISODES} episodes. "
            f"Holding its actions, it solved {won}."
        )

    def _successes_come_late(self, memory: State) -> str | None:
        """If training's episodes are cut while they still gain on their goals, play whole ones."""
        gain = self.success_radius / 2
        if not self._mostly_fails(lambda d: d[-1] + gain < d[: 3 * len(d) // 4 + 1].min()):
            return None
        episodes = self.tester.play(self.algorithm.actor.greedy, self._seeds()[:EPISODES])
        late = sum(int(np.argmax(e.success == 1)) >= self.training_length for e in episodes)
        if late < CLEARLY:
            return None
        return f"The policy solved {late} of {EPISODES} episodes only after training's would end."

    def _mostly_fails(self, in_this_way: Callable[[Array], bool]) -> bool:
        """Whether most of training's latest episodes fail so, judging by their distances to go.

        Whole episodes are costly, so these trials play none until training gives cause.
        """
        buffer = self.algorithm.buffer
        assert buffer
        latest = buffer.between(buffer.rows_added - min(buffer.rows_held, ROWS), buffer.rows_added)
        own = [
            not (rows["success"][:-1] == 1).any()
            and in_this_way(lengths(rows["ag"][1:] - rows["g"][:-1], self.ignored_entries))
            for rows in split_rows(latest)
        ]
        failed = list(itertools.chain(*self.tester.parallel.gather(own)))
        return sum(failed) > len(failed) / 2

    def _goals_have_been_reached(self, memory: State) -> str | None:
        buffer, rng = self.algorithm.buffer, np.random.default_rng(self.algorithm.updates)
        assert buffer
        positions = buffer.draw(rng, COMPARED_STEPS)
        ag, g = buffer.column("ag", positions + 1), buffer.column("g", positions)
        nearest = np.linalg.norm(g[:, None] - ag, axis=2).min(axis=1)
        share = np.mean(self.tester.parallel.gather((nearest < self.success_radius / 2).mean()))
        return f"By now the object has been at {share:.0%} of the goals." if share > 0.9 else None

    def _distances(self, episode: Episode) -> Array:
        return distances_to_go(episode, self.ignored_entries)

    def _seeds(self) -> Array:
        return seeds_for_test(self.seed, 0, MAX_EPISODES, SEED_STREAM)


def count_stuck(before: Array, now: Array, limit: float) -> int:
    """How many episodes ended beyond the `limit` at both looks; 0 if they have come nearer to it.

    Progress is judged on these episodes alone, since gains in the others would hide them.
    """
    before, now = before - limit, now - limit
    beyond = (before > 0) & (now > 0)
    return 0 if now[beyond].sum() < PROGRESS * before[beyond].sum() else int(beyond.sum())


def _ends_short(count: int) -> str:
    return (
        f"The policy ends short of the goal in {count} of {MAX_EPISODES} episodes, and has stopped "
        "getting nearer."
    )


def _won(episodes: list[Episode]) -> Array:
    return np.array([(episode.success == 1).any() for episode in episodes])


def _return(episodes: list[Episode]) -> float:
    return float(np.mean([episode.r.sum() for episode in episodes]))
