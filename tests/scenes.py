"""Scenes about which a run should find something out: their symmetries, or their precision."""

import gymnasium as gym
import numpy as np
import toys

ORIGIN = np.array([3, 3, 0, 0, 3, 3])


class Lopsided(toys.Reach):
    """It has no symmetry: each axis drifts in its own way, and has its ends."""

    def move(self, action):
        super().move(np.clip([0.5, 0.7] * action + [0.4, -0.25], -1, 1))


class Needle(gym.Env):
    """A point in a cube. A step is ten times as long as the radius of success."""

    def __init__(self):
        box = gym.spaces.Box(-1, 1, (3,), float)
        keys = ("observation", "achieved_goal", "desired_goal")
        self.observation_space = gym.spaces.Dict(dict.fromkeys(keys, box))
        self.action_space = gym.spaces.Box(-1, 1, (3,))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.position, self.goal = self.np_random.uniform(-0.8, 0.8, (2, 3))
        return self.observe(), {}

    def observe(self):
        here = self.position
        return {"observation": here, "achieved_goal": here, "desired_goal": self.goal}

    def moved(self, action):
        return (self.position + 0.1 * action).clip(-1, 1)

    def step(self, action):
        self.position = self.moved(action)
        reward = self.compute_reward(self.position, self.goal, {})
        return self.observe(), reward, False, False, {"is_success": reward == 0}

    def compute_reward(self, a, b, info):
        return (np.linalg.norm(a - b, axis=-1) < 0.01) - 1.0


class Stage(Needle):
    """The action is a target, towards which the point goes part of the way."""

    def moved(self, action):
        return self.position + 0.4 * (action - self.position)

    def compute_reward(self, a, b, info):
        return (np.linalg.norm(a - b, axis=-1) < 0.03) - 1.0


class Pusher(gym.Env):
    """An effector drags a puck while it is near. No entry holds the difference of the two.

    The observation is the effector's position, its velocity and the puck's position.
    With `disguise`, the entries and actions are shuffled, and get other units and signs.
    """

    def __init__(self, flaw=None, disguise=None, reach=0.2):
        self.flaw, self.reach, rng = flaw, reach, np.random.default_rng(disguise)
        self.order, self.action_order = np.arange(6), np.arange(2)
        self.units, self.goal_units, self.action_signs = np.ones(6), np.ones(2), np.ones(2)
        if disguise is not None:
            self.order, self.action_order = rng.permutation(6), rng.permutation(2)
            self.action_signs = rng.choice([-1, 1], 2)
            self.units, self.goal_units = (
                rng.choice([-1, 1], n) * 10 ** rng.uniform(-2, 2, n) for n in (6, 2)
            )
        widths = {"observation": 6, "achieved_goal": 2, "desired_goal": 2}
        boxes = {key: gym.spaces.Box(-np.inf, np.inf, (n,), float) for key, n in widths.items()}
        self.observation_space = gym.spaces.Dict(boxes)
        self.action_space = gym.spaces.Box(-1, 1, (2,))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.effector, self.velocity = np.zeros(2), np.zeros(2)
        self.puck, self.goal = self.np_random.uniform(-0.5, 0.5, (2, 2))
        if self.flaw == "floor":
            self.puck[1] = -0.5
        if self.flaw == "one way":
            self.puck[1], self.goal[1] = self.puck[1] / 2 - 0.25, self.goal[1] / 2 + 0.25
        return self.observe(), {}

    def shown(self, state):
        return ((state + ORIGIN) * self.units)[self.order]

    def hidden(self, observation):
        return observation[np.argsort(self.order)] / self.units - ORIGIN

    def step_from(self, observation, action):
        self.effector, self.velocity, self.puck = self.hidden(observation).reshape(3, 2)
        self.goal = np.zeros(2)
        return self.step(action)[0]["observation"]

    def observe(self):
        return {
            "observation": self.shown(np.concatenate([self.effector, self.velocity, self.puck])),
            "achieved_goal": (self.puck + 3) * self.goal_units,
            "desired_goal": (self.goal + 3) * self.goal_units,
        }

    def step(self, action):
        push = (action * self.action_signs)[self.action_order]
        if self.flaw == "gravity":
            push[1] -= 0.3
        if self.flaw == "actuator" and push[1] < 0:
            push[1] *= 0.6
        self.velocity = 0.3 * self.velocity + 0.1 * push
        low, high = ([-1, -np.inf], [1, 0.4]) if self.flaw == "wall" else (-1, 1)
        before, self.effector = self.effector, (self.effector + self.velocity).clip(low, high)
        if np.linalg.norm(before - self.puck) < self.reach:
            self.puck = self.puck + 0.8 * (self.effector - before)
        seen = self.observe()
        reward = self.compute_reward(seen["achieved_goal"], seen["desired_goal"], {})
        return seen, float(reward), False, False, {"is_success": reward == 0}

    def compute_reward(self, a, b, info):
        miss = (a - b) / self.goal_units
        if self.flaw == "reward":
            miss[..., 1] *= np.where(miss[..., 1] > 0, 3, 1)
        return (np.linalg.norm(miss, axis=-1) < 0.1) - 1.0


gym.register("Lopsided-v0", Lopsided, max_episode_steps=20)
gym.register("Needle-v0", Needle, max_episode_steps=50)
gym.register("Stage-v0", Stage, max_episode_steps=50)
gym.register("DragPuck-v0", Pusher, max_episode_steps=50)
