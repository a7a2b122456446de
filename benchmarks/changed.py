"""FetchPush on another robot: env.id=changed:FetchPush-v0"""

from typing import Any

import gymnasium as gym
import gymnasium_robotics
import numpy as np

gym.register_envs(gymnasium_robotics)


def fetch_push(twist: float = 0.6, mass: float = 1.0) -> gym.Env:
    """The gripper's moves are turned by `twist` radians, and the block is `mass` times as heavy."""
    env = gym.make("FetchPush-v4").unwrapped
    env.model.body("object0").mass *= mass
    turn = np.eye(4)
    turn[:2, :2] = [[np.cos(twist), -np.sin(twist)], [np.sin(twist), np.cos(twist)]]
    return gym.wrappers.TransformAction(env, lambda action: turn @ action, env.action_space)


gym.register("FetchPush-v0", fetch_push, max_episode_steps=50)


def strict_stack(**kwargs: Any) -> gym.Env:
    """PandaStack-v3 at a tolerance of 0.04, at which the cubes cannot lie side by side."""
    env: Any = gym.make("panda_gym:PandaStack-v3", **kwargs).unwrapped
    env.task.distance_threshold = 0.04
    return env


strict_stack.metadata = {"render_modes": ["rgb_array"]}
gym.register("StrictStack-v0", strict_stack, max_episode_steps=100)
