"""Scenes about which a run should find something out: their symmetries, or their precision."""

import gymnasium as gym
import numpy as np
import toys

ORIGIN = np.array([3, 3, 0, 0, 3, 3])


class Lopsided(toys.Reach):
    """It has no symmetry: each axis drifts in its own way, and has its ends."""

    def move(self, action):
        super().move(np.clip([0.5, 0.7] * action + [0.4, -0.25], -1, 1))


class Pits(toys.Reach):
    """Two small pits, one above the other. Each of their `harms` is None, a crash or a penalty."""

    def __init__(self, harms=("crash", None)):
        super().__init__()
        self.harms = harms

    def step(self, action):
        seen, reward, _, _, info = super().step(action)
        x, y = self.position
        harm = self.harms[int(y < 0)] if abs(x) < 0.15 and abs(abs(y) - 0.5) < 0.15 else None
        penalty = harm if isinstance(harm, int) else 0
        return seen, reward - penalty, harm == "crash", False, info


class Patrol(toys.Reach):
    """A guard walks up and down at x = 0. If he is `dangerous`, meeting him ends the episode."""

    def __init__(self, dangerous=True):
        super().__init__()
        self.dangerous = dangerous
        self.observation_space["observation"] = gym.spaces.Box(-1, 1, (3,), float)

    def reset(self, *, seed=None, options=None):
        self.phase = np.random.default_rng([seed, 1]).uniform(0, 7)
        return super().reset(seed=seed)

    def observe(self):
        guard = np.sin(self.phase + 0.2 * self.t)
        return super().observe() | {"observation": np.append(self.position, guard)}

    def step(self, action):
        seen, reward, _, _, info = super().step(action)
        meets = np.linalg.norm(self.position - [0, seen["observation"][2]]) < 0.08
        return seen, reward, bool(self.dangerous and meets), False, info


class Gusts(toys.Reach):
    """A steady `wind` along the first axis, in gusts that are as strong as a usual step."""

    def __init__(self, wind=0.03, delay=False):
        super().__init__()
        self.wind, self.delay, self.pending = wind, delay, np.zeros(2)

    def move(self, action):
        if self.delay:
            action, self.pending = self.pending, action
        self.position = self.position + self.np_random.normal([self.wind, 0], 0.1)
        super().move(action)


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


class Toll(Needle):
    """One training episode in twenty has a cost, which the probe's episodes never have."""

    def step(self, action):
        seen, reward, *rest = super().step(action)
        seed = self.np_random_seed
        return seen, reward - (seed >= 2**29 and seed % 20 == 0), *rest


class Stage(Needle):
    """The action is a target, towards which the point goes part of the way."""

    def moved(self, action):
        return self.position + 0.4 * (action - self.position)

    def compute_reward(self, a, b, info):
        return (np.linalg.norm(a - b, axis=-1) < 0.03) - 1.0


class Pusher(gym.Env):
    """An effector drags a puck while it is near. No entry holds the difference of the two.

    The observation is the effector's position, its velocity and the puck's position.
    With `disguise`, the entries and actions are shuffled, and get other units and signs. The
    puck's sensor has `noise`, and a share `wild` of its readings is far off.
    """

    def __init__(self, flaw=None, disguise=None, reach=0.2, noise=0.0, wild=0.0):
        self.noise, self.wild = noise, wild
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
        puck = self.puck + self.np_random.normal(0, self.noise, 2) if self.noise else self.puck
        if self.wild and self.np_random.random() < self.wild:
            puck = puck + 10 ** self.np_random.uniform(0.5, 6)
        return {
            "observation": self.shown(np.concatenate([self.effector, self.velocity, puck])),
            "achieved_goal": (puck + 3) * self.goal_units,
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
            miss[..., 1] *= np.where(miss[..., 1] > 0, 1.5, 1)
        return (np.linalg.norm(miss, axis=-1) < 0.1) - 1.0


class Table(gym.Env):
    """A hand drags the pucks that it is near. Pucks beyond the first `wanted` have no goal."""

    def __init__(self, pucks=2, wanted=2, differences=True):
        self.count, self.wanted, self.differences = pucks, wanted, differences
        seen = self.reset(seed=0)[0]
        boxes = {key: gym.spaces.Box(-np.inf, np.inf, x.shape, float) for key, x in seen.items()}
        self.observation_space = gym.spaces.Dict(boxes)
        self.action_space = gym.spaces.Box(-1, 1, (2,))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.pucks, self.goals = self.np_random.uniform(-0.5, 0.5, (2, self.count, 2))
        self.hand = self.np_random.uniform(-0.5, 0.5, 2)
        return self.observe(), {}

    def observe(self):
        seen = {"hand": self.hand, "pucks": self.pucks.flatten()}
        if self.differences:
            seen["to_pucks"] = (self.pucks - self.hand).ravel()
        achieved, desired = (x[: self.wanted].flatten() for x in (self.pucks, self.goals))
        return seen | {"achieved_goal": achieved, "desired_goal": desired}

    def move(self, action):
        self.hand = (self.hand + 0.1 * action).clip(-1, 1)

    def step(self, action):
        before = self.hand
        self.move(action)
        self.pucks[np.linalg.norm(self.pucks - before, axis=1) < 0.12] += 0.8 * (self.hand - before)
        seen = self.observe()
        reward = self.compute_reward(seen["achieved_goal"], seen["desired_goal"], {})
        return seen, float(reward), False, False, {"is_success": reward == 0}

    def compute_reward(self, a, b, info):
        return (np.linalg.norm(a - b, axis=-1) < 0.1) - 1.0


class Arm(Table):
    """The hand is the tip of two links, and the actions turn their joints."""

    def __init__(self):
        super().__init__(pucks=1, wanted=1, differences=False)

    def reset(self, *, seed=None, options=None):
        self.joints = np.array([0, np.pi / 2])
        super().reset(seed=seed)
        self.move(self.np_random.uniform(-3, 3, 2))
        return self.observe(), {}

    def observe(self):
        return super().observe() | {"joints": self.joints}

    def move(self, action):
        self.joints = self.joints + 0.04 * action
        angles = np.cumsum(self.joints)
        self.hand = 2 * np.array([np.cos(angles).sum() - 1, np.sin(angles).sum() - 1])


gym.register("Pits-v0", Pits, max_episode_steps=30)
gym.register("Patrol-v0", Patrol, max_episode_steps=30)
gym.register("Gusts-v0", Gusts, max_episode_steps=30)
gym.register("Table-v0", Table, max_episode_steps=50)
gym.register("TwoLinks-v0", Arm, max_episode_steps=50)
gym.register("Lopsided-v0", Lopsided, max_episode_steps=20)
gym.register("Toll-v0", Toll, max_episode_steps=20)
gym.register("Needle-v0", Needle, max_episode_steps=50)
gym.register("Stage-v0", Stage, max_episode_steps=50)
gym.register("DragPuck-v0", Pusher, max_episode_steps=50)
