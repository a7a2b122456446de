"""Scenes with several objects, and one with a single body whose goal looks like two."""

import gymnasium as gym
import numpy as np

from her.envs.builtin.pucks import Pucks


def box(width):
    return gym.spaces.Box(-np.inf, np.inf, (width,), np.float64)


def spaces_of(seen):
    return gym.spaces.Dict({key: box(len(value)) for key, value in seen.items()})


class Disguised(gym.ObservationWrapper):
    """Pucks in shuffled entries. The observation is in centimetres, and may be noisy."""

    def __init__(self, order=0, noise=0.0, offsets=True, pucks=3, tolerance="each"):
        super().__init__(Pucks(pucks))
        rng, self.noise, self.tolerance = np.random.default_rng(order), noise, tolerance
        self.of_o = rng.permutation(2 + 2 * pucks * (1 + offsets))
        self.of_goal = rng.permutation(2 * pucks)
        self.observation_space = spaces_of(self.reset(seed=0)[0])

    def observation(self, seen):
        o, ag = (
            seen[key] + self.np_random.normal(0, self.noise, len(seen[key]))
            for key in ("observation", "achieved_goal")
        )
        return {
            "observation": 100 * o[self.of_o] + 7,
            "achieved_goal": ag[self.of_goal],
            "desired_goal": seen["desired_goal"][self.of_goal],
        }

    def step(self, action):
        seen, _, *ends, _ = super().step(action)
        r = float(self.compute_reward(seen["achieved_goal"], seen["desired_goal"], {}))
        return seen, r, *ends, {"is_success": r == 0}

    def compute_reward(self, achieved, desired, info):
        if self.tolerance == "joint":
            return (np.linalg.norm(achieved - desired, axis=-1) < 0.09) - 1.0
        back = self.of_goal.argsort()
        return self.env.compute_reward(achieved[..., back], desired[..., back], info)


class Pose(gym.ObservationWrapper):
    """One puck that turns as it moves. Its goal is a place and a heading, each with a tolerance."""

    def __init__(self):
        super().__init__(Pucks(1))
        self.observation_space = spaces_of(self.reset(seed=0)[0])

    def observation(self, seen):
        def pose(place):
            return np.append(place, [np.cos(9 * place.sum()), np.sin(9 * place.sum())])

        return seen | {key: pose(seen[key]) for key in ("achieved_goal", "desired_goal")}

    def step(self, action):
        seen, _, *ends, _ = super().step(action)
        r = float(self.compute_reward(seen["achieved_goal"], seen["desired_goal"], {}))
        return seen, r, *ends, {"is_success": r == 0}

    def compute_reward(self, achieved, desired, info):
        place, heading = (np.linalg.norm(x, axis=-1) for x in np.split(achieved - desired, 2, -1))
        return ((place < 0.05) & (heading < 0.5)) - 1.0


class Named(gym.ObservationWrapper):
    """Goals are dictionaries."""

    def __init__(self):
        super().__init__(Pucks(2))
        goal = gym.spaces.Dict(red=box(2), blue=box(2))
        self.observation_space = gym.spaces.Dict(
            observation=box(10), achieved_goal=goal, desired_goal=goal
        )

    def observation(self, seen):
        keys = "achieved_goal", "desired_goal"
        return seen | {key: {"red": seen[key][:2], "blue": seen[key][2:]} for key in keys}

    def compute_reward(self, achieved, desired, info):
        flat = (np.concatenate([goal["red"], goal["blue"]], -1) for goal in (achieved, desired))
        return self.env.compute_reward(*flat, info)


class ByAxis(Named):
    """The keys are no objects: "red" has both pucks' x, and "blue" their y."""

    def observation(self, seen):
        keys = "achieved_goal", "desired_goal"
        return seen | {key: {"red": seen[key][::2], "blue": seen[key][1::2]} for key in keys}

    def compute_reward(self, achieved, desired, info):
        places = (np.stack([goal["red"], goal["blue"]], -1) for goal in (achieved, desired))
        return self.env.compute_reward(*(x.reshape(*x.shape[:-2], 4) for x in places), info)


class Row(Pucks):
    """The pucks start in a row, and all goals lie to one side of it."""

    def reset(self, **kwargs):
        super().reset(**kwargs)
        self.bodies[:, 1], self.goal[:, 1] = [-0.07, 0, 0], np.abs(self.goal[:, 1])
        self.bodies[1:, 0] = [-0.08, 0.08] + self.bodies[1:, 0] / 5
        return self._observe(), {}


class Heavy(Pucks):
    """The second puck gives way only an eighth as far."""

    def step(self, action):
        before = self.bodies[2].copy()
        _, *rest = super().step(action)
        self.bodies[2] = before + (self.bodies[2] - before) / 8
        return self._observe(), *rest


class Picky(Pucks):
    """Success needs more than the reward shows."""

    def __init__(self, within):
        super().__init__(reward="dense")
        self.within = within

    def step(self, action):
        *rest, info = super().step(action)
        return *rest, {"is_success": info["farthest"] < self.within}


class Tower(gym.Env):
    """A hand, seen from the side, is to put block 0 on block 1. It grips if action 2 has `sign`."""

    def __init__(self, sign=1):
        self.sign, self.action_space = sign, gym.spaces.Box(-1, 1, (3,))
        self.observation_space = spaces_of(self.reset(seed=0)[0])

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        hand, first, second, goal = self.np_random.uniform(-0.15, 0.15, 4)
        self.hand, self.blocks = np.array([hand, 0.1]), np.array([[first, 0.0], [second, 0.0]])
        self.goal, self.held, self.closed = np.array([goal, 0.06, goal, 0.0]), None, False
        return self.observe(), {}

    def step(self, action):
        move = (self.hand + 0.03 * action[:2]).clip([-0.2, 0], 0.2) - self.hand
        gaps, closed = np.linalg.norm(self.blocks - self.hand, axis=1), self.sign * action[2] > 0
        if closed and not self.closed and gaps.min() < 0.03:
            self.held = gaps.argmin()
        self.held, self.closed = self.held if closed else None, closed
        self.hand = self.hand + move
        for k, (block, other) in enumerate([self.blocks, self.blocks[::-1]]):
            is_above = abs(block[0] - other[0]) < 0.05 and block[1] > other[1] + 0.03
            block[:] = self.hand if k == self.held else [block[0], 0.06 * is_above]
        r = float(self.compute_reward(self.blocks.ravel(), self.goal, {}))
        return self.observe(), r, False, False, {"is_success": r == 0}

    def compute_reward(self, achieved, desired, info):
        errors = (achieved - desired).reshape(*achieved.shape[:-1], 2, 2)
        return (np.linalg.norm(errors, axis=-1) < 0.03).all(axis=-1) - 1.0

    def observe(self):
        o = np.hstack([self.hand, self.closed, self.held is not None, self.blocks.ravel()])
        return {"observation": o, "achieved_goal": o[4:].copy(), "desired_goal": self.goal.copy()}


for kind in (Disguised, Pose, Named, ByAxis, Row, Heavy, Picky, Tower):
    gym.register(f"{kind.__name__}-v0", lambda kind=kind, **kw: kind(**kw), max_episode_steps=80)
