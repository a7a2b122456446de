"""Goal environments that a short random probe could misread."""

import os
from types import SimpleNamespace

import gymnasium as gym
import numpy as np
import toys

WORLD = {}


class SharedWorld(toys.Reach):
    """All instances in a process move the same point."""

    @property
    def position(self):
        return WORLD["position"]

    @position.setter
    def position(self, value):
        WORLD["position"] = value


class SharedUnseeded(SharedWorld, toys.Unseeded):
    pass


class SharedAfterSettling(SharedWorld):
    """It starts at home, and ignores its first four actions."""

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.position = np.zeros(2)
        return self.observe(), {}

    def move(self, action):
        super().move(action * (self.t >= 4))


class OnePerProcess(toys.Reach):
    def __init__(self):
        if WORLD.get("open"):
            raise RuntimeError("the simulator is already running")
        WORLD["open"] = True
        super().__init__()

    def close(self):
        WORLD["open"] = False


class Wears(toys.Reach):
    """Independent, but slower after its first 84 steps, just when a second instance joins."""

    age = 0

    def move(self, action):
        self.age += 1
        super().move(action if self.age <= 84 else 0.9 * action)


class Speedometer(toys.Unseeded):
    """Independent and unseeded. Its observation is mostly the last action."""

    speed = np.zeros(2)

    def move(self, action):
        self.speed = 100 * action
        super().move(action)

    def observe(self):
        return super().observe() | {"observation": self.position + self.speed}


class Tightens(toys.Reach):
    """The radius falls from 0.6 to 0.1 between two ages of an instance, counted in steps."""

    def __init__(self, start=0, end=300):
        super().__init__()
        self.ages, self.age = (start, end), 0

    @property
    def radius(self):
        return np.interp(self.age, self.ages, (0.6, 0.1))

    def move(self, action):
        self.age += 1
        super().move(action)


class TightensItsFlag(Tightens):
    """The reward is dense, so only `is_success` shows the radius. Success ends an episode."""

    def compute_reward(self, a, b, info):
        return -np.linalg.norm(a - b, axis=-1)

    def step(self, action):
        seen, reward, _, _, info = super().step(action)
        return seen, reward, bool(info["is_success"]), False, info


class TightensByEpisode(toys.Reach):
    """An object of its own halves the radius once, at the 40th reset."""

    def __init__(self):
        super().__init__()
        self.level = SimpleNamespace(resets=0, radius=0.6)

    radius = property(lambda self: self.level.radius)

    def reset(self, *, seed=None, options=None):
        self.level.resets += 1
        self.level.radius /= 1 + (self.level.resets == 40)
        return super().reset(seed=seed)


class TightensInAList(Tightens):
    """Its age is no plain number."""

    def __init__(self, **ages):
        super().__init__(**ages)
        self.actions = []

    radius = property(lambda self: np.interp(len(self.actions), self.ages, (0.6, 0.1)))

    def move(self, action):
        self.actions.append(action)
        super().move(action)


class Misreads(toys.Dense):
    """At the given ages of an instance, `key` reads `value`, and the reward goes by that."""

    def __init__(self, ages=(), key="achieved_goal", value=1e7):
        super().__init__()
        self.ages, self.key, self.value, self.age = ages, key, value, 0

    def observe(self):
        seen, self.age = super().observe(), self.age + 1
        if self.age in self.ages:
            seen[self.key][1] = self.value
        return seen


class Eventful(toys.Reach):
    """True large values that random play is too short to show: from an instance's 300th step on,
    a noisy force sensor feels blows, an object falls far, and the goal jumps.
    """

    age = 0

    def __init__(self):
        super().__init__()
        self.observation_space["observation"] = gym.spaces.Box(-np.inf, np.inf, (4,), np.float64)

    def move(self, action):
        super().move(action)
        self.age += 1
        if self.age > 300 and self.t in (7, 8):
            self.goal = self.np_random.uniform(-5, 5, 2)

    def observe(self):
        late = self.age > 300
        force = self.np_random.normal(0, 0.1) + 2000 * (late and self.t == 5)
        height = -1e6 * (late and self.t > 10)
        return super().observe() | {"observation": np.append(self.position, [force, height])}


