"""From settings to the way of learning that they call for."""

from her.app.off_policy import make_off_policy, make_offline
from her.app.problem import Problem
from her.app.saved import check_fit
from her.app.without_replay import make_evolution, make_on_policy
from her.envs.make import EnvFactory
from her.errors import HerError
from her.parallel import Parallel
from her.policy import load_actor, read_policy
from her.settings.schema import EsSettings, ReinforceSettings
from her.tasks.base import Task
from her.training.algorithm import Algorithm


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


def start_from_saved(name: str, algorithm: Algorithm, parallel: Parallel) -> None:
    start = load_actor(parallel.broadcast(read_policy(name) if parallel.rank == 0 else {}))
    check_fit(start.spec, algorithm.actor.spec)
    algorithm.start_from(start)
