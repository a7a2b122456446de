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
from her.rollout.test_worker import TestWorker, successes, summarise
from her.tasks.base import Task
from her.training.stopping import LONG, NEAR, SHORT, STAGE, StoppingRule

LONGEST = 5  # a test at the end of a run is at most this many times as long as an epoch's
FINAL_ERROR = 0.04  # the standard error of the success rate at which such a test aims
FEW, DECLINE = 10, 0.25  # episodes of a test from training; a fall in success that they can show
UNTESTED: Metrics = {"success_rate": math.nan, "return": math.nan, "episodes": 0}


@dataclass(frozen=True)
class Score:
    """What a test says of a policy."""

    success: float  # 0 also where nothing defines it
    mean_return: float
    return_error: float  # the mean's standard error
    episodes: int
    has_success: bool = False  # whether anything defines it

    @classmethod
    def of(cls, episodes: list[Episode]) -> "Score":
        if not episodes:
            return cls(0.0, -math.inf, 0.0, 0)
        success = counted_success(summarise(episodes))
        returns = np.array([episode.task_r.sum() for episode in episodes])
        error = float(returns.std()) / math.sqrt(len(returns))
        rate, is_defined = float(np.nan_to_num(success)), not math.isnan(success)
        return cls(rate, float(returns.mean()), error, len(episodes), is_defined)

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
    """Short tests, lengthened when they come near a target, so that luck cannot meet it.

    A number of episodes that is None is the test's to choose. See `stopping.py`.
    """

    tester: TestWorker
    task: Task
    seed: int
    n_test_rollouts: int | None
    n_confirm_rollouts: int | None
    prepare: Callable[[], None]

    def __call__(
        self, members: list[Actor], progress: int, targets: list[float], last_success: float = 0.0
    ) -> TestResult:
        """`last_success` is the rate that the test before showed."""
        self.prepare()
        rule = self._rule(len(members), targets, last_success)
        seeds = seeds_for_test(self.seed, progress, max(rule.short, rule.long))
        played = [self.tester.play(member.greedy, seeds[: rule.first]) for member in members]
        scores = [summarise(episodes) for episodes in played]
        ranks = [(score.key, score.mean_return) for score in map(Score.of, played)]
        best = ranks.index(max(ranks))
        episodes, policy = played[best], members[best].greedy
        while (won := successes(episodes)) is not None and (
            look := rule.next_look(len(episodes), int(won.sum()))
        ):
            episodes += self.tester.play(policy, seeds[len(episodes) : look])
        if won is None:  # only returns are left to tell
            episodes += self.tester.play(policy, seeds[len(episodes) : rule.short])
        rate = None if won is None else rule.rate(len(episodes), int(won.sum()))
        scores[best] = summarise(episodes, rate)
        metrics = scores[best] | self.task.assess(episodes)
        if len(members) > 1:
            for i, score in enumerate(scores):
                metrics |= {f"member_{i}/{key}": score[key] for key in ("success_rate", "return")}
        return TestResult({f"test/{k}": v for k, v in metrics.items()}, best, played)

    def _rule(self, members: int, targets: list[float], last_success: float) -> StoppingRule:
        """A population plays whole short tests, by which its members are compared."""
        may_stop_early = self.n_confirm_rollouts is None
        first = 2 * STAGE if last_success > 0 else STAGE
        if self.n_test_rollouts or members > 1 or (targets and not may_stop_early):
            first = self._short
        return StoppingRule(first, self._short, self._long, targets, may_stop_early)

    @property
    def _short(self) -> int:
        return self.n_test_rollouts or SHORT

    @property
    def _long(self) -> int:
        return LONG if self.n_confirm_rollouts is None else self.n_confirm_rollouts

    @property
    def final_episodes(self) -> int:
        """The most of a test at the end of a run. With 0, there is none."""
        return min(max(self._short, self._long), LONGEST * self._short) if self._long else 0

    def _episodes_after(self, earlier: Score) -> int:
        """Of a test at the end of a run. A rate near 0 or 1 is known as well from fewer."""
        if self.n_confirm_rollouts is not None or not earlier.has_success:
            return self.final_episodes
        rate = (earlier.success * earlier.episodes + 1) / (earlier.episodes + 2)
        enough = STAGE * math.ceil(rate * (1 - rate) / FINAL_ERROR**2 / STAGE)
        return min(max(enough, LONG // 2, self._short), self.final_episodes)

    @property
    def fewest_episodes(self) -> int:
        """Of a test that may stop the run."""
        return self._short

    def may_beat(self, earlier: Score, latest: Score) -> bool:
        """Whether a policy that tested so stays a candidate for the best one."""
        return True

    def of_saved(self, policy: State, earlier: Score, progress: int, draw: int) -> TestResult:
        """Test a policy file's content as `her evaluate` would, on the seeds of another `draw`."""
        actor = Actor.from_state(policy["members"][policy["best_member"]])
        present = copy.deepcopy(self.task.state())
        self.task.load(copy.deepcopy(policy["task"]))
        seeds = seeds_for_test(self.seed, progress, self._episodes_after(earlier), draw)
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

    def __call__(
        self, members: list[Actor], progress: int, targets: list[float], last_success: float = 0.0
    ) -> TestResult:
        longer = list(self.episodes)[-self._short :]
        played = longer[-FEW:]
        if targets and Score.of(played).success >= min(targets) - NEAR - 1e-9:
            played = longer
        metrics = summarise(played) | self.task.assess(played) if played else UNTESTED
        return TestResult({f"test/{key}": value for key, value in metrics.items()}, 0, [played])

    @property
    def final_episodes(self) -> int:
        return 0

    @property
    def fewest_episodes(self) -> int:
        return min(FEW, self._short)

    def may_beat(self, earlier: Score, latest: Score) -> bool:
        if earlier.episodes < self.fewest_episodes:
            return False
        if earlier.success or latest.success:
            return earlier.success > latest.success + DECLINE
        error = math.hypot(earlier.return_error, latest.return_error)
        return earlier.mean_return > latest.mean_return + 2 * error
