"""Novelty by random network distillation (Burda et al. 2018)."""

import math
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor, nn

from her.core import registry
from her.core.components import Choice, Natural, Positive, Widths
from her.core.data import Array, Batch, Episode, Metrics, Observation, State, Step
from her.core.needs import Need
from her.core.spec import EnvSpec
from her.nn.actor import load_weights, weights
from her.nn.mlp import MLP
from her.nn.normalizer import Normalizer
from her.nn.optim import Optimizer
from her.tasks.base import Task, TaskContext, check_entries
from her.tasks.distance import DistanceTask
from her.tasks.wrapper import TaskWrapper

FEATURES = 32
WAVES = 64


class NoReward(Task):
    """What novelty is added to when it stands alone."""

    reward_range = (0.0, 0.0)
    sees_goals = False

    def rewrite(self, before: Observation, step: Step, t: Array) -> Step:
        return step._replace(task_r=np.zeros(len(t)), success=np.full(len(t), np.nan))


class FourierFeatures(nn.Module):
    """sin(x W + b), with W and b random and fixed.

    A random network of few inputs is so smooth that a predictor gets it right even where it has
    never been. Of these features, it is unrelated at inputs that differ by over 1 / `frequency`.
    """

    weight: Tensor
    phase: Tensor

    def __init__(self, width: int, frequency: float) -> None:
        super().__init__()
        self.register_buffer("weight", torch.randn(width, WAVES) * frequency / math.sqrt(width))
        self.register_buffer("phase", torch.rand(WAVES) * 2 * math.pi)

    def forward(self, x: Tensor) -> Tensor:
        return torch.sin(x @ self.weight + self.phase)


class Rnd(TaskWrapper):
    """Adds to another task's reward how badly a predictor imitates a fixed random network.

    The error is computed anew for every sampled batch, since a state stops being novel. It is
    divided by its deviation over the whole run, so the bonus fades and leaves the other reward.
    Where there is no other reward, a faded bonus would leave the agent nothing to follow, so the
    error is standardised within the batch instead.

    Logged returns are the other task's alone.
    """

    class Settings(DistanceTask.Settings):
        add_to: Choice | None = None
        weight: Positive = 0.5
        inputs: list[Natural] = []
        hidden: Widths = [64, 64]
        lr: Positive = 1e-3
        frequency: Positive | None = None

    def __init__(self, settings: Settings) -> None:
        super().__init__(settings, base := _other_task(settings))
        self.needs = base.needs | {Need.REPLAY}
        self.provides = base.provides & {Need.GOAL_REWARD, Need.USES_STRATEGY, Need.SENTENCES}
        self._weight, self._entries = settings.weight, settings.inputs
        self._hidden, self._lr, self._frequency = settings.hidden, settings.lr, settings.frequency
        self._standardised = settings.add_to is None

    def setup(self, spec: EnvSpec, context: TaskContext) -> EnvSpec:
        spec = self.base.setup(spec, context)
        self.has_goals, self.coasting = self.base.has_goals, self.base.coasting
        self._entries, self._parallel = check_entries(self._entries, spec), context.parallel
        self._o_width = spec.o_width
        width, frequency = len(self._entries), self._frequency
        self._features = FourierFeatures(width, frequency) if frequency else nn.Identity()
        sizes = [WAVES if frequency else width, *self._hidden, FEATURES]
        self.fixed, self.predictor = MLP(sizes, layer_norm=True), MLP(sizes, layer_norm=True)
        self._inputs, self._errors = Normalizer(width), Normalizer(1, min_std=1e-8)
        self._others = nn.ModuleList(
            [self.fixed.requires_grad_(False), self._inputs, self._errors, self._features]
        )
        self._optimizer = Optimizer(self.predictor, self._lr, context.parallel)
        return spec

    @property
    def reward_range(self) -> tuple[float, float]:  # type: ignore[override]
        return -math.inf if self._standardised else self.base.reward_range[0], math.inf

    def error(self, o: Array) -> Tensor:
        x = self._features(self._inputs(torch.from_numpy(o[:, self._entries])))
        return (self.predictor(x) - self.fixed(x)).square().mean(dim=1)

    @torch.no_grad()
    def bonus(self, o: Array) -> Array:
        return self._weight * (self.error(o) / self._errors.std).numpy()

    def score(self, batch: Batch) -> Batch:
        batch = self.base.score(batch)
        bonus = self.bonus(batch.o2)
        if self._standardised:
            bonus = self._weight * (bonus - bonus.mean()) / (bonus.std() or 1.0)
        return replace(batch, r=batch.r + bonus)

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
        return {
            "predictor": self._optimizer.state(),
            "others": weights(self._others),
            "standardised": self._standardised,
            "base": self.base.state(),
        }

    def load(self, state: State) -> None:
        self._optimizer.load(state["predictor"])
        load_weights(self._others, state["others"])
        self._standardised = state["standardised"]
        self.base.load(state["base"])


def _other_task(settings: Rnd.Settings) -> Task:
    """It shares the settings of task=distance, if it has them."""
    if not (choice := settings.add_to):
        return NoReward()
    known = registry.find("task", choice.name).Settings.model_fields
    shared = settings.model_dump(include=known.keys() & DistanceTask.Settings.model_fields.keys())
    return registry.build("task", Choice(name=choice.name, **shared | choice.given))
