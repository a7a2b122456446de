"""From settings to the way of learning that they call for."""

from her.agents.dqn import DQN
from her.agents.es import ES
from her.agents.reinforce import Reinforce
from her.app.images import check_image_goals
from her.app.off_policy import make_off_policy, make_offline
from her.app.problem import Problem
from her.app.saved import check_fit
from her.app.without_replay import make_evolution, make_on_policy
from her.core import registry
from her.core.errors import HerError
from her.core.imports import refusing_code_beside
from her.envs.make import EnvFactory
from her.policy import load_actor, read_policy
from her.system.parallel import Parallel
from her.tasks.base import Task
from her.training.algorithm import Algorithm


def make_algorithm(
    problem: Problem, make_env: EnvFactory | None = None, task: Task | None = None
) -> Algorithm:
    given = problem.settings
    kind = registry.find("agent", given.agent.name)
    if given.recipe == "paper" and issubclass(kind, DQN | ES | Reinforce):
        raise HerError(f"recipe=paper is not made for agent={given.agent.name}. Leave it out.")
    replays = not issubclass(kind, ES | Reinforce)
    if given.curriculum.name not in ("none", "auto") and (given.dataset or not replays):
        raise HerError("A curriculum needs an agent that fills a replay buffer. Leave it out.")
    if not replays and (given.planner == "graph" or given.env.action_repeat > 1):
        key = "planner" if given.planner == "graph" else "env.action_repeat"
        raise HerError(f"{key} needs an agent with a replay buffer. Leave it out.")
    changes_actions = given.env.action_repeat > 1 or given.env.action_scale < 1
    if changes_actions and (given.dataset or given.demos):
        raise HerError(
            "Recorded actions cannot be repeated or scaled. Leave env.action_repeat and "
            "env.action_scale out."
        )
    if given.env.action_repeat > 1 and given.task.given.get("coasting"):
        raise HerError("task.coasting cannot go with env.action_repeat. Use skip_coasting=true.")
    check_image_goals(problem)
    if given.encoder and not replays:
        raise HerError(f"agent={given.agent.name} has no critic to train an encoder. Leave it out.")
    if issubclass(kind, ES):
        return make_evolution(problem, registry.settings_of("agent", given.agent), make_env, task)
    if issubclass(kind, Reinforce):
        return make_on_policy(problem, registry.settings_of("agent", given.agent))
    return make_offline(problem, given.dataset) if given.dataset else make_off_policy(problem)


def start_from_saved(name: str, algorithm: Algorithm, parallel: Parallel, trust: bool) -> None:
    with refusing_code_beside(name, trust):
        start = load_actor(parallel.broadcast(read_policy(name) if parallel.rank == 0 else {}))
    check_fit(start.spec, algorithm.actor.spec)
    algorithm.start_from(start)
