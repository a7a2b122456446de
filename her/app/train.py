"""From settings to a finished run."""

import contextlib
import functools
import logging
import time

from her.app.assemble import Assembly, assemble
from her.app.diagnosis import diagnose
from her.app.observers import OnTest, make_observers
from her.app.problem import FromPython
from her.app.report import kernels_name, notes, problems, summary
from her.app.resume import as_resumed, decided_state, open_saved
from her.app.saved import guard_of
from her.core import registry
from her.core.data import State
from her.core.imports import recording_imports
from her.core.nested import dotted
from her.envs.builtin.plane import Plane
from her.policy import load_actor
from her.settings.schema import Settings
from her.settings.stored import with_components
from her.store import signatures
from her.store.run_folder import RunFolder, new_path
from her.system.parallel import Parallel
from her.system.signals import pass_on
from her.system.watchdog import watched
from her.training.fine_tuning import Inheritance
from her.training.logger import LoggerContext
from her.training.loop import Loop, Observer, Result, Schedule
from her.training.pictures import Maps

log = logging.getLogger(__name__)


def run(
    settings: Settings,
    parallel: Parallel,
    *,
    started: float,
    from_python: FromPython = FromPython(),  # noqa: B008
    on_test: OnTest | None = None,
    verbose: bool = True,
) -> Result:
    """Train to the end. A run that refutes a guess saves, and is resumed without it."""
    introduce = True
    while True:
        result, settings_to_go_on = _train(
            settings, parallel, started, from_python, on_test, verbose, introduce
        )
        if not settings_to_go_on:
            pass_on(result.signal)
            return result
        settings, started, introduce = settings_to_go_on, time.monotonic(), False


def _train(
    settings: Settings,
    parallel: Parallel,
    started: float,
    from_python: FromPython,
    on_test: OnTest | None,
    verbose: bool,
    introduce: bool,
) -> tuple[Result, Settings | None]:
    """Nothing is written until the settings have proved usable."""
    first = parallel.rank == 0
    with watched(), contextlib.ExitStack() as resources:
        folder = RunFolder(settings.run_dir or "")
        resources.callback(lambda: folder.close())
        if first and settings.run_dir and not settings.resume:
            folder.check_unused()
        resources.enter_context(guard_of(settings, parallel))
        own_modules = resources.enter_context(recording_imports())
        saved = parallel.broadcast(
            open_saved(folder, settings) if first and settings.resume else None
        )
        resumed = as_resumed(saved, parallel.size) if saved else None

        @functools.cache
        def own_folder() -> RunFolder:
            """A run without a `run_dir` gets one when it first has something to write."""
            nonlocal folder
            if not settings.run_dir:
                env = settings.env
                name = env.preset if env.preset not in (None, "custom") else env.id
                path = new_path(name, settings.seed) if first else ""
                folder = RunFolder(parallel.broadcast(path))
            return folder

        parts = assemble(settings, parallel, resources, from_python, resumed, own_folder)
        problem, algorithm, folder = parts.problem, parts.algorithm, own_folder()
        this_time_only = {"resume": None, "drop_lost_replay": False, "trust": False}
        stored = problem.stored.model_dump(mode="json") | this_time_only
        stored["run_dir"] = str(folder.path)
        with_components(problem.stored)  # a resume imports even those that the run does not use
        signed = {signatures.KEY: signatures.sign(own_modules)} if first and own_modules else {}

        plane = problem.env.unwrapped
        maps = None
        if isinstance(plane, Plane) and problem.spec.o_numbers:  # `o` begins with the position
            maps = Maps(plane, algorithm, parallel, folder.path)
        loop = _make_loop(parts, folder, stored, signed, maps)
        if saved and resumed and resumed.starts_over:
            loop.start_over(saved["training"])
        elif saved:
            loop.restore(saved["training"], settings.drop_lost_replay)
            if settings.init_from and resumed and resumed.has_new_agent:
                algorithm.start_from(Inheritance(load_actor(saved)))
        observers: list[Observer] = []
        if first:
            (folder.write_config if settings.resume else folder.create)(stored | signed)
            _begin_records(parts, loop, folder, stored)
            for text in (*notes(problem), *problems(problem)) if introduce else ():
                log.warning(text)
            if dropped := resumed and resumed.dropped:
                anew = " It learns anew." if resumed and resumed.starts_over else ""
                log.warning("%s%s", dropped.reason, anew)
            if verbose and introduce:
                print(summary(problem, algorithm, folder.path), flush=True)
            observers += make_observers(
                parts.tested, algorithm, folder, loop.policy_file, on_test, verbose
            )
            observers += [maps] if maps else []
        for observer in observers:
            resources.callback(observer.close)
        result = loop.run(observers, started)
        if loop.has_refuted_a_guess and not result.signal:
            again = {"resume": str(folder.path), "run_dir": str(folder.path)}
            trust = settings.trust or not settings.resume
            return result, problem.stored.model_copy(update=again | {"trust": trust})
        if first and not result.signal:
            for text in diagnose(problem, algorithm, result.history, loop.tested_episodes):
                log.warning(text)
    return result, None


def _make_loop(
    parts: Assembly, folder: RunFolder, stored: State, signed: State, maps: Maps | None
) -> Loop:
    problem, algorithm, given = parts.problem, parts.algorithm, parts.problem.settings
    decided = decided_state(problem)

    def policy_state(best_member: int) -> State:
        return {
            "members": [member.to_state() for member in algorithm.members()],
            "best_member": best_member,
            "settings": stored | {"run_dir": None},
            **signed,
            **decided,
            "task": problem.task.state(),
            "age": dict(problem.age),
            "env_steps": algorithm.env_steps,
        }

    schedule = Schedule(given.steps, given.n_cycles, given.stop_at_success, given.target_success)
    measure = maps.coverage if maps else None
    return Loop(
        algorithm,
        parts.tests,
        parts.trials,
        schedule,
        folder,
        problem.parallel,
        policy_state,
        measure,
    )


def _begin_records(parts: Assembly, loop: Loop, folder: RunFolder, stored: State) -> None:
    problem, logger = parts.problem, None
    folder.write_decisions(**decided_state(problem))
    folder.record_versions(kernels_name(), parts.algorithm.progress)
    if choice := problem.settings.logger:
        logger = registry.build("logger", choice, LoggerContext(folder.path, stored))
        problem.resources.callback(logger.close)
    loop.open_log(dotted(stored), logger)
