"""The test that ends each epoch."""

import math
from collections.abc import Callable
from dataclasses import dataclass

from her.core.data import Episode, Metrics
from her.nn.actor import Actor
from her.rollout.seeds import seeds_for_test
from her.rollout.test_worker import TestWorker, summarise
from her.tasks.base import Task

NEAR = 0.1  # a test this close to the target is worth more episodes


@dataclass(frozen=True)
class TestResult:
    metrics: Metrics
    best_member: int
    episodes: list[list[Episode]]  # of each member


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
        best = max(range(len(members)), key=lambda i: (sort_key(scores[i]), scores[i]["return"]))
        if target is not None and scores[best]["success_rate"] >= target - NEAR - 1e-9:
            played[best] += self.tester.play(members[best].greedy, seeds[short:])
            scores[best] = summarise(played[best])
        metrics = scores[best] | self.task.assess(played[best])
        if len(members) > 1:
            for i, score in enumerate(scores):
                metrics |= {f"member_{i}/{key}": score[key] for key in ("success_rate", "return")}
        return TestResult({f"test/{key}": value for key, value in metrics.items()}, best, played)


def sort_key(score: Metrics, prefix: str = "") -> tuple[float, float]:
    """Higher is better: by success, or by return as long as there is none."""
    success = score[f"{prefix}success_rate"]
    return (0.0, score[f"{prefix}return"]) if math.isnan(success) or not success else (success, 0.0)
