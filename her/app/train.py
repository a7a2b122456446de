"""From settings to a finished run."""

import contextlib
import copy
import logging

from her.app.algorithms import make_algorithm, start_from_saved
from her.app.diagnosis import diagnose
from her.app.epoch_test import make_epoch_test, read_test_problem
from her.app.fitting import fitted
from her.app.memory import check_memory
from her.app.observers import OnTest, make_observers
from her.app.problem import read_problem
from her.app.report import decisions, problems, summary
from her.app.resume import open_saved
from her.app.saved import check_fit, guard_of
from her.app.torch_setup import choose_kernels, for_small_networks, kernels_name
from her.app.unused import overridden_defaults, unused_settings
from her.core import registry
from her.core.data import State
from her.core.nested import dotted
from her.envs.make import EnvFactory
from her.kernels import library
from her.settings.schema import Settings
from her.store.run_folder import RunFolder, new_path
from her.system.parallel import Parallel
from her.system.signals import pass_on
from her.system.watchdog import watched
from her.tasks.base import Task
from her.training.logger import LoggerContext
from her.training.loop import Loop, Observer, Result, Schedule
from her.training.pictures import Maps

log = logging.getLogger(__name__)


def run(
    settings: Settings,
    parallel: Parallel,
    *,
    started: float,
    make_env: EnvFactory | None = None,
    task: Task | None = None,
    on_test: OnTest | None = None,
    verbose: bool = True,
) -> Result:
    """Train to the end. Nothing is written until the settings have proved usable."""
    first = parallel.rank == 0
    with watched(), contextlib.ExitStack() as resources:
        resources.enter_context(guard_of(settings))
        resources.enter_context(for_small_networks(min(settings.threads, parallel.cores())))
        kernels, kernels_note = choose_kernels(settings, parallel)
        resources.enter_context(library.using(kernels))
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
        task_for_tests = copy.deepcopy(task) if settings.env.test_kwargs else None
        problem = read_problem(
            settings, parallel, resources, make_env, task, generation=generation, known=known
        )
        if known:
            check_fit(known, problem.spec)
        problem = fitted(problem)
        settings = problem.settings
        check_memory(problem)
        algorithm = make_algorithm(problem, make_env, task)
        tested = read_test_problem(problem, make_env, task_for_tests)
        tests = make_epoch_test(tested, problem.task)
        if settings.init_from and not saved:
            start_from_saved(settings.init_from, algorithm, parallel, settings.trust)
        if not settings.run_dir:
            env = settings.env
            name = env.preset if env.preset not in (None, "custom") else env.id
            folder = RunFolder(parallel.broadcast(new_path(name, settings.seed) if first else ""))
        this_time_only = {"resume": None, "drop_lost_replay": False, "trust": False}
        config = settings.model_copy(update={"run_dir": str(folder.path), **this_time_only})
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
            loop.restore(saved, settings.drop_lost_replay)
        observers: list[Observer] = []
        if first:
            (folder.write_config if settings.resume else folder.create)(stored)
            folder.record_versions(kernels_name(), algorithm.progress)
            logger = None
            if settings.logger:
                logger = registry.build(
                    "logger", settings.logger, LoggerContext(folder.path, stored)
                )
                resources.callback(logger.close)
            loop.open_log(dotted(stored), logger)
            notes = *decisions(problem), *problems(problem), *unused_settings(problem)
            for text in filter(None, [kernels_note, *notes, *overridden_defaults(settings)]):
                log.warning(text)
            if verbose:
                print(summary(problem, algorithm, folder.path), flush=True)
            observers = [
                *make_observers(tested, algorithm, folder, loop.policy_file, on_test, verbose),
                *([maps] if maps else []),
            ]
        for observer in observers:
            resources.callback(observer.close)
        result = loop.run(observers, started)
        if first and not result.signal:
            for text in diagnose(problem, algorithm, result.history):
                log.warning(text)
    pass_on(result.signal)
    return result
