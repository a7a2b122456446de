"""From settings to a finished run."""

import contextlib
import itertools
import logging
import re
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import torch

from her import storage
from her.config.compose import from_stored, resumed
from her.config.filming import film
from her.config.off_policy import make_off_policy, make_offline
from her.config.problem import Problem, read_problem
from her.config.report import problems, summary
from her.config.saved import check_fit
from her.config.schema import EsSettings, ReinforceSettings, Settings
from her.config.without_replay import make_evolution, make_on_policy
from her.core import Metrics, State, flatten
from her.envs.make import EnvFactory
from her.errors import HerError
from her.parallel import Parallel
from her.policy import load_actor, read_policy
from her.rollout.seeds import evaluation_seeds
from her.rollout.tester import Tester
from her.spec import EnvSpec
from her.tasks.base import Task
from her.training.algorithm import Algorithm
from her.training.display import Display
from her.training.log import Log, read_progress
from her.training.loop import Loop, Observer, Result, Schedule
from her.training.pictures import Maps, Videos
from her.training.run_folder import RunFolder
from her.training.testing import TestResult, Tests

log = logging.getLogger(__name__)

TEST_ENVS = 10


def stored_settings(given: State) -> Settings:
    """The settings with which to go on with the run in `given["resume"]`."""
    given = dict(given)
    run_dir = given.pop("resume")
    if Path(given.pop("run_dir", None) or run_dir).resolve() != Path(run_dir).resolve():
        raise HerError("A resumed run stays in its folder. Leave run_dir out, or copy the folder.")
    stored = from_stored(RunFolder(run_dir).read_config())
    return resumed(stored, given).model_copy(update={"run_dir": run_dir, "resume": run_dir})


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
        saved, known = parallel.broadcast(_open(folder, settings) if first else (None, None))
        regrouped = saved is not None and len(saved["ranks"]) != parallel.size
        generation = saved["run"]["at"]["cycles"] if saved and regrouped else 0
        problem = read_problem(
            settings, parallel, resources, make_env, task, generation=generation, known=known
        )
        if known:
            check_fit(known, problem.spec)
        algorithm = make_algorithm(problem, make_env, task)
        tests = _make_tests(problem)
        if settings.init_from and not saved:
            _start_from(settings.init_from, algorithm, parallel)
        if not settings.run_dir:
            folder = RunFolder(parallel.broadcast(_new_folder(settings) if first else ""))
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
            loop.open_log(flatten(stored))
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
        return loop.run(observers, started)


def make_algorithm(
    problem: Problem, make_env: EnvFactory | None = None, task: Task | None = None
) -> Algorithm:
    given = problem.settings
    if given.recipe == "paper" and given.agent.name not in ("auto", "ddpg", "td3", "sac"):
        raise HerError(f"recipe=paper is not made for agent={given.agent.name}. Leave it out.")
    if isinstance(given.agent, EsSettings):
        return make_evolution(problem, given.agent, make_env, task)
    if isinstance(given.agent, ReinforceSettings):
        return make_on_policy(problem, given.agent)
    return make_offline(problem, given.dataset) if given.dataset else make_off_policy(problem)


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


def _start_from(name: str, algorithm: Algorithm, parallel: Parallel) -> None:
    start = load_actor(parallel.broadcast(read_policy(name) if parallel.rank == 0 else {}))
    check_fit(start.spec, algorithm.actor.spec)
    algorithm.start_from(start)


def _make_tests(problem: Problem) -> Tests:
    given = problem.settings
    size = min(TEST_ENVS, max(1, problem.parallel.share(given.n_test_rollouts)))
    pool = problem.pool(size, problem.workers, join_in=True)
    tester = Tester(problem.collector(pool), problem.parallel)
    return Tests(tester, problem.task, given.seed, given.n_test_rollouts, given.n_confirm_rollouts)


def _open(folder: RunFolder, settings: Settings) -> tuple[State | None, EnvSpec | None]:
    """The state and the spec to resume from; none for a new run, or one that never saved."""
    if not settings.resume:
        if settings.run_dir:
            folder.check_unused()
        return None, None
    folder.acquire()
    latest = folder.checkpoint("latest")
    if not latest.exists() and not read_progress(folder.progress):
        return None, None
    saved = storage.load(latest, "checkpoint")
    if "training" not in saved:
        raise HerError(f"{latest} holds only a policy. Start a new run from it with init_from.")
    done = saved["training"]["run"]["progress"]
    if settings.steps <= done and settings.steps < from_stored(folder.read_config()).steps:
        raise HerError(f"steps is the total, and the run has done {done:,} already. Give more.")
    return saved["training"], load_actor(saved).spec


def _new_folder(settings: Settings) -> str:
    env = settings.env
    name = env.preset if env.preset not in (None, "custom") else env.id or "run"
    stem = re.sub(r"[^\w-]", "_", str(name).rpartition(":")[2]) + time.strftime("-%Y%m%d-%H%M%S")
    names = (f"runs/{stem}-seed{settings.seed}{f'-{i}' if i else ''}" for i in itertools.count())
    while True:
        name = next(names)
        with storage.writing(Path(name)), contextlib.suppress(FileExistsError):
            Path(name).mkdir(parents=True)  # claims it, should another run start in the same second
            return name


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
