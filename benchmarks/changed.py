"""FetchPush on another robot: env.id=changed:FetchPush-v0"""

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
