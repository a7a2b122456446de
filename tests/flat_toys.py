"""Small environments without a goal dictionary. Some have goals, and some only seem to."""

from pathlib import Path

import gymnasium as gym
import numpy as np

norm = np.linalg.norm


class Position(gym.Env):
    """A hand in a square, with a goal, a puck and a decoy. Subclasses change one thing each."""

    radius, speed, flag, steps = 0.15, 0.1, "is_success", 40

    def __init__(self):
        self.action_space = gym.spaces.Box(-1, 1, (2,), np.float32)
        self.observation_space = space_of(self.reset(seed=0)[0])

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.hand, self.goal, self.decoy = self.np_random.uniform(-0.8, 0.8, (3, 2))
        self.puck = self.hand + self.np_random.uniform(-0.4, 0.4, 2)
        self.goal = (options or {}).get("goal", self.goal)
        self.last = self.hand
        return self.observe(), self.first_info()

    def step(self, action):
        self.last, self.hand = self.hand, np.clip(self.hand + self.speed * action, -1, 1)
        self.react()
        info = {self.flag: self.succeeds()} if self.flag else {}
        return self.observe(), self.reward(action), False, False, info

    def react(self):
        pass

    def first_info(self):
        return {}

    def observe(self):
        return np.r_[self.hand, self.decoy, self.goal]

    def distance(self):
        return norm(self.hand - self.goal)

    def succeeds(self):
        return bool(self.distance() <= self.radius)

    def reward(self, action):
        return -self.distance() - 0.1 * float(action @ action)


def space_of(seen):
    if isinstance(seen, dict):
        return gym.spaces.Dict({key: space_of(part) for key, part in seen.items()})
    return gym.spaces.Box(-np.inf, np.inf, seen.shape, np.float64)


class Sparse(Position):
    def reward(self, action):
        return float(self.succeeds())


class Needle(Position):
    """Random play never succeeds."""

    radius = 0.01


class Fingertip(Position):
    def distance(self):
        return norm(self.hand + np.array([0, -0.12]) - self.goal)

    def reward(self, action):
        return -self.distance()


class Lagging(Position):
    """It judges a tool that trails the hand, which the previous frame is more like."""

    def observe(self):
        return np.r_[self.hand, self.last, self.goal]

    def distance(self):
        return norm(0.4 * self.hand + 0.6 * self.last - self.goal)


class Shuffled(Position):
    def observe(self):
        return super().observe()[[4, 0, 2, 1, 3, 5]]


class Noisy(Position):
    def observe(self):
        return super().observe() + self.np_random.normal(0, 0.01, 6)


class Nested(Position):
    def observe(self):
        return {"robot": {"hand": self.hand}, "scene": {"lamp": self.decoy, "target": self.goal}}


class Telltale(Position):
    """Entries 4 to 8 depend on the goal."""

    def observe(self):
        way = self.goal - self.hand
        return np.r_[self.hand, self.goal, way, norm(way), 2 * self.goal + 1, self.decoy]


class Offset(Position):
    def observe(self):
        return np.r_[self.hand, self.goal - self.hand, self.decoy]


class InInfo(Position):
    def observe(self):
        return np.r_[self.hand, self.decoy]

    def first_info(self):
        return {"goal": self.goal, "name": "text"}


class NoFlag(Position):
    flag = None


class Slow(Position):
    radius, speed, flag, steps = 0.15, 0.035, "success", 400


class Grid(Position):
    """Success is exactly at the goal, and actions are discrete."""

    radius = 0.5

    def __init__(self):
        super().__init__()
        self.action_space = gym.spaces.Discrete(4)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.hand, self.goal, self.decoy = self.np_random.integers(5, size=(3, 2)).astype(float)
        return self.observe(), {}

    def step(self, action):
        self.hand = np.clip(self.hand + [(1, 0), (0, 1), (-1, 0), (0, -1)][action], 0, 4)
        return self.observe(), float(self.succeeds()), False, False, {self.flag: self.succeeds()}


class Push(Position):
    """A puck sticks to a hand that is near. Entries 6 and 7 depend on the goal."""

    def react(self):
        if norm(self.last - self.puck) < 0.15:
            self.puck = self.puck + self.hand - self.last

    def observe(self):
        return np.r_[self.hand, self.puck, self.goal, self.goal - self.hand, self.last]

    def distance(self):
        return norm(self.puck - self.goal)

    def reward(self, action):
        return -self.distance() - 0.5 * norm(self.hand - self.puck)


