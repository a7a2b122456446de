"""From settings to an agent."""

import numpy as np
import torch

from her.agents.base import Agent, AgentContext
from her.app.devices import choose_device
from her.app.images import sees_achieved_goal, with_vision
from her.app.problem import Problem
from her.core import registry
from her.core.components import Named
from her.core.data import Array, Observation
from her.core.errors import HerError
from her.nn.encoders import Encoder, own_encoder
from her.nn.inputs import Inputs


def make_context(problem: Problem) -> AgentContext:
    given, spec = problem.settings, problem.spec
    # Below the floor, an input counts as constant. Small goals need a floor in their own units.
    min_std = min(0.01, 0.1 * spec.goal_spread) if given.min_std == "auto" else given.min_std
    if max(given.input_entries or [-1]) >= spec.o_numbers:
        raise HerError(
            f"input_entries names entry {max(given.input_entries or [])}, but the observation has "
            f"only {spec.o_numbers}. Count from 0."
        )
    inputs = Inputs(
        spec,
        given.relative_goals,
        min_std,
        given.norm_clip,
        given.raw_clip,
        problem.task.sees_goals,
        given.input_entries,
        sees_achieved_goal(problem),
    )
    return AgentContext(
        spec=spec,
        inputs=inputs,
        encoder=with_vision(problem, inputs, _encoder(problem, inputs.goal_width)),
        reward_range=problem.task.reward_range,
        values_are_distances=problem.task.metric_critic,
        parallel=problem.parallel,
        rng=problem.rng("learning"),
        device=choose_device(given, problem.parallel, bool(spec.observations.images)),
    )


def _encoder(problem: Problem, goal_width: int) -> Encoder:
    choice, usual = problem.settings.encoder, problem.task.encoder(goal_width)
    if choice is None:
        return usual
    if not goal_width:
        raise HerError(f"encoder={choice.name} has no goals to encode. Leave it out.")
    return own_encoder({"name": choice.name, **choice.given}, goal_width)


def build_agent(choice: Named, context: AgentContext) -> Agent:
    actions = "discrete" if context.spec.actions.classes else "continuous"
    if choice.name == "auto" and actions == "discrete":
        known = registry.find("agent", "dqn").Settings.model_fields
        choice = Named(name="dqn", **{k: v for k, v in choice.given.items() if k in known})
    if actions not in registry.find("agent", choice.name).actions:
        fix = "dqn" if actions == "discrete" else "ddpg, td3 or sac"
        raise HerError(f"agent={choice.name} cannot take {actions} actions. Use agent={fix}.")
    return registry.build("agent", choice, context)


@torch.no_grad()
def values(agent: Agent, seen: Observation, u: Array | None = None) -> Array:
    """The critic's, of the actions `u` in [-1, 1], or else of the greedy ones."""
    context, seen = agent.context, Observation(*map(np.array, seen))
    actions = torch.tensor(agent.actor.greedy(seen) if u is None else u, dtype=torch.float32)
    modules = torch.nn.ModuleList(trained.module for trained in agent.trained.values()).eval()
    try:  # without dropout, and without changing running means
        return agent.q(*agent.actor.features(seen), actions.to(context.device)).cpu().numpy()
    finally:
        modules.train()
