"""Vector environments."""

import gymnasium as gym
import torch
from gymnasium.vector import AutoresetMode, VectorEnv

from her.envs.builtin.point import Point
from her.envs.vector import each_array


class Ragged(Point):
    """Episodes end at random, in either way."""

    def step(self, action):
        observation, reward, *_ = super().step(action)
        lot = self.np_random.random()
        success = {"is_success": True} if lot < 0.1 else {}
        return observation, reward + lot, lot < 0.2, lot > 0.9, success


def reward(achieved, desired, info):
    return (torch.linalg.norm(achieved - desired, dim=-1) <= 0.1).float() - 1


class OnTorch(VectorEnv):
    """Like simulators on a GPU: tensors, a reset within the step, and no compute_reward."""

    def __init__(self, num_envs=8, device="cpu"):
        one = Point()
        self.num_envs, self.max_episode_steps = num_envs, 20
        self.metadata = {"autoreset_mode": AutoresetMode.SAME_STEP}
        self.single_observation_space = one.observation_space
        self.single_action_space = one.action_space
        self.here, self.goal = torch.zeros(2, num_envs, 2, dtype=torch.float64, device=device)
        self.t = torch.zeros(num_envs, device=device)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self._restart(torch.ones_like(self.t, dtype=torch.bool))
        return self._observe(), {}

    def step(self, actions):
        self.here += 0.1 * actions.clamp(-1, 1)
        self.t += 1
        r, final = reward(self.here, self.goal, {}), self._observe(torch.clone)
        won, late = r == 0, self.t >= self.max_episode_steps
        self._restart(won | late)
        info = {"final_obs": final, "final_info": {"success": won}, "success": won & False}
        return self._observe(), r, won, late, info

    def _restart(self, rows):
        self.here[rows], self.t[rows] = 0, 0
        self.goal[rows] = self.goal.new_tensor(
            self.np_random.uniform(-0.9, 0.9, (int(rows.sum()), 2))
        )

    def _observe(self, copy=lambda x: x):
        here, goal = copy(self.here), copy(self.goal)
        return {"observation": here, "achieved_goal": here, "desired_goal": goal}


class Silent(OnTorch):
    """Takes a time limit, and has no public attribute for it."""

    def __init__(self, num_envs, max_episode_steps):
        super().__init__(num_envs)
        self._limit, self.max_episode_steps = max_episode_steps, None

    def step(self, actions):
        self.max_episode_steps = self._limit
        observation, *rest = super().step(actions * 0)
        self.max_episode_steps = None
        return observation, *rest


class AsTensors(gym.vector.VectorWrapper):
    """What Gymnasium's NumpyToTorch does, without the package that it needs."""

    def reset(self, **kwargs):
        return each_array(torch.as_tensor, self.env.reset(**kwargs))

    def step(self, actions):
        return each_array(torch.as_tensor, self.env.step(actions.numpy()))


class Mislabelled(gym.vector.VectorWrapper):
    """Behaves as in the mode `does`, without final_obs or masks, and declares the mode `says`."""

    def __init__(self, does, says):
        super().__init__(of(Ragged, 3, does))
        self.metadata = {"autoreset_mode": says}

    @property
    def unwrapped(self):
        return self

    def compute_reward(self, *arguments):
        return self.env.envs[0].compute_reward(*arguments)

    def reset(self, *, seed=None, options=None):
        return self.env.reset(seed=seed)

    def step(self, actions):
        return *self.env.step(actions)[:4], {}


class Shifted(gym.vector.VectorWrapper):
    """Adds 100 to some keys of what `step` and `reset` return, but not of the final observation."""

    def __init__(self, env, *keys):
        super().__init__(env)
        self.keys = keys

    def reset(self, **kwargs):
        observation, info = self.env.reset(**kwargs)
        return self._shifted(observation), info

    def step(self, actions):
        observation, *rest = self.env.step(actions)
        return self._shifted(observation), *rest

    def _shifted(self, observation):
        return observation | {key: observation[key] + 100 for key in self.keys}


def of(make, size, mode, kind=gym.vector.SyncVectorEnv):
    return kind([make] * size, autoreset_mode=mode)


gym.register("OnTorch-v0", vector_entry_point=OnTorch)
