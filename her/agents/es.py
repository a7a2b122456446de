"""The population that evolution strategies (Salimans et al. 2017) improve."""

from typing import Annotated, Literal

import torch
from pydantic import Field

from her.agents.base import Agent, AgentContext
from her.core.components import Count, Natural, Positive, Section, Share
from her.core.needs import Need, Operational


class ES(Agent):
    """It has no losses: `her/training/evolution/algorithm.py` moves its members."""

    class Settings(Section):
        width: Annotated[Count, Field(le=1024)] = 16
        depth: Annotated[Natural, Field(le=8)] = 2
        population: Annotated[Count, Field(le=100)] = 1
        pairs: Annotated[Count, Field(le=100_000)] = 32
        pairs_per_job: Count = 8
        evaluations: Count = 1
        sigma: Positive = 0.1
        lr: Positive = 0.05
        reward_shift: float = 0.0
        rollout_length: Count | None = None
        diversity: Share | Literal["thompson"] = "thompson"
        embedding: Literal["actions", "final_state"] = "actions"
        embedding_states: Count = 20
        length_scale: Positive = 1.0
        workers: Annotated[Natural, Field(le=4096), Operational()] = 0
        address: Annotated[str | None, Operational()] = None

    required = ()
    actions = ("continuous", "discrete")
    algorithm = "evolution"
    needs = frozenset({Need.ONE_RANK, Need.SINGLE_ENVIRONMENTS, Need.PLAIN_MLP})
    provides = frozenset()
    defaults = {"budget": {"general": 1_000_000}, "n_cycles": 5}

    def __init__(self, settings: Settings, context: AgentContext) -> None:
        super().__init__(settings, context)
        hidden, actions = [settings.width] * settings.depth, context.spec.actions
        self.members = [
            context.actor(hidden, actions.classes or actions.width, False, "tanh", squash=False)
            for _ in range(settings.population)
        ]
        self.actor = self.members[0]
        with torch.no_grad():  # they start out almost still, so that the first perturbations matter
            for member in self.members:
                for parameter in [*member.net.parameters()][-2:]:
                    parameter.mul_(0.01)