class Cliff(toys.DenseWithoutKey):
    """Reaching the goal ends nothing, and falling off the right edge does. The goal is near it."""

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.position, self.goal = self.np_random.uniform((0.5, -1), (0.9, 1)), np.array([0.9, 0])
        return self.observe(), {}

    def step(self, action):
        seen, reward, *_ = super().step(action)
        return seen, reward, bool(self.position[0] == 1), False, {}


class CliffAndGoal(Cliff):
    def step(self, action):
        seen, reward, fell, *rest = super().step(action)
        return seen, reward, fell or bool(self.near(self.position, self.goal)), *rest


class TwoTargets(toys.Reach):
    """Either of two places counts, and the achieved goal is one."""

    def __init__(self):
        super().__init__()
        self.observation_space["desired_goal"] = gym.spaces.Box(-1, 1, (2, 2), np.float64)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.goal = self.np_random.uniform(-1, 1, (2, 2))
        return self.observe(), {}

    def near(self, a, b):
        return super().near(a[..., None, :], b).any(axis=-1)


class Slippery(toys.Reach):
    """Its reset is seeded, and its steps are not."""

    def move(self, action):
        super().move(action * np.random.default_rng().uniform(0.9, 1))


class Tips(toys.Reach):
    """`step` pays a little more, by chance that has no seed."""

    def step(self, action):
        seen, reward, *rest = super().step(action)
        return seen, reward + 0.01 * np.random.default_rng().random(), *rest


class Impatient(toys.Reach):
    """Truncates once the point has moved left, or else after 50 steps."""

    def step(self, action):
        seen, reward, _, _, info = super().step(action)
        return seen, reward, False, action[0] < 0 or self.t == 50, info


class Relay(toys.Reach):
    """Each goal that is reached gives way to a new one."""

    def step(self, action):
        _, reward, *rest, info = super().step(action)
        if info["is_success"]:
            self.goal = self.np_random.uniform(-1, 1, 2)
        return self.observe(), reward, *rest, info


class Approach(toys.Reach):
    """The reward is how much nearer a step came."""

    def move(self, action):
        self.last = self.position
        super().move(action)

    def info(self, seen):
        return super().info(seen) | {"last": self.last}

    def compute_reward(self, a, b, info):
        return np.linalg.norm(info["last"] - b, axis=-1) - np.linalg.norm(a - b, axis=-1)


class Charger(toys.Reach):
    """`step` pays 3 more near the top edge."""

    def step(self, action):
        seen, reward, *rest = super().step(action)
        return seen, reward + 3 * (self.position[1] > 0.6), *rest


class Tiring(toys.Reach):
    """compute_reward takes a cost of effort from the instance."""

    def reset(self, *, seed=None, options=None):
        self.effort = 0.0
        return super().reset(seed=seed)

    def move(self, action):
        self.effort = 0.1 * np.abs(action).sum()
        super().move(action)

    def compute_reward(self, a, b, info):
        return self.near(a, b) - 1.0 - self.effort


class Latched(toys.Dense):
    """`is_success` stays set."""

    def info(self, seen):
        self.latch = (self.t > 1 and self.latch) or super().info(seen)["is_success"]
        return {"is_success": self.latch}


class EitherGoal(toys.Reach):
    """A goal is two places, and the achieved goal is the point's place twice."""

    def __init__(self):
        super().__init__()
        for key in ("achieved_goal", "desired_goal"):
            self.observation_space[key] = gym.spaces.Box(-1, 1, (4,), np.float64)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.goal = self.np_random.uniform(-1, 1, 4)
        return self.observe(), {}

    def observe(self):
        return super().observe() | {"achieved_goal": np.tile(self.position, 2)}

    def near(self, a, b):
        return super().near(a[..., :2], b[..., :2]) | super().near(a[..., 2:], b[..., 2:])


