"""Novelty by random network distillation (Burda et al. 2018)."""

import math
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor, nn

from her.core import Array, Batch, Episode, Metrics, Observation, State, Step
from her.nn.actor import load_weights, weights
from her.nn.mlp import MLP
from her.nn.normalizer import Normalizer
from her.nn.optim import Optimizer
from her.spec import EnvSpec
from her.tasks.base import Task, TaskContext, check_entries

FEATURES = 32
# The hooks that are the other task's own.
UNCHANGED = "wrapper keys encoder start rewrite prepare relabeller notes strip".split()  # noqa: SIM905


class NoReward(Task):
    """What novelty is added to when it stands alone."""

    reward_range = (0.0, 0.0)
    sees_goals = False

    def rewrite(self, before: Observation, step: Step, t: Array) -> Step:
        return step._replace(task_r=np.zeros(len(t)), success=np.full(len(t), np.nan))


class Rnd(Task):
    """Adds to another task's reward how badly a predictor imitates a fixed random network.

    The error is divided by its running deviation, and computed anew for every sampled batch, since
    a state stops being novel. Logged returns are the other task's alone.
    """

    def __init__(
        self, base: Task, weight: float, entries: list[int], hidden: list[int], lr: float
    ) -> None:
        self.base, self._weight = base, weight
        self._entries, self._hidden, self._lr = entries, hidden, lr
        self.goal_width, self.time_limit = base.goal_width, base.time_limit
        self.sees_goals = base.sees_goals
        for hook in UNCHANGED:
            setattr(self, hook, getattr(base, hook))

    def setup(self, spec: EnvSpec, context: TaskContext) -> EnvSpec:
        spec = self.base.setup(spec, context)
        self.has_goals = self.base.has_goals
        self._entries, self._parallel = check_entries(self._entries, spec), context.parallel
        self._o_width = spec.o_width
        sizes = [len(self._entries), *self._hidden, FEATURES]
        self.fixed, self.predictor = MLP(sizes, layer_norm=True), MLP(sizes, layer_norm=True)
        self._inputs, self._errors = Normalizer(len(self._entries)), Normalizer(1, min_std=1e-8)
        self._others = nn.ModuleList([self.fixed.requires_grad_(False), self._inputs, self._errors])
        self._optimizer = Optimizer(self.predictor, self._lr, context.parallel)
        return spec

    @property
    def reward_range(self) -> tuple[float, float]:  # type: ignore[override]
        return self.base.reward_range[0], math.inf

    def error(self, o: Array) -> Tensor:
        x = self._inputs(torch.from_numpy(o[:, self._entries]))
        return (self.predictor(x) - self.fixed(x)).square().mean(dim=1)

    @torch.no_grad()
    def bonus(self, o: Array) -> Array:
        return self._weight * (self.error(o) / self._errors.std).numpy()

    def score(self, batch: Batch) -> Batch:
        batch = self.base.score(batch)
        return replace(batch, r=batch.r + self.bonus(batch.o2))

    def observe(self, episodes: list[Episode]) -> None:
        self.base.observe(episodes)
        o = np.vstack([np.zeros((0, self._o_width)), *(episode.o[1:] for episode in episodes)])
        self._inputs.update(o[:, self._entries], self._parallel)
        with torch.no_grad():
            self._errors.update(self.error(o).numpy()[:, None], self._parallel)

    def update(self, batch: Batch) -> Metrics:
        loss = self.error(batch.o2).mean()
        self._optimizer.minimize(loss)
        return self.base.update(batch) | {"rnd_loss": loss.item()}

    def assess(self, episodes: list[Episode]) -> Metrics:
        novelty = np.mean([self.bonus(episode.o[1:]).sum() for episode in episodes])
        return self.base.assess(episodes) | {"novelty": float(novelty)}

    def state(self) -> State:
        own = {"predictor": self._optimizer.state(), "others": weights(self._others)}
        return own | {"base": self.base.state()}

    def load(self, state: State) -> None:
        self._optimizer.load(state["predictor"])
        load_weights(self._others, state["others"])
        self.base.load(state["base"])