class NoisyPush(Push):
    def observe(self):
        return super().observe()[:8] + self.np_random.normal(0, 0.003, 8)


class PushByOffsets(Push):
    """Entries 2 and 3 depend on the goal."""

    def observe(self):
        return np.r_[self.puck - self.hand, self.goal - self.hand, self.goal - self.puck]


class Misleading(Push):
    """The reward is for the puck's distance to the goal, but training succeeds far from it."""

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.puck = self.hand + self.np_random.uniform(-0.6, 0.6, 2)
        self.goal = self.puck + self.np_random.uniform(-0.4, 0.4, 2)
        return self.observe(), {}

    def succeeds(self):
        return bool(self.np_random_seed >= 2**29 and self.distance() > 0.25)  # not in the probe


class Lenient(Misleading):
    """The flag has a wide radius, and is never set in the probe."""

    def succeeds(self):
        return bool(self.np_random_seed >= 2**29 and self.distance() <= 0.16)


class Constants(Position):
    """The constants are no goals: the task is to go right."""

    def succeeds(self):
        return bool(self.hand[0] > 0.9)

    def reward(self, action):
        return self.hand[0]


class Lured(Constants):
    """The reward draws the hand to the decoy, where it does not succeed."""

    def reward(self, action):
        return -norm(self.hand - self.decoy)

    def succeeds(self):
        return bool(self.hand.min() == 1)


class Repelled(Push):
    """The puck is to be kept away from that place."""

    def reward(self, action):
        return self.distance()

    def succeeds(self):
        return bool(self.distance() > 9)


class Sideways(Repelled):
    """The puck is to go right, and `info` has its distance from a place that does not matter."""

    def step(self, action):
        *rest, info = super().step(action)
        return *rest, info | {"clearance": self.distance()}

    def reward(self, action):
        return self.puck[0]


class Hazard(Sparse):
    def reward(self, action):
        return super().reward(action) - 10 * (norm(self.hand) < 0.35)


class Upright(Position):
    """It begins in success, and the task is to stay so."""

    flag, steps = "success", 300

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.hand = np.zeros(2)
        return self.observe(), {}

    def succeeds(self):
        return bool(norm(self.hand) < 0.3)

    def reward(self, action):
        return float(self.succeeds())


class OnePort(Position):
    """A robot: a second instance fails, in any process."""

    taken = 0

    def __init__(self):
        Path("port").touch(exist_ok=False)
        super().__init__()

    def step(self, action):
        OnePort.taken += 1
        return super().step(action)


class Door(Position):
    """The reward is for a door's angle. Its handle passes the goal's y long before it is open."""

    def reset(self, *, seed=None, options=None):
        self.angle = 0.0
        return super().reset(seed=seed)

    def react(self):
        self.angle += 0.02 * (self.hand[0] > 0.5)

    def observe(self):
        return np.r_[self.hand, self.decoy[1] + np.sin(self.angle), self.decoy[1] + 0.9]

    def succeeds(self):
        return self.angle > 2

    def reward(self, action):
        return self.angle


class Spring(Position):
    """The hand is to be brought to the origin, from which a force drives it away."""

    def react(self):
        self.hand = np.clip(1.1 * self.hand, -1, 1)

    def observe(self):
        return np.r_[self.hand, self.decoy]

    def distance(self):
        return norm(self.hand)


class OwnFrame(Position):
    """A cart sees the goal in its own frame, which turns."""

    def step(self, action):
        cos, sin = np.cos(0.3 * action[1]), np.sin(0.3 * action[1])
        self.goal = np.array([[cos, sin], [-sin, cos]]) @ self.goal - [0.1 * action[0], 0]
        return self.observe(), self.reward(action), False, False, {self.flag: self.succeeds()}

    def observe(self):
        return self.goal

    def distance(self):
        return norm(self.goal)


for _name, _kind in list(globals().items()):
    if isinstance(_kind, type) and issubclass(_kind, Position):
        gym.register(f"Flat{_name}-v0", _kind, max_episode_steps=_kind.steps)