class Puck(toys.Reach):
    """The achieved goal is a puck. In one of `every` episodes, it slides a little after step 35."""

    def __init__(self, every=4):
        super().__init__()
        self.every = every

    def reset(self, *, seed=None, options=None):
        self.puck, self.slides = np.zeros(2), self.every and seed % self.every == self.every - 1
        return super().reset(seed=seed)

    def move(self, action):
        super().move(action)
        self.puck = self.puck + 0.01 * (self.slides and self.t > 35)

    def observe(self):
        return super().observe() | {"achieved_goal": self.puck}


class OutOfReach(toys.Reach):
    def observe(self):
        return super().observe() | {"desired_goal": self.goal + 10}


class ByRank(toys.Reach):
    """Rank 1 sees longer episodes, wider goals and a bonus, as by chance."""

    def __init__(self):
        super().__init__()
        self.rank = int(os.environ.get("PMI_RANK", os.environ.get("OMPI_COMM_WORLD_RANK", "0")))
        self.unit = 1.0 + self.rank

    def step(self, action):
        seen, reward, _, _, info = super().step(action)
        reward += 4 * (self.rank == 1 and self.t == 2)
        return seen, reward, False, self.t >= 12 + 6 * self.rank, info


class Buttons(toys.Reach):
    """Each axis is back, still or forward."""

    def __init__(self):
        super().__init__()
        self.action_space = gym.spaces.MultiDiscrete([3, 3], start=[-1, -1])


class GoalInInfo(toys.Counter):
    def reset(self, *, seed=None, options=None):
        return super().reset(seed=seed)[0], {"goal": np.ones(2)}


class NoSeed(toys.Reach):
    def reset(self):
        return super().reset()


class ScaledAndPassedOn(gym.ObservationWrapper):
    def __init__(self):
        super().__init__(toys.Reach())

    def observation(self, seen):
        return {key: 5 * value for key, value in seen.items()}

    def compute_reward(self, a, b, info):
        return self.env.compute_reward(a, b, info)


class RelativeGoal(gym.ObservationWrapper):
    def __init__(self):
        super().__init__(toys.Reach())

    def observation(self, seen):
        return seen | {"desired_goal": seen["desired_goal"] - seen["achieved_goal"]}


class Tracking(toys.Reach):
    def move(self, action):
        self.goal = self.goal + 0.001
        super().move(action)


def with_goals(change):
    """Reach, under a wrapper that applies `change` to both goals."""

    def changed(seen):
        return seen | {key: change(seen[key]) for key in ("achieved_goal", "desired_goal")}

    env = toys.Reach()
    return gym.wrappers.TransformObservation(env, changed, env.observation_space)


def nested():
    env = toys.Reach()
    space = gym.spaces.Tuple([env.observation_space] * 2)
    return gym.wrappers.TransformObservation(env, lambda seen: (seen, seen), space)


def with_key(name):
    """Reach, with its observation under another key."""
    env = toys.Reach()

    def renamed(seen):
        return {name if key == "observation" else key: value for key, value in seen.items()}

    space = gym.spaces.Dict(renamed(env.observation_space))
    return gym.wrappers.TransformObservation(env, renamed, space)


LIMITS = {Impatient: None, ByRank: None, Puck: 50}
CLASSES = [value for value in list(globals().values()) if isinstance(value, type)]
for env in CLASSES:
    make = (lambda env=env: env()) if issubclass(env, gym.Wrapper) else env
    gym.register(f"{env.__name__}-v0", make, max_episode_steps=LIMITS.get(env, 20))
for name, make in {
    "ScaledGoals": lambda: with_goals(lambda goal: 5 * goal),
    "ShiftedGoals": lambda: with_goals(lambda goal: goal + 5),
    "Stacked": lambda: gym.wrappers.FrameStackObservation(toys.Reach(), 3),
    "Flattened": lambda: gym.wrappers.FlattenObservation(toys.Reach()),
    "Nested": nested,
    "WithKey": with_key,
}.items():
    gym.register(f"{name}-v0", make, max_episode_steps=20)
