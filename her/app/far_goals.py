"""From settings to a planner and a curriculum."""

import functools
import logging

import numpy as np

from her.agents.base import Agent
from her.app.agents import values
from her.app.problem import Problem
from her.app.trials import trial_buffer
from her.core import registry
from her.core.data import Array, Observation
from her.core.errors import HerError
from her.goals.curriculum import CurriculumContext, Pursuit
from her.goals.graph import Graph
from her.goals.planner import Planner
from her.nn.actor import Actor
from her.probe.tolerance import largest_radius, success_radius
from her.replay.buffer import EpisodeBuffer
from her.training.contract import trial

log = logging.getLogger(__name__)

SPACING = 0.1  # of the graph's nodes at first, as a share of the goals' spread
RADII = 2  # of success: the distance of a waypoint. A policy stops at a nearer one


def make_planner(problem: Problem, policy: Actor) -> Planner | None:
    given, spec, task = problem.settings, problem.spec, problem.goal_task
    if given.planner != "graph":
        return None
    if not task or spec.g_width != spec.ag_width:
        raise HerError("planner=graph needs an environment with goals, and task=goal.")
    if given.env.test_kwargs and problem.parallel.rank == 0:
        log.warning(
            "Tests use the waypoints of training's layout. If env.test_kwargs changes the layout, "
            "set planner=none."
        )
    distance = given.waypoint_distance
    if distance == "auto":
        radius = success_radius(task.reward, problem.play)
        if radius is None and (task.profile.sparse or task.settings.sparse_at is not None):
            radius = largest_radius(task.reached, problem.play)
        distance = RADII * (radius or 0.0)  # a dense reward draws the policy all the way
    graph = Graph(spec.ag_width, SPACING * spec.goal_spread)
    return Planner(policy, graph, distance, problem.num_envs, problem.parallel)


def make_pursuit(problem: Problem, agent: Agent, buffer: EpisodeBuffer) -> Pursuit | None:
    given, spec, task = problem.settings, problem.spec, problem.goal_task
    choice = given.curriculum
    if choice.name in ("none", "auto"):
        return None
    if not problem.task.has_goals or spec.g_width != spec.ag_width:
        raise HerError(
            f"curriculum={choice.name} needs an environment with goals, and task=goal. This run "
            f"has task={given.task.name}."
        )
    value = functools.partial(values, agent)
    decisions = problem.training_spec.horizon / spec.action_repeat
    never_arriving = -(1 - problem.gamma**decisions) / (1 - problem.gamma)

    def reachable(seen: Observation) -> Array:
        if given.planner == "graph":  # the critic knows only the way to a waypoint
            return np.ones(len(seen.g), bool)
        return value(seen) > never_arriving

    def make(buffer: EpisodeBuffer, rng: np.random.Generator) -> Pursuit:
        context = CurriculumContext(spec, rng, value, reachable, buffer)
        curriculum = registry.build("curriculum", choice, context)
        reached = task.reached if task and curriculum.explores_on_arrival else None
        return Pursuit(curriculum, buffer, problem.num_envs, spec.g_width, reached)

    with trial(f"{choice.name}.goals(first)"):
        first = Observation(*(x[:1] for x in problem.play.before))
        make(trial_buffer(problem), np.random.default_rng(0))(
            first, np.array([0]), np.array([True])
        )
    return make(buffer, problem.rng("exploration"))
