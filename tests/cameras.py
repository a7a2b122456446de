"""Environments with images."""

import gymnasium as gym
import numpy as np
from gymnasium import spaces
from torch import nn

from her import ext
from her.envs.builtin.pictured import picture
from her.envs.builtin.point import Point


class Rig(Point):
    """A colour camera with its channels first, a depth camera, a vector and points as goals."""

    def __init__(self, render_mode=None, fault=None):
        super().__init__(render_mode)
        self.fault = fault
        self.observation_space["colour"] = spaces.Box(0, 255, (3, 24, 20), np.uint8)
        self.observation_space["depth"] = spaces.Box(0, np.inf, (48, 48, 1), np.float32)

    def _observe(self):
        here, goal = picture(self.position), picture(self.goal)
        colour = np.stack([here, goal, here // 2])[:, :, :20]
        depth = np.kron(here, np.full((2, 2), 0.01, np.float32))[..., None]
        colour = colour / 255 if self.fault == "scaled" else colour
        depth[0, 0] = np.inf if self.fault == "sky" else 0
        return super()._observe() | {"colour": colour, "depth": depth}


class Odometer(gym.Env):
    """Every pixel shows how many steps have been taken."""

    observation_space = spaces.Box(0, 255, (16, 16, 3), np.uint8)
    action_space = spaces.Box(-1, 1, (1,))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.frame = np.zeros((16, 16, 3), np.uint8)
        return self.frame, {}

    def step(self, action):
        self.frame += 1  # in place, as renderers do
        return self.frame, 0.0, False, False, {}


class Lamps(gym.Env):
    """Each action toggles one of the first pixels of an otherwise dark image."""

    def __init__(self):
        keys = "observation", "achieved_goal", "desired_goal"
        image = spaces.Box(0, 255, (16, 16, 1), np.uint8)
        self.observation_space = spaces.Dict(dict.fromkeys(keys, image))
        self.action_space = spaces.Discrete(5)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.images = np.zeros((2, 16, 16, 1), np.uint8)
        self.images[:, 0, :5, 0] = 255 * self.np_random.integers(2, size=(2, 5))
        return self._observe(), {}

    def step(self, action):
        self.images[0, 0, action] ^= 255
        reward = float(self.compute_reward(*self.images, {}))
        return self._observe(), reward, reward == 0, False, {"is_success": reward == 0}

    def compute_reward(self, achieved, desired, info):
        return (achieved == desired).all(axis=(-3, -2, -1)) - 1.0

    def _observe(self):
        lit, wanted = self.images
        return {"observation": lit, "achieved_goal": lit, "desired_goal": wanted}


class Pooled(ext.ImageEncoder):
    class Settings(ext.Settings):
        cells: int = 4

    def __init__(self, settings, context):
        super().__init__(settings, context)
        self.pool = nn.AdaptiveAvgPool2d(settings.cells)
        self.linear = nn.Linear(context.channels * settings.cells**2, 7)

    def forward(self, images):
        return self.linear(self.pool(images).flatten(1))


class Noisy(ext.ImageEncoder):
    def __init__(self, settings, context):
        super().__init__(settings, context)
        width = context.channels * context.height * context.width
        self.net = nn.Sequential(nn.Flatten(), nn.Linear(width, 8), nn.BatchNorm1d(8), nn.Dropout())

    def forward(self, images):
        return self.net(images)


class Unflattened(ext.ImageEncoder):
    def forward(self, images):
        return images


gym.register("Rig-v0", Rig, max_episode_steps=7)
gym.register("Odometer-v0", Odometer, max_episode_steps=6)
gym.register("Lamps-v0", Lamps, max_episode_steps=6)
