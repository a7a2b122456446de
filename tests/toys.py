"""Small goal environments, each written in a way that trips up HER implementations."""

import os
import signal
from typing import ClassVar

import gymnasium as gym
import numpy as np

import her


class Reach(gym.Env):
    """A point in a square. Subclasses change one thing each."""

    unit, origin, radius, declared = 1.0, 0.0, 0.15, np.float64
    low, high = np.array([-1.0, -1.0]), np.array([1.0, 1.0])

    def __init__(self):
        box = gym.spaces.Box(-np.inf, np.inf, (2,), self.declared)
        keys = ("observation", "achieved_goal", "desired_goal")
        self.observation_space = gym.spaces.Dict(dict.fromkeys(keys, box))
        self.action_space = gym.spaces.Box(self.low, self.high, dtype=np.float64)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.position, self.goal = self.np_random.uniform(-1, 1, (2, 2))
        self.t = 0
        return self.observe(), {}

    def observe(self):
        here, goal = (self.origin + self.unit * x for x in (self.position, self.goal))
        return {"observation": here, "achieved_goal": here.copy(), "desired_goal": goal}

    def near(self, a, b):
        return np.linalg.norm(a - b, axis=-1) < self.radius * self.unit

    def compute_reward(self, a, b, info):
        return self.near(a, b) - 1.0

    def move(self, action):
        assert self.action_space.contains(action)
        velocity = 2 * (action - self.low) / (self.high - self.low) - 1
        self.position = np.clip(self.position + 0.2 * velocity, -1, 1)
        self.t += 1

    def info(self, seen):
        return {"is_success": self.near(seen["achieved_goal"], seen["desired_goal"])}

    def step(self, action):
        self.move(action)
        seen = self.observe()
        info = self.info(seen)
        reward = self.compute_reward(seen["achieved_goal"], seen["desired_goal"], info)
        return seen, reward, False, False, info


class OneGoalOnly(Reach):
    def compute_reward(self, a, b, info):
        return 0.0 if self.near(a, b) else -1.0


class WrongOnBatches(Reach):
    def compute_reward(self, a, b, info):
        return np.full(np.shape(a)[:-1], (np.linalg.norm(a - b) < self.radius) - 1.0)


class Collisions(Reach):
    """The reward has a term from `info`."""

    def info(self, seen):
        return super().info(seen) | {"collision": bool(np.abs(self.position).max() == 1)}

    def compute_reward(self, a, b, info):
        return self.near(a, b) - 1.0 - 2.0 * info["collision"]


class EndsOnSuccess(Reach):
    """With a 0/1 reward, and a cliff whose penalty `compute_reward` knows nothing of."""

    def compute_reward(self, a, b, info):
        return self.near(a, b) * 1.0

    def step(self, action):
        seen, reward, _, _, info = super().step(action)
        crashed = bool(self.position[0] == 1) and not info["is_success"]
        return seen, reward - 5 * crashed, bool(info["is_success"]) or crashed, False, info


class TruncatesItself(Reach):
    def step(self, action):
        seen, reward, _, _, info = super().step(action)
        return seen, reward, False, self.t >= 15, {"success": info["is_success"]}


class SkewedActions(Reach):
    low, high = np.array([0.0, -30.0]), np.array([0.01, 10.0])


class ReusesArrays(Reach):
    def __init__(self):
        super().__init__()
        self.arrays = {key: np.zeros(2) for key in self.observation_space}

    def observe(self):
        for key, value in super().observe().items():
            self.arrays[key][:] = value
        return self.arrays


class FarAndLarge(Reach):
    """Map coordinates in metres, rewards of 100 and 5, and no success key."""

    unit, origin, declared = 3.0, 5e6, np.float32

    def compute_reward(self, a, b, info):
        return np.where(self.near(a, b), 100.0, 5.0)

    def info(self, seen):
        return {}


class Tiny(Reach):
    unit = 1e-5


class Dense(Reach):
    unit = 100.0

    def compute_reward(self, a, b, info):
        return -np.linalg.norm(a - b, axis=-1)


class MovingGoal(Reach):
    def move(self, action):
        super().move(action)
        if self.t == 5:
            self.goal = self.np_random.uniform(-1, 1, 2)


class Rescaled(Reach):
    """As after a wrapper that changes the rewards of `step` alone."""

    def step(self, action):
        seen, reward, *rest = super().step(action)
        return seen, 3 * reward + 10, *rest


class TerminatesOnTime(Reach):
    """Before its registered limit, and with no `info` at all."""

    def step(self, action):
        seen, reward, *_ = super().step(action)
        return seen, reward, self.t >= 15, False, None


class DenseWithoutKey(Reach):
    """It ends on success or on time, and says `done` twice."""

    def compute_reward(self, a, b, info):
        return -np.linalg.norm(a - b, axis=-1)

    def step(self, action):
        seen, reward, _, _, info = super().step(action)
        done = bool(info["is_success"]) or self.t >= 15
        return seen, reward, done, done, {}


class Unseeded(Reach):
    def reset(self, *, seed=None, options=None):
        return super().reset()


class IgnoresArguments(Reach):
    def compute_reward(self, a, b, info):
        return -np.linalg.norm(a - self.goal, axis=-1)


class Faulty(Reach):
    """Fails at its `after`-th step, and on one rank only if `rank` is given."""

    metadata: ClassVar = {"render_modes": ["rgb_array"]}

    def __init__(self, fault="none", after=200, rank=None, render_mode=None):
        super().__init__()
        applies = rank is None or os.environ.get("PMI_RANK") == str(rank)
        self.fault, self.left = fault, after if applies else np.inf

    def observe(self):
        seen = super().observe()
        if self.left <= 0 and self.fault == "diverge":
            seen["observation"][1] = np.nan
        return seen

    def move(self, action):
        self.left -= 1
        if self.left <= 0 and self.fault == "raise":
            raise ValueError("the gearbox broke")
        if self.left <= 0 and self.fault == "die":
            os.kill(os.getpid(), signal.SIGKILL)
        super().move(action)

    def render(self):
        raise RuntimeError("no graphics here")


class Counter(gym.Env):
    """Observes its seed and its step count, and ends after `seed % 4 + 2` steps."""

    observation_space = gym.spaces.Box(0, np.inf, (2,), np.float64)
    action_space = gym.spaces.Box(-1, 1, (1,))

    def reset(self, *, seed=None, options=None):
        self.name, self.t = seed % 1000, 0
        return np.array([self.name, 0.0]), {}

    def step(self, action):
        self.t += 1
        ended = self.t == self.name % 4 + 2
        return np.array([self.name, self.t], float), 1.0, ended, False, {"is_success": ended}

    def render(self, size=1):
        return np.full((size, size, 3), self.t, np.uint8)


class StayRight(her.Task):
    """A user's own task: the reward is the first coordinate, times `sign`."""

    sees_goals = False

    class Settings(her.ext.Settings):
        sign: int = 1

    def rewrite(self, before, step, t):
        x = self.settings.sign * step.o[:, 0]
        return step._replace(task_r=x, success=(x > 0.9).astype(float))


for env in [Reach, *Reach.__subclasses__(), Counter]:
    gym.register(
        f"{env.__name__}-v0",
        env,
        max_episode_steps=None if env in (TruncatesItself, DenseWithoutKey) else 20,
    )
gym.register("Long-v0", Reach, max_episode_steps=400)


class Wind(her.Task):
    """Tells the policy two numbers that last for an episode."""

    goal_width = 2

    def start(self, first, seeds):
        return first._replace(g=np.column_stack([first.g, np.sin(seeds), np.cos(seeds)]))
