"""From settings to the test that ends each epoch."""

from her.app.problem import Problem, read_problem
from her.app.saved import check_fit, test_version
from her.core.errors import HerError
from her.envs.make import EnvFactory
from her.nn import torch_rng
from her.rollout.test_worker import TestWorker
from her.tasks.base import Task
from her.tasks.goal import GoalTask
from her.training.epoch_test import EpochTest

TEST_ENVS = 10  # over all ranks


def read_test_problem(problem: Problem, make_env: EnvFactory | None, task: Task | None) -> Problem:
    """With `env.test_kwargs`, tests have their own environment, and their own copy of the task.

    `make_env` and `task` are the user's own, if any. The task must not have been set up.
    """
    if not problem.settings.env.test_kwargs:
        return problem
    if problem.conflict and problem.conflict.fatal:
        raise HerError(
            f"{problem.conflict.cause} env.test_kwargs needs one. Leave it out, and test "
            "afterwards with `her evaluate` and env.kwargs."
        )
    settings, make_env = test_version(problem.settings, make_env)
    with torch_rng.forked():
        tested = read_problem(settings, problem.parallel, problem.resources, make_env, task)
    check_fit(problem.spec, tested.spec)
    return tested


def make_epoch_test(tested: Problem, trained: Task) -> EpochTest:
    given = tested.settings
    size = max(1, tested.parallel.share(min(TEST_ENVS, given.n_test_rollouts)))
    collector = tested.collector(tested.shared_pool(size), keep_frames=False)
    tester = TestWorker(collector, tested.parallel)

    def follow_training() -> None:
        # All that a GoalTask knows is about its environment, and the test's differs.
        if tested.task is not trained and type(trained) is not GoalTask:
            tested.task.load(trained.state())

    rollouts = given.n_test_rollouts, given.n_confirm_rollouts
    return EpochTest(tester, tested.task, given.seed, *rollouts, follow_training)
