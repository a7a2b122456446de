"""From settings to a finished run."""

import contextlib
import logging
from collections.abc import Callable, Iterator

import torch

from her.app.algorithms import make_algorithm, start_from_saved
from her.app.diagnosis import diagnose
from her.app.epoch_test import make_epoch_test
from her.app.filming import film
from her.app.problem import Problem, read_problem
from her.app.report import problems, summary
from her.app.resume import open_saved
from her.app.saved import check_fit
from her.core import Metrics, State, dotted
from her.envs.make import EnvFactory
from her.formats.run_folder import RunFolder, new_path
from her.parallel import Parallel
from her.rollout.seeds import evaluation_seeds
from her.settings.schema import Settings
from her.tasks.base import Task
from her.training.algorithm import Algorithm
from her.training.display import Display
from her.training.epoch_test import TestResult
from her.training.log import Log
from her.training.loop import Loop, Observer, Result, Schedule
from her.training.pictures import Maps, Videos

log = logging.getLogger(__name__)


def run(
    settings: Settings,
    parallel: Parallel,
    *,
    started: float,
    make_env: EnvFactory | None = None,
    task: Task | None = None,
    on_test: Callable[[Metrics], object] | None = None,
    verbose: bool = True,
) -> Result:
    """Train to the end. Nothing is written until the settings have proved usable."""
    first = parallel.rank == 0
    with contextlib.ExitStack() as resources:
        resources.enter_context(_torch_state(min(settings.threads, parallel.cores())))
        folder = RunFolder(settings.run_dir or "")
        resources.callback(lambda: folder.close())
        if first and settings.run_dir and not settings.resume:
            folder.check_unused()
        resuming = first and settings.resume
        saved, known = parallel.broadcast(
            open_saved(folder, settings) if resuming else (None, None)
        )
        regrouped = saved is not None and len(saved["ranks"]) != parallel.size
        generation = saved["run"]["at"]["cycles"] if saved and regrouped else 0
        problem = read_problem(
            settings, parallel, resources, make_env, task, generation=generation, known=known
        )
        if known:
            check_fit(known, problem.spec)
        algorithm = make_algorithm(problem, make_env, task)
        tests = make_epoch_test(problem)
        if settings.init_from and not saved:
            start_from_saved(settings.init_from, algorithm, parallel)
        if not settings.run_dir:
            env = settings.env
            name = env.preset if env.preset not in (None, "custom") else env.id
            folder = RunFolder(parallel.broadcast(new_path(name, settings.seed) if first else ""))
        config = settings.model_copy(update={"run_dir": str(folder.path), "resume": None})
        stored = config.model_dump(mode="json")

        def policy_state(best_member: int) -> State:
            return {
                "members": [member.to_state() for member in algorithm.members()],
                "best_member": best_member,
                "settings": stored | {"run_dir": None},
                "task": problem.task.state(),
                "env_steps": algorithm.env_steps,
            }

        schedule = Schedule(
            settings.steps, settings.n_cycles, settings.stop_at_success, settings.target_success
        )
        maps = Maps(problem.plane, algorithm, parallel, folder.path) if problem.plane else None
        loop = Loop(
            algorithm,
            tests,
            schedule,
            folder,
            parallel,
            policy_state,
            maps.coverage if maps else None,
        )
        if saved:
            loop.restore(saved)
        observers: list[Observer] = []
        if first:
            (folder.write_config if settings.resume else folder.create)(stored)
            loop.open_log(dotted(stored))
            for text in problems(problem):
                log.warning(text)
            if verbose:
                print(summary(problem, algorithm, folder.path), flush=True)
            observers = [
                *_observers(problem, algorithm, on_test, verbose),
                *([maps] if maps else []),
            ]
        for observer in observers:
            resources.callback(observer.close)
        result = loop.run(observers, started)
        if first and not result.signal:
            for text in diagnose(problem, algorithm, result.history):
                log.warning(text)
        return result


def _observers(
    problem: Problem,
    algorithm: Algorithm,
    on_test: Callable[[Metrics], object] | None,
    verbose: bool,
) -> Iterator[Observer]:
    given = problem.settings
    if verbose:
        yield Display(algorithm.progress, given.steps, "updates" if given.dataset else "steps")
    if given.video_every:
        seeds = evaluation_seeds(given.seed, 1)
        yield Videos(
            lambda actor: film(problem, actor.greedy, seeds, 1), algorithm, given.video_every
        )
    if on_test:
        yield _Callback(on_test)


@contextlib.contextmanager
def _torch_state(threads: int) -> Iterator[None]:
    """Set torch up for small networks, and leave it to the caller as it was."""
    before = torch.get_num_threads()
    torch.set_num_threads(threads)
    torch.set_flush_denormal(True)  # Adam's averages decay into denormals, which are slow
    try:
        with torch.random.fork_rng(devices=[]):
            yield
    finally:
        torch.set_flush_denormal(False)
        torch.set_num_threads(before)


class _Callback(Observer):
    def __init__(self, on_test: Callable[[Metrics], object]) -> None:
        self._on_test = on_test

    def test(self, row: Metrics, result: TestResult, events: Log, progress: int) -> bool:
        return bool(self._on_test(row))
