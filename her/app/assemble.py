"""From settings to all the parts of a run. `her check` and `her train` both go through here."""

import contextlib
import copy
import functools
from collections.abc import Callable
from dataclasses import dataclass, replace

from her.app import goal_mapping
from her.app.before_moving import check_network, check_suits_a_robot
from her.app.earlier import Origin, Resumed
from her.app.epoch_test import make_epoch_test, read_test_problem
from her.app.inheritance import acting_like, read_inheritance, read_parent
from her.app.memory import check_memory
from her.app.problem import FromPython, Problem
from her.app.reading import read_problem
from her.app.saved import check_fit
from her.core import registry
from her.core.components import Named
from her.core.errors import HerError
from her.core.needs import Need
from her.kernels import library
from her.probe.autos import why_no_kernels
from her.probe.resolve import applied
from her.probe.tolerance import changes_reward
from her.rollout.test_worker import TestWorker
from her.settings.schema import Settings
from her.store.probe_log import ProbeLog
from her.store.run_folder import RunFolder
from her.system.devices import for_small_networks
from her.system.parallel import Parallel
from her.training.algorithm import Algorithm
from her.training.epoch_test import EpochTest
from her.training.trials import Trials


@dataclass(frozen=True)
class Assembly:
    problem: Problem
    algorithm: Algorithm
    tested: Problem  # the one that tests are played on
    tests: EpochTest
    trials: Trials


def assemble(
    settings: Settings,
    parallel: Parallel,
    resources: contextlib.ExitStack,
    from_python: FromPython = FromPython(),  # noqa: B008
    resumed: Resumed | None = None,
    folder: Callable[[], RunFolder] | None = None,
) -> Assembly:
    """Settings that cannot work are refused here.

    Nothing is written, except the steps of a real robot's probe, which go to the run's `folder`.
    """
    resources.enter_context(for_small_networks(min(settings.threads, parallel.cores())))
    if resumed and resumed.dropped:
        settings = applied(settings, [resumed.dropped])
    parent = None
    if settings.init_from and not resumed:
        parent = read_parent(settings.init_from, settings.trust, parallel)
        settings = acting_like(parent, settings, parallel)
    if settings.env.real:
        check_suits_a_robot(settings)
        if parent:
            check_network(parent.actor, settings)
    spare_task = copy.deepcopy(from_python.task) if settings.env.test_kwargs else None
    origin = parent.origin if parent else None
    probe_log = _probe_log(folder, settings, origin, resources) if folder else None
    with probe_log.probing() if probe_log else contextlib.nullcontext():
        problem = read_problem(settings, parallel, resources, from_python, resumed, origin=origin)
    if probe_log and problem.tap:
        probe_log.write(problem.tap.takes)
        if not resumed:
            problem.tap.takes = problem.tap.takes + probe_log.earlier()
    if resumed and not resumed.starts_over:
        check_fit(resumed.spec, problem.spec)
    resources.enter_context(library.using(_kernels(problem)))
    algorithm = make_algorithm(problem)
    tested = read_test_problem(problem, replace(from_python, task=spare_task))
    tests = make_epoch_test(tested, problem, algorithm)
    if parent:
        algorithm.start_from(read_inheritance(parent, problem))
    return Assembly(problem, algorithm, tested, tests, _trials(problem, algorithm, tests))


def _probe_log(
    folder: Callable[[], RunFolder],
    settings: Settings,
    origin: Origin | None,
    resources: contextlib.ExitStack,
) -> ProbeLog:
    """It is closed after the robot."""
    if origin and settings.env.goal == "auto":
        settings = applied(settings, [goal_mapping.inherited(origin.spec.goal_map)])
    given = settings.env
    shape_the_steps = given.model_dump(mode="json", include={"id", "kwargs", "wrappers", "goal"})
    shape_the_steps |= {"repeat": given.repeat, "task": settings.task.name}
    probe_log = ProbeLog(
        folder, shape_the_steps | ({"goal": "none"} if given.goal == "auto" else {})
    )
    return resources.enter_context(contextlib.closing(probe_log))


def make_algorithm(problem: Problem) -> Algorithm:
    given, situation = problem.settings, problem.situation
    situation.require(f"task={given.task.name}", problem.task.needs)
    if given.recipe == "paper":
        situation.require("recipe=paper", [Need.REPLAY])
    situation.check_needs()
    if situation.has(Need.OWN_GOALS):
        situation.require(f"curriculum={given.curriculum.name}", [Need.SIMULATED])
    check_memory(problem)
    maker = Named(name=registry.find("agent", given.agent.name).algorithm)
    situation.require(maker.name, registry.find("algorithm", maker.name).needs)
    return registry.build("algorithm", maker).make(problem)


def _trials(problem: Problem, algorithm: Algorithm, tests: EpochTest) -> Trials:
    given, goals, task = problem.settings, problem.situation.facts.goals, problem.task.goal_task

    def unheld_tester() -> TestWorker:
        unheld = replace(problem, spec=replace(problem.spec, action_repeat=1))
        return TestWorker(unheld.test_collector(unheld.pool(1, workers=0)), problem.parallel)

    return Trials(
        keys=[guess.on_trial for guess in problem.decisions if guess.on_trial],
        algorithm=algorithm,
        tester=tests.tester,
        seed=given.seed,
        episode_length=problem.situation.facts.episode_length,
        success_radius=goals.largest_radius if goals else 0.0,
        ignored_entries=given.ignored_goal_entries,
        has_costs=lambda: bool(task and task.inferred.has_costs),
        changes_reward=lambda ag, g: bool(
            task and changes_reward(task.reward, given.ignored_goal_entries, ag, g)
        ),
        radius_check=task.radius_check if task else None,
        against_objects=lambda: problem.placing.objection if problem.placing else None,
        training_length=problem.training_spec.horizon,
        unheld_tester=functools.cache(unheld_tester),
    )


def _kernels(problem: Problem) -> library.Library | None:
    if problem.settings.kernels == "torch":
        return None
    if obstacle := why_no_kernels(problem.situation):
        raise HerError(f"The native kernels cannot be used: {obstacle}. Use kernels=auto.")
    if not (built := problem.situation.machine.kernels):
        cause = f"they are not built. {library.HOW_TO_BUILD}"
        raise HerError(f"The native kernels cannot be used: {cause}")
    return library.load(built)
