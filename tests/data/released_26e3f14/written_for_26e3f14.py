"""Plug-ins and an environment that were written for commit 26e3f14. They are never edited."""

from dataclasses import replace

import gymnasium as gym
import numpy as np

import her
from her import ext


class Smooth(ext.DDPG):
    class Settings(ext.DDPG.Settings):
        smoothness: float = 0.1

    def losses(self, batch, noise, due):
        losses = super().losses(batch, noise, due)
        if "actor_loss" in due:
            u = self.actor.net(batch.state, batch.goal).tanh()
            u2 = self.actor.net(batch.state2, batch.goal2).tanh()
            losses["jitter"] = (u - u2).square().mean()
            losses["actor_loss"] += self.settings.smoothness * losses["jitter"]
        return losses


class Thrifty(her.GoalTask):
    def prepare(self, episode):
        episode, priority = super().prepare(episode)
        return replace(episode, task_r=episode.task_r - np.abs(episode.u).mean(axis=1)), priority


class Orbit(her.Task):
    sees_goals = False

    def __init__(self, radius):
        super().__init__()
        self.radius = radius

    def rewrite(self, before, step, t):
        error = np.abs(np.linalg.norm(step.o, axis=1) - self.radius)
        return step._replace(task_r=-error, success=1.0 * (error < 0.1))


class Cliff(gym.Env):
    """Effort costs, success ends an episode, and so does a fall over the right edge."""

    def __init__(self):
        point = gym.spaces.Box(-2, 2, (2,), np.float64)
        keys = "observation", "achieved_goal", "desired_goal"
        self.observation_space = gym.spaces.Dict(dict.fromkeys(keys, point))
        self.action_space = gym.spaces.Box(-1, 1, (2,))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.x, self.goal = self.np_random.uniform(-0.6, 0.6, (2, 2))
        return self.observe(), {}

    def step(self, action):
        self.x = np.clip(self.x + 0.2 * action, -1, 1)
        reward = float(self.compute_reward(self.x, self.goal, {}))
        ends = bool(reward == 0 or self.x[0] > 0.8)
        effort = 0.1 * float(np.abs(action).sum())
        return self.observe(), reward - effort, ends, False, {"is_success": reward == 0}

    def compute_reward(self, achieved, desired, info):
        return (np.linalg.norm(achieved - desired, axis=-1) < 0.25) - 1.0

    def observe(self):
        return {"observation": self.x, "achieved_goal": self.x, "desired_goal": self.goal}


gym.register("Cliff26e3f14-v0", Cliff, max_episode_steps=20)
