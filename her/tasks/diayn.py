"""Skill discovery: "Diversity is All You Need" (Eysenbach et al. 2018)."""

import math
from dataclasses import replace
from typing import Annotated

import numpy as np
import torch
from pydantic import Field
from torch import Tensor

from her.core.components import Count, Natural, Positive, Section, Widths
from her.core.data import Array, Batch, Episode, Metrics, Observation, State, Step
from her.core.needs import Need
from her.core.spec import EnvSpec
from her.nn.actor import load_weights, weights
from her.nn.mlp import MLP
from her.nn.normalizer import Normalizer
from her.nn.optim import Optimizer
from her.tasks.base import Task, TaskContext, check_entries


class Diayn(Task):
    """Each episode has a skill z, one-hot in `g`, and the reward is  log q(z | s') - log p(z).

    The discriminator q sees the chosen entries of the observation, and never the skill.
    """

    class Settings(Section):
        skills: Annotated[Count, Field(ge=2, le=1024)] = 8
        inputs: list[Natural] = []
        hidden: Widths = [64, 64]
        lr: Positive = 1e-3

    defaults = {
        "agent": {"name": "sac", "entropy_weight": 0.1, "learn_entropy": False},
        "random_eps": 0.0,
        "warmup_steps": 0,
    }
    needs = frozenset({Need.REPLAY})
    sees_goals = False

    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        self.goal_width = settings.skills
        self.reward_range = (-math.inf, math.log(settings.skills))
        self._entries, self._hidden, self._lr = settings.inputs, settings.hidden, settings.lr

    def setup(self, spec: EnvSpec, context: TaskContext) -> EnvSpec:
        self._entries = check_entries(self._entries, spec)
        self._parallel = context.parallel
        self._normalizer = Normalizer(len(self._entries))
        self.discriminator = MLP([len(self._entries), *self._hidden, self.goal_width])
        self._optimizer = Optimizer(self.discriminator, self._lr, context.parallel)
        return replace(spec, has_skills=True)

    def start(self, first: Observation, seeds: Array) -> Observation:
        skill = np.eye(self.goal_width)[seeds % self.goal_width]
        return first._replace(g=np.hstack([first.g, skill]))

    def skill(self, g: Array) -> Array:
        return g[:, -self.goal_width :].argmax(axis=1)

    def log_q(self, o: Array) -> Tensor:
        """[N, skills]"""
        x = self._normalizer(torch.from_numpy(o[:, self._entries]))
        return self.discriminator(x).log_softmax(dim=1)

    @torch.no_grad()
    def reward(self, o2: Array, g: Array) -> Array:
        return self.log_q(o2).numpy()[np.arange(len(g)), self.skill(g)] + math.log(self.goal_width)

    def rewrite(self, before: Observation, step: Step, t: Array) -> Step:
        return step._replace(task_r=self.reward(step.o, before.g), success=np.full(len(t), np.nan))

    def observe(self, episodes: list[Episode]) -> None:
        seen = [episode.o[:, self._entries] for episode in episodes]
        self._normalizer.update(
            np.vstack([np.zeros((0, len(self._entries))), *seen]), self._parallel
        )

    def score(self, batch: Batch) -> Batch:
        return replace(batch, r=self.reward(batch.o2, batch.g))

    def update(self, batch: Batch) -> Metrics:
        skill = torch.from_numpy(self.skill(batch.g))
        loss = torch.nn.functional.nll_loss(self.log_q(batch.o2), skill)
        self._optimizer.minimize(loss)
        return {"discriminator_loss": loss.item()}

    @torch.no_grad()
    def assess(self, episodes: list[Episode]) -> Metrics:
        """The share of all states after an action from which the discriminator tells the skill."""
        guesses = self.log_q(np.vstack([episode.o[1:] for episode in episodes])).argmax(dim=1)
        skills = self.skill(np.vstack([episode.g for episode in episodes]))
        return {"skill_accuracy": float(np.mean(guesses.numpy() == skills))}

    def state(self) -> State:
        return {"normalizer": weights(self._normalizer), "network": self._optimizer.state()}

    def load(self, state: State) -> None:
        load_weights(self._normalizer, state["normalizer"])
        self._optimizer.load(state["network"])
