"""From settings to a planner and a curriculum."""

import functools
import logging

import numpy as np

from her.agents.base import Agent
from her.app.agents import values
from her.app.made_up import made_up_buffer
from her.app.problem import Problem
from her.core import registry
from her.core.data import Array, Observation
from her.core.needs import Need
from her.goals.curriculum import CurriculumContext, CurriculumGoals
from her.goals.graph import Graph
from her.goals.planner import Planner
from her.nn.actor import Actor
from her.replay.buffer import EpisodeBuffer
from her.training.contract import dry_run

log = logging.getLogger(__name__)

SPACING = 0.1  # of the graph's nodes at first, as a share of the goals' spread


def make_planner(problem: Problem, policy: Actor) -> Planner | None:
    given, spec = problem.settings, problem.spec
    if given.planner != "graph":
        return None
    if given.env.test_kwargs and problem.parallel.rank == 0:
        log.warning(
            "Tests use the waypoints of training's layout. If env.test_kwargs changes the layout, "
            "set planner=none."
        )
    distance, goals = float(given.waypoint_distance), problem.situation.facts.goals
    radius = (goals and goals.success_radius) or 0.0
    graph = Graph(spec.ag_width, SPACING * spec.goal_spread)
    return Planner(policy, graph, distance, radius, problem.num_envs, problem.parallel)


def make_curriculum_goals(
    problem: Problem, agent: Agent, buffer: EpisodeBuffer
) -> CurriculumGoals | None:
    task, problem = problem.placing or problem.task.goal_task, problem.learned
    given, spec = problem.settings, problem.spec
    choice = given.curriculum
    if not problem.situation.has(Need.OWN_GOALS):
        return None
    value = functools.partial(values, agent)
    decisions = problem.training_spec.horizon / spec.action_repeat
    never_arriving = -(1 - problem.gamma**decisions) / (1 - problem.gamma)

    def reachable(seen: Observation) -> Array:
        if given.planner == "graph":  # the critic knows only the way to a waypoint
            return np.ones(len(seen.g), bool)
        return value(seen) > never_arriving

    def make(buffer: EpisodeBuffer, rng: np.random.Generator) -> CurriculumGoals:
        context = CurriculumContext(spec, rng, value, reachable, buffer)
        curriculum = registry.build("curriculum", choice, context)
        reached = task.reached if task and curriculum.explores_on_arrival else None
        return CurriculumGoals(curriculum, buffer, problem.num_envs, spec.g_width, reached)

    with dry_run(f"{choice.name}.goals(first)"):
        first = Observation(*(x[:1] for x in problem.play.before))
        make(made_up_buffer(problem), np.random.default_rng(0))(
            first, np.array([0]), np.array([True])
        )
    return make(buffer, problem.rng("exploration"))
