"""What can be refused from the settings alone, and so before the probe moves a real robot.

A run checks all of this again once it has the facts, as it does for a simulator.
"""

import copy
from operator import attrgetter
from typing import NoReturn

import numpy as np
import torch

from her.agents.base import AgentContext
from her.core import registry
from her.core.components import is_auto
from her.core.errors import HerError
from her.core.needs import Need, Requires
from her.core.validation import marks
from her.nn.actor import Actor
from her.probe.decision import Basis, Decision
from her.probe.resolve import applied
from her.settings.schema import Settings
from her.system import torch_rng
from her.system.parallel import Parallel


def check_suits_a_robot(settings: Settings) -> None:
    def refuse(subject: str, need: Need) -> NoReturn:
        words = (text.format(agent=settings.agent.name) for text in need.value)
        raise HerError("{} cannot be used: {}. {}".format(subject, *words))

    if Need.REPLAY not in registry.find("agent", settings.agent.name).provides:
        refuse("env.real", Need.REPLAY)
    if settings.model is True and (settings.history > 1 or settings.env.max_action_change):
        refuse("model", Need.NO_MEMORY)
    if settings.dataset:
        refuse("env.real", Need.ONLINE)
    if Need.OWN_GOALS in registry.find("curriculum", settings.curriculum.name).provides:
        refuse(f"curriculum={settings.curriculum.name}", Need.SIMULATED)
    for key, mark in marks(Settings, Requires):
        value = attrgetter(key)(settings)
        if Need.SIMULATED in mark.needs and not (is_auto(value) or value in mark.off):
            refuse(key, Need.SIMULATED)


def check_network(policy: Actor, settings: Settings) -> None:
    """Make the run's agent for the environment that `policy` had, and give it those weights."""
    if is_auto(settings.agent) and policy.spec.actions.classes:
        settings = applied(settings, [Decision({"agent": "dqn"}, "", Basis.START)])
    spare = copy.deepcopy(policy)
    context = AgentContext(
        spec=spare.spec,
        inputs=spare.inputs,
        encoder=spare.encoder,
        reward_range=(-np.inf, np.inf),
        values_are_distances=False,
        parallel=Parallel(),
        rng=np.random.default_rng(0),
        device=torch.device("cpu"),
        network=settings.network.model_dump(),
    )
    with torch_rng.forked():
        registry.build("agent", settings.agent, context).actor.copy_from(policy)
