"""A task written for commit 6880c19 that uses every hook and flag. It is never edited."""

from collections import Counter
from dataclasses import replace

import gymnasium as gym
import numpy as np
import torch

import her
from her.nn.encoders import Encoder
from her.nn.mlp import MLP
from her.nn.optim import Optimizer


class EveryHook(her.Task):
    goal_width = 1
    reward_range = (-2.0, 0.0)
    has_goals = True
    sees_goals = True
    metric_critic = True
    time_limit = 20

    def __init__(self, radius):
        self.radius, self.calls = radius, Counter()

    def wrapper(self, env):
        return lambda env: gym.wrappers.TransformReward(env, lambda r: 2 * r)

    def keys(self, given):
        return replace(given, success="is_success")

    def setup(self, spec, context):
        assert context.env.observation_space["observation"].shape == (spec.o_width,)
        assert len(context.play.steps.r) == len(context.play.before.o) == len(context.play.infos)
        self.gamma, self.rng = context.gamma, context.rng
        self.model = MLP([spec.o_width + spec.actions.width, 8, spec.o_width])
        self.optimizer = Optimizer(self.model, 1e-3, context.parallel)
        return spec

    def encoder(self, goal_width):
        return Encoder(goal_width)

    def start(self, first, seeds):
        return first._replace(g=np.hstack([first.g, seeds[:, None] % 2]))

    def rewrite(self, before, step, t):
        near = np.linalg.norm(step.ag - before.g[:, :2], axis=1) < self.radius
        return step._replace(task_r=near - 1.0, success=1.0 * near, truncated=t >= 15)

    def observe(self, episodes):
        self.calls["observe"] += len(episodes)

    def prepare(self, episode):
        return replace(episode, task_r=-np.abs(episode.u).mean(axis=1)), episode.success == 0

    def relabeller(self, default):
        def final(buffer, positions, rows, rng):
            g, chosen = rows["g"].copy(), rng.random(len(rows)) < 0.8
            g[chosen, :2] = buffer.column("ag", positions + rows["left"])[chosen]
            return g

        return final

    def score(self, batch):
        near = np.linalg.norm(batch.ag2 - batch.g[:, :2], axis=1) < self.radius
        return replace(batch, r=near - 1.0 + 0.1 * batch.r, terminated=batch.terminated & ~near)

    def update(self, batch):
        self.calls["update"] += 1
        predicted = self.model(torch.from_numpy(np.hstack([batch.o, batch.u])).float())
        loss = (predicted - torch.from_numpy(batch.o2).float()).square().mean()
        self.optimizer.minimize(loss)
        return {"model_loss": loss.item(), "relabelled": float(batch.relabelled.mean())}

    def assess(self, episodes):
        return {"observed": self.calls["observe"], "updated": self.calls["update"]}

    def notes(self):
        return {"calls": str(dict(self.calls))}

    def strip(self, episode):
        return replace(episode, success=np.full(len(episode), np.nan))

    def state(self):
        return {"calls": dict(self.calls), "model": self.optimizer.state()}

    def load(self, state):
        self.calls = Counter(state["calls"])
        self.optimizer.load(state["model"])
