"""The test that ends each epoch, and the longer ones that end a run."""

import copy
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from her.core.data import Episode, Metrics, State
from her.core.success import counted_success
from her.nn.actor import Actor
from her.rollout.seeds import seeds_for_test
from her.rollout.test_worker import TestWorker, summarise
from her.tasks.base import Task

NEAR = 0.1  # a test this close to the target is worth more episodes
LONGEST = 5  # a test at the end of a run is at most this many times as long as an epoch's
FEW, DECLINE = 10, 0.25  # episodes of a test from training; a fall in success that they can show
UNTESTED: Metrics = {"success_rate": math.nan, "return": math.nan, "episodes": 0}


@dataclass(frozen=True)
class Score:
    """What a test says of a policy."""

    success: float  # 0 also where nothing defines it
    mean_return: float
    return_error: float  # the mean's standard error
    episodes: int

    @classmethod
    def of(cls, episodes: list[Episode]) -> "Score":
        if not episodes:
            return cls(0.0, -math.inf, 0.0, 0)
        success = counted_success(summarise(episodes))
        returns = np.array([episode.task_r.sum() for episode in episodes])
        error = float(returns.std()) / math.sqrt(len(returns))
        return cls(float(np.nan_to_num(success)), float(returns.mean()), error, len(episodes))

    @property
    def key(self) -> tuple[float, float]:
        """Higher is better: by success, or by return as long as there is none."""
        return (self.success, 0.0) if self.success else (0.0, self.mean_return)


@dataclass(frozen=True)
class TestResult:
    metrics: Metrics
    best_member: int
    episodes: list[list[Episode]]  # of each member

    @property
    def score(self) -> Score:
        return Score.of(self.episodes[self.best_member])


@dataclass(frozen=True)
class EpochTest:
    """Short tests, lengthened when they come near a target, so that luck cannot meet it."""

    tester: TestWorker
    task: Task
    seed: int
    n_test_rollouts: int
    n_confirm_rollouts: int
    prepare: Callable[[], None]

    def __call__(self, members: list[Actor], progress: int, target: float | None) -> TestResult:
        self.prepare()
        short = self.n_test_rollouts
        seeds = seeds_for_test(self.seed, progress, max(short, self.n_confirm_rollouts))
        played = [self.tester.play(member.greedy, seeds[:short]) for member in members]
        scores = [summarise(episodes) for episodes in played]
        ranks = [(score.key, score.mean_return) for score in map(Score.of, played)]
        best = ranks.index(max(ranks))
        if target is not None and counted_success(scores[best]) >= target - NEAR - 1e-9:
            played[best] += self.tester.play(members[best].greedy, seeds[short:])
            scores[best] = summarise(played[best])
        metrics = scores[best] | self.task.assess(played[best])
        if len(members) > 1:
            for i, score in enumerate(scores):
                metrics |= {f"member_{i}/{key}": score[key] for key in ("success_rate", "return")}
        return TestResult({f"test/{key}": value for key, value in metrics.items()}, best, played)

    @property
    def final_episodes(self) -> int:
        """Of a test at the end of a run. With 0, there is none."""
        short, long = self.n_test_rollouts, self.n_confirm_rollouts
        return min(max(short, long), LONGEST * short) if long else 0

    @property
    def fewest_episodes(self) -> int:
        """Of a test that may stop the run."""
        return 0

    def may_beat(self, earlier: Score, latest: Score) -> bool:
        """Whether a policy that tested so stays a candidate for the best one."""
        return True

    def of_saved(self, policy: State, progress: int, draw: int) -> TestResult:
        """Test a policy file's content as `her evaluate` would, on the seeds of another `draw`."""
        actor = Actor.from_state(policy["members"][policy["best_member"]])
        present = copy.deepcopy(self.task.state())
        self.task.load(copy.deepcopy(policy["task"]))
        seeds = seeds_for_test(self.seed, progress, self.final_episodes, draw)
        played = self.tester.play(actor.greedy, seeds)
        metrics = summarise(played) | self.task.assess(played)
        self.task.load(present)
        return TestResult({f"test/{key}": value for key, value in metrics.items()}, 0, [played])


@dataclass(frozen=True)
class FromTraining(EpochTest):
    """Plays nothing, and looks at the latest greedy episodes of training.

    They are few, and were played by earlier policies. So the latest policy counts as the best,
    unless they show a clear decline.
    """

    episodes: Sequence[Episode]

    def __call__(self, members: list[Actor], progress: int, target: float | None) -> TestResult:
        longer = list(self.episodes)[-self.n_test_rollouts :]
        played = longer[-FEW:]
        if target is not None and Score.of(played).success >= target - NEAR - 1e-9:
            played = longer
        metrics = summarise(played) | self.task.assess(played) if played else UNTESTED
        return TestResult({f"test/{key}": value for key, value in metrics.items()}, 0, [played])

    @property
    def final_episodes(self) -> int:
        return 0

    @property
    def fewest_episodes(self) -> int:
        return min(FEW, self.n_test_rollouts)

    def may_beat(self, earlier: Score, latest: Score) -> bool:
        if earlier.episodes < self.fewest_episodes:
            return False
        if earlier.success or latest.success:
            return earlier.success > latest.success + DECLINE
        error = math.hypot(earlier.return_error, latest.return_error)
        return earlier.mean_return > latest.mean_return + 2 * error
