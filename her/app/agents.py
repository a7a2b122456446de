"""From settings to an agent."""

import numpy as np
import torch

from her.agents.base import Agent, AgentContext
from her.app.problem import Problem
from her.core.data import Array, Observation
from her.core.errors import HerError
from her.nn.encoders import Encoder, own_encoder
from her.nn.inputs import Inputs
from her.nn.vision import Vision


def make_context(problem: Problem) -> AgentContext:
    given, spec, gpu = problem.settings, problem.spec, problem.situation.machine.gpu
    if max(given.input_entries or [-1]) >= spec.o_numbers:
        raise HerError(
            f"input_entries names entry {max(given.input_entries or [])}, but the observation has "
            f"only {spec.o_numbers}. Count from 0."
        )
    inputs = Inputs(
        spec,
        given.relative_goals,
        float(given.min_std),
        given.norm_clip,
        given.raw_clip,
        problem.task.sees_goals,
        given.input_entries,
        bool(given.sees_achieved_goal),
    )
    return AgentContext(
        spec=spec,
        inputs=inputs,
        encoder=_with_vision(problem, inputs, _encoder(problem, inputs.goal_width)),
        reward_range=problem.task.reward_range,
        values_are_distances=problem.task.metric_critic,
        parallel=problem.parallel,
        rng=problem.rng("learning"),
        device=torch.device(given.device if given.device == "cpu" else str(gpu)),
        network=given.network.model_dump(),
    )


def _encoder(problem: Problem, goal_width: int) -> Encoder:
    choice, usual = problem.settings.encoder, problem.task.encoder(goal_width)
    if choice is None:
        return usual
    if not goal_width:
        raise HerError(f"encoder={choice.name} has no goals to encode. Leave it out.")
    return own_encoder({"name": choice.name, **choice.given}, goal_width)


def _with_vision(problem: Problem, inputs: Inputs, goal_encoder: Encoder) -> Encoder:
    given = problem.settings
    if not problem.spec.observations.images:
        return goal_encoder
    choice = {"name": given.image_encoder.name, **given.image_encoder.given}
    shift = None if given.image_shift == "auto" else given.image_shift
    vision = Vision(problem.spec, inputs, goal_encoder, choice, shift)
    vision.fit(problem.play.before, problem.play.goals)
    return vision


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
