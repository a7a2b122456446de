"""Cheap environments that the defaults were not made for: `her train env.id=worlds:NAME-v0`."""

from typing import Any

import gymnasium as gym
import numpy as np


class Open(gym.Env[Any, Any]):
    """A point in a square, moved by its speed. Each subclass changes a part of that."""

    speed, radius, limit, actions = 0.12, 0.1, 40, 2

    def __init__(self) -> None:
        self.action_space = gym.spaces.Box(-1, 1, (self.actions,))
        sizes = {key: value.shape for key, value in self.reset(seed=0)[0].items()}
        boxes = {key: gym.spaces.Box(-np.inf, np.inf, size, float) for key, size in sizes.items()}
        self.observation_space = gym.spaces.Dict(boxes)

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, Any]:
        super().reset(seed=seed)
        self.place, self.goal = self.np_random.uniform(-0.9, 0.9, (2, 2))
        self.state, self.failed = np.zeros(0), False
        self.begin()
        return self.observe(), {}

    def step(self, action: np.ndarray) -> tuple[Any, float, bool, bool, Any]:
        self.place = self.moved(action.astype(float)).clip(-1, 1)
        seen = self.observe()
        reward = float(self.compute_reward(seen["achieved_goal"], self.goal, {}))
        return seen, reward, self.failed, False, {"is_success": reward == 0 and not self.failed}

    def compute_reward(self, achieved: np.ndarray, desired: np.ndarray, info: Any) -> np.ndarray:
        return (np.linalg.norm(achieved - desired, axis=-1) <= self.radius) - 1.0

    def begin(self) -> None:
        pass

    def moved(self, u: np.ndarray) -> np.ndarray:
        return self.place + self.speed * u

    def measured(self) -> np.ndarray:
        return self.place.copy()

    def observe(self) -> dict[str, np.ndarray]:
        place, goal = self.measured(), self.goal.copy()
        everything = np.append(place, self.state)
        return {"observation": everything, "achieved_goal": place, "desired_goal": goal}


class Current(Open):
    """A noisy sensor, in a current that is noisy too."""

    def moved(self, u: np.ndarray) -> np.ndarray:
        return super().moved(u) + self.np_random.normal([0, -0.03], 0.02)

    def measured(self) -> np.ndarray:
        return self.place + self.np_random.normal(0, 0.01, 2)


class Pin(Open):
    """The radius of success is a tenth of a step."""

    radius = 0.012


class Late(Open):
    """An action is a target position, which takes effect one step later."""

    radius = 0.06

    def begin(self) -> None:
        self.state = self.place.copy()

    def moved(self, u: np.ndarray) -> np.ndarray:
        target, self.state = self.state, u
        return self.place + 0.6 * (target - self.place)


class Fence(Open):
    """Actions are target positions, and a fence across the middle must be passed at its ends."""

    radius = 0.05

    def begin(self) -> None:
        self.place *= 0.8
        self.goal *= 0.8

    def moved(self, u: np.ndarray) -> np.ndarray:
        new = self.place + 0.6 * (u - self.place)
        if _crosses(self.place, new, lambda y: abs(y) < 0.55):
            new[0] = self.place[0]
        return new


class Doors(Open):
    """Goals are far, behind a wall. One half of it is open, and the observation says which."""

    speed, limit = 0.05, 90

    def begin(self) -> None:
        self.state = self.np_random.choice([-1.0, 1.0], 1)
        self.goal[0] = -np.copysign(self.goal[0], self.place[0])

    def moved(self, u: np.ndarray) -> np.ndarray:
        new = super().moved(u)
        if _crosses(self.place, new, lambda y: y * self.state[0] < 0):
            new[0] = self.place[0]
        return new


class Beacon(Doors):
    """The same, but the observation has only the way from the point to the opening."""

    def observe(self) -> dict[str, np.ndarray]:
        way = [0, self.state[0] / 2] - self.place
        return super().observe() | {"observation": np.append(self.place, way)}


class Pit(Open):
    """A pit on one side ends the episode."""

    def begin(self) -> None:
        while min(np.linalg.norm(x - [0.4, 0.3]) for x in (self.place, self.goal)) < 0.35:
            self.place, self.goal = self.np_random.uniform(-0.9, 0.9, (2, 2))

    def moved(self, u: np.ndarray) -> np.ndarray:
        new = super().moved(u)
        self.failed = bool(np.linalg.norm(new - [0.4, 0.3]) < 0.2)
        return new


class Joints(Open):
    """The tip of an arm with three links. Actions are the joints' speeds."""

    actions, radius = 3, 0.08

    def begin(self) -> None:
        self.state, other = self.np_random.uniform(-1, 1, (2, 3))
        self.place, self.goal = self.tip(self.state), self.tip(other)

    def moved(self, u: np.ndarray) -> np.ndarray:
        self.state = (self.state + 0.12 * u).clip(-1.5, 1.5)
        return self.tip(self.state)

    def tip(self, angles: np.ndarray) -> np.ndarray:
        headings = np.cumsum(angles)
        return np.array([np.cos(headings).sum(), np.sin(headings).sum()]) / 3


class Forklift(Open):
    """It drives along its heading, so steering pays off only in later steps."""

    speed, radius, limit, actions = 0.3, 0.06, 25, 3

    def begin(self) -> None:
        self.place, self.goal = np.zeros(3), self.np_random.uniform(-0.5, 0.5, 3)
        self.state = self.np_random.uniform(-0.3, 0.3, 1)

    def moved(self, u: np.ndarray) -> np.ndarray:
        drive, steer, lift = self.speed * u
        self.state = self.state + steer
        return self.place + np.hstack(
            [drive * np.cos(self.state), drive * np.sin(self.state), lift]
        )


class Belt(Open):
    """The goal lies on a belt, which moves it by a little more than the radius in each step."""

    radius, limit = 0.015, 30

    def begin(self) -> None:
        self.goal = 0.4 * self.goal

    def moved(self, u: np.ndarray) -> np.ndarray:
        self.goal = self.goal + np.array([0.018, 0])
        return super().moved(u)


class Glider(Open):
    """Actions are forces, and there is little drag. So goals seem far, though no wall is near."""

    limit = 70

    def begin(self) -> None:
        self.place, self.state = np.zeros(2), np.zeros(2)

    def moved(self, u: np.ndarray) -> np.ndarray:
        self.state = 0.95 * self.state + 0.005 * u
        return self.place + self.state


class Crate(Open):
    """A hand pushes a crate, whose place is measured with noise."""

    speed, limit = 0.1, 50

    def begin(self) -> None:
        self.place *= 0.3
        self.goal *= 0.5
        turn = self.np_random.uniform(0, 2 * np.pi)
        self.state = self.place + 0.35 * np.array([np.cos(turn), np.sin(turn)])

    def moved(self, u: np.ndarray) -> np.ndarray:
        self.state = (self.state + self.speed * u).clip(-1, 1)
        away = self.place - self.state
        return self.state + away * max(1, 0.2 / (np.linalg.norm(away) or 1))

    def measured(self) -> np.ndarray:
        return self.place + self.np_random.normal(0, 0.002, 2)


def _crosses(old: np.ndarray, new: np.ndarray, is_closed: Any) -> bool:
    """Whether the step passes x = 0 at a height where the way is closed."""
    if old[0] * new[0] > 0:
        return False
    return bool(is_closed(old[1] + (new[1] - old[1]) * old[0] / (old[0] - new[0] or 1)))


for world in (Open, Beacon, *Open.__subclasses__()):
    gym.register(f"{world.__name__}-v0", world, max_episode_steps=world.limit)
