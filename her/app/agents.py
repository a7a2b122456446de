"""From settings to an agent."""

import math
from collections.abc import Callable

import torch

from her.agents.actor_critic import Networks, Pace
from her.agents.base import Agent, AgentContext
from her.agents.cloning import Cloning
from her.agents.ddpg import DDPG
from her.agents.dqn import DQN
from her.agents.sac import SAC
from her.agents.td3 import TD3
from her.app.problem import Problem
from her.errors import HerError
from her.nn.inputs import Inputs
from her.settings import schema


def make_context(problem: Problem) -> AgentContext:
    given, spec = problem.settings, problem.spec
    # Below the floor, an input counts as constant. Small goals need a floor in their own units.
    min_std = min(0.01, 0.1 * spec.goal_spread) if given.min_std == "auto" else given.min_std
    inputs = Inputs(
        spec,
        given.relative_goals,
        min_std,
        given.norm_clip,
        given.raw_clip,
        problem.task.sees_goals,
    )

    def value_range() -> tuple[float, float]:
        low, high = problem.task.reward_range
        return min(low, 0) / (1 - problem.gamma), max(high, 0) / (1 - problem.gamma)

    return AgentContext(
        spec=spec,
        inputs=inputs,
        encoder=problem.task.encoder(inputs.goal_width),
        value_range=value_range,
        parallel=problem.parallel,
        rng=problem.rng("learning"),
        device=choose_device(given.device),
    )


def make_agent(problem: Problem, cloning: Cloning | None = None) -> Agent:
    given, polyak = problem.settings.agent, problem.settings.polyak
    context = make_context(problem)
    discrete = bool(problem.spec.actions.classes)
    if given.name != "auto" and discrete != (given.name == "dqn"):
        kind, fix = ("discrete", "dqn") if discrete else ("continuous", "ddpg, td3 or sac")
        raise HerError(f"agent={given.name} cannot take {kind} actions. Use agent={fix}.")
    assert isinstance(given, schema.DqnSettings | schema.ActorCriticSettings)
    if isinstance(given, schema.DqnSettings) or discrete:
        return DQN(
            context,
            hidden=given.critic_hidden,
            layer_norm=given.layer_norm,
            lr=given.lr,
            polyak=polyak,
            targets_every=given.targets_every,
        )
    critic = _critic(given.critic, problem)
    networks = Networks(given.actor_hidden, given.critic_hidden, critic, given.layer_norm, given.lr)
    pace = Pace(polyak, given.actor_every, given.targets_every)
    own = given.model_dump(exclude={"name", *schema.ActorCriticSettings.model_fields})
    if given.name == "sac":
        own["entropy_in_target"] = problem.task.reward_range[1] == math.inf
    agent_class = {"td3": TD3, "sac": SAC}.get(given.name, DDPG)
    return agent_class(context, networks, pace, cloning=cloning, **own)


def _critic(kind: str, problem: Problem) -> str:
    task = problem.task
    if kind == "auto":
        return "metric" if task.metric_critic else "mlp"
    if kind == "metric" and task.reward_range[1] > 0:
        raise HerError(
            "The metric critic is never positive, and this task's rewards can be. "
            "Use agent.critic=mlp."
        )
    return kind


def choose_device(name: str) -> torch.device:
    available: dict[str, Callable[[], bool]] = {
        "cuda": torch.cuda.is_available,
        "mps": torch.backends.mps.is_available,
        "cpu": lambda: True,
    }
    if name == "auto":
        name = next(kind for kind, found in available.items() if found())
    device = torch.device(name)
    if not available[device.type]() or (device.index or 0) >= max(1, torch.cuda.device_count()):
        raise HerError(f"device={name} is not available to this build of torch. Use device=cpu.")
    return device
