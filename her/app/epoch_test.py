"""From settings to the test that ends each epoch."""

from her.app.problem import Problem
from her.rollout.test_worker import TestWorker
from her.training.epoch_test import EpochTest

TEST_ENVS = 10


def make_epoch_test(problem: Problem) -> EpochTest:
    given = problem.settings
    size = min(TEST_ENVS, max(1, problem.parallel.share(given.n_test_rollouts)))
    pool = problem.shared_pool(size)
    tester = TestWorker(problem.collector(pool), problem.parallel)
    return EpochTest(
        tester, problem.task, given.seed, given.n_test_rollouts, given.n_confirm_rollouts
    )
