"""What is told of a run's progress: the display, videos, kept policies and a user's callback."""

import inspect
from collections.abc import Callable, Iterator

import numpy as np
from tqdm import tqdm

from her.app.filming import film
from her.app.problem import Problem
from her.core.data import Metrics, State
from her.core.needs import Need
from her.discovery.search import Search
from her.nn.privileged import without_privileged
from her.policy import Policy
from her.rollout.seeds import evaluation_seeds
from her.store import archive
from her.store.run_folder import RunFolder
from her.training.algorithm import Algorithm
from her.training.display import Display
from her.training.drift import DriftCheck
from her.training.epoch_test import TestResult
from her.training.graph_picture import GraphPicture
from her.training.log import Log
from her.training.loop import Observer
from her.training.pictures import Videos

OnTest = Callable[[Metrics], object] | Callable[[Metrics, Policy], object]


def make_observers(
    problem: Problem,
    algorithm: Algorithm,
    folder: RunFolder,
    policy_file: Callable[[], State],
    on_test: OnTest | None,
    verbose: bool,
) -> Iterator[Observer]:
    """`problem` is the one that tests are played on."""
    given = problem.settings
    if _may_drift_unseen(problem):
        yield DriftCheck(algorithm)
    if verbose:
        yield Display(algorithm.progress, given.steps, "updates" if given.dataset else "steps")
    if given.video_every:
        seeds = evaluation_seeds(given.seed, 1)
        yield Videos(
            lambda actor: film(problem, actor.greedy, seeds, 1), algorithm, given.video_every
        )
    if given.checkpoint_every:
        yield _KeptPolicies(folder, policy_file, given.checkpoint_every, algorithm.progress)
    if on_test:
        yield _Callback(on_test, algorithm)
    if algorithm.search:
        yield _Findings(algorithm.search, None if problem.spec.objects else folder, verbose)
    if algorithm.planner:
        yield GraphPicture(algorithm.planner.graph, folder.path)


def _may_drift_unseen(problem: Problem) -> bool:
    """Whether tests should judge as training does, but cannot be given its age."""
    run = problem.situation
    can_follow = run.has(Need.REPLAY, Need.SINGLE_ENVIRONMENTS)
    return bool(run.facts.goals) and not (can_follow or run.settings.env.test_kwargs)


class _Findings(Observer):
    """Keeps a search's symmetries in the run folder, and names its findings when they change.

    Those of an object's view get no `folder`, since no setting could take them.
    """

    def __init__(self, search: Search, folder: RunFolder | None, verbose: bool) -> None:
        self._search, self._folder, self._verbose = search, folder, verbose
        self._written: dict[str, State] | None = (
            None if folder and folder.symmetries.exists() else {}
        )

    def cycle(self, progress: int) -> None:
        search = self._search
        if self._folder and search.symmetries != self._written:
            self._folder.write_symmetries(search.as_settings())
            self._written = search.symmetries
        if self._verbose:
            for line in search.take_news():
                tqdm.write(f"{progress:>9,} steps  {line}")


class _KeptPolicies(Observer):
    """Saves the policy after each cycle that passes a multiple of `every`."""

    def __init__(
        self, folder: RunFolder, policy_file: Callable[[], State], every: int, progress: int
    ) -> None:
        self._folder, self._policy_file = folder, policy_file
        self._every, self._before = every, progress

    def cycle(self, progress: int) -> None:
        if progress // self._every > self._before // self._every:
            path = self._folder.checkpoint(f"step_{progress}")
            archive.save(path, "checkpoint", self._policy_file())
        self._before = progress


class _Callback(Observer):
    def __init__(self, on_test: Callable[..., object], algorithm: Algorithm) -> None:
        self._on_test, self._algorithm = on_test, algorithm
        self._wants_policy = _needs_two_arguments(on_test)

    def test(self, row: Metrics, result: TestResult, events: Log, progress: int) -> bool:
        policy = Policy(without_privileged(self._algorithm.members()[result.best_member]))
        answer = self._on_test(row, policy) if self._wants_policy else self._on_test(row)
        return answer is True or answer is np.True_  # a logger's return value stops nothing


def _needs_two_arguments(function: Callable[..., object]) -> bool:
    try:
        inspect.signature(function).bind(None)
    except TypeError:
        return True
    except ValueError:  # some built-in functions, such as print, have no signature
        pass
    return False
