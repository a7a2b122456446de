"""From settings to the test that ends each epoch."""

from her.app.problem import FromPython, Problem
from her.app.reading import read_problem
from her.app.saved import check_fit, grow_to, test_version
from her.core.errors import HerError
from her.rollout.test_worker import TestWorker
from her.system import torch_rng
from her.training.algorithm import Algorithm
from her.training.epoch_test import EpochTest, FromTraining
from her.training.stopping import STAGE

TEST_ENVS = 10  # over all ranks, for a number of episodes that is given


def read_test_problem(problem: Problem, from_python: FromPython) -> Problem:
    """With `env.test_kwargs`, tests have their own environment, and their own copy of the task.

    A task in `from_python` must not have been set up.
    """
    if not problem.settings.env.test_kwargs:
        return problem
    if problem.conflict and problem.conflict.fatal:
        raise HerError(
            f"{problem.conflict.cause} env.test_kwargs needs one. Leave it out, and test "
            "afterwards with `her evaluate` and env.kwargs."
        )
    settings, from_python = test_version(problem.stored, from_python)
    settings = settings.model_copy(update={"objects": "auto"})  # as `played` has them
    with torch_rng.forked():
        parts = settings, problem.parallel, problem.resources, from_python
        tested = read_problem(*parts, may_guess=False, played=problem.spec)
    if tested.spec.views_per_step != problem.spec.views_per_step:
        raise HerError(
            "env.test_kwargs cannot change the number of objects. Leave it out, and test "
            "afterwards with `her evaluate` and env.kwargs."
        )
    check_fit(problem.spec, tested.spec)
    return tested


def make_epoch_test(tested: Problem, training: Problem, algorithm: Algorithm) -> EpochTest:
    given, trained = tested.settings, training.task
    short, long = (
        None if count == "auto" else int(count)
        for count in (given.n_test_rollouts, given.n_confirm_rollouts)
    )
    size = max(1, tested.parallel.share(min(TEST_ENVS, short or STAGE)))
    collector = tested.test_collector(tested.shared_pool(size))
    tester = TestWorker(collector, tested.parallel)

    def follow_training() -> None:
        """A goal task keeps its own estimates, which are about the tests' environment."""
        if tested.task is trained:
            return
        grow_to(training.age, tested, given.env.test_kwargs)
        goal_task = tested.task.goal_task
        estimates = goal_task.inferred.state() if goal_task else {}
        tested.task.load(trained.state())
        if goal_task:
            goal_task.inferred.load(estimates)

    parts = tester, tested.task, given.seed, short, long, follow_training
    own = algorithm.greedy_episodes
    return EpochTest(*parts) if own is None else FromTraining(*parts, own)
