"""A hand that pushes a crate, and versions of it that a model of the dynamics finds hard."""

import gymnasium as gym
import numpy as np


class Crate(gym.Env):
    """The observation is the crate, the hand, and the crate's offset from the hand."""

    action_space = gym.spaces.Box(-1, 1, (2,))
    observation_space = gym.spaces.Dict(
        observation=gym.spaces.Box(-3, 3, (6,), float),
        achieved_goal=gym.spaces.Box(-3, 3, (2,), float),
        desired_goal=gym.spaces.Box(-3, 3, (2,), float),
    )

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.crate, self.goal = self.np_random.uniform(-0.4, 0.4, (2, 2))
        turn = self.np_random.uniform(0, 2 * np.pi)
        self.hand = self.crate + 0.3 * np.array([np.cos(turn), np.sin(turn)])
        return self.observe(), {}

    def step(self, action):
        self.hand = (self.hand + 0.1 * action).clip(-1, 1)
        if (gap := np.linalg.norm(self.crate - self.hand)) < 0.2:
            self.crate = self.pushed(gap)
        reward = float(self.compute_reward(self.crate, self.goal, {}))
        return self.observe(), reward, False, False, {"is_success": reward == 0}

    def pushed(self, gap):
        return self.hand + (self.crate - self.hand) * 0.2 / gap

    def compute_reward(self, achieved, desired, info):
        return (np.linalg.norm(achieved - desired, axis=-1) <= 0.1) - 1.0

    def observe(self):
        everything = np.hstack([self.crate, self.hand, self.crate - self.hand])
        return {"observation": everything, "achieved_goal": self.crate, "desired_goal": self.goal}


class Hot(Crate):
    """A hand on the right pays a penalty, and one at the top crashes."""

    def step(self, action):
        seen, reward, _, cut, info = super().step(action)
        return seen, reward - 2 * (self.hand[0] > 0.3), self.hand[1] > 0.7, cut, info


class LateHot(Hot):
    """The probe's episodes, whose seeds are small, meet neither."""

    def step(self, action):
        return (Hot if self.np_random_seed > 10**6 else Crate).step(self, action)


class Dice(Crate):
    """A crate that is touched jumps anywhere."""

    def pushed(self, gap):
        return (self.crate + self.np_random.normal(0, 0.2, 2)).clip(-1, 1)


for world in (Crate, Hot, LateHot, Dice):
    gym.register(f"crates/{world.__name__}-v0", world, max_episode_steps=50)
