"""What images cost: the buffer's memory, and a step's time beside Stable-Baselines3.

    python benchmarks/pixels.py   # needs the `benchmarks` extra

The environment returns noise, so that no two frames are equal and rendering takes no time.
"""

import time
import tracemalloc
from typing import Any

import gymnasium as gym
import numpy as np
import torch
from measure import in_turns, problem, warmed_up
from stable_baselines3 import DDPG
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor
from stable_baselines3.common.vec_env import DummyVecEnv, VecFrameStack

from her.app.assemble import make_algorithm
from her.nn.images import Convolutional, ImageContext

SHAPE, STEPS = (48, 48, 3), 100


class Noise(gym.Env):
    observation_space = gym.spaces.Box(0, 255, SHAPE, np.uint8)
    action_space = gym.spaces.Box(-1, 1, (4,))

    def reset(self, *, seed: int | None = None, options: Any = None) -> Any:
        super().reset(seed=seed)
        return self.step(None)[0], {}

    def step(self, action: Any) -> Any:
        return self.np_random.integers(256, size=SHAPE, dtype=np.uint8), 0.0, False, False, {}


gym.register("Noise-v0", Noise, max_episode_steps=50)


class SameEncoder(BaseFeaturesExtractor):
    def __init__(self, space: gym.spaces.Box) -> None:
        settings = Convolutional.Settings()
        super().__init__(space, settings.features)
        self.net = Convolutional(settings, ImageContext(*space.shape))

    def forward(self, images: torch.Tensor) -> torch.Tensor:
        return self.net(images)


def memory() -> str:
    read = problem("Noise-v0", n_batches=1, batch_size=1, cycle_steps=2000, **{"env.workers": 0})
    algorithm = make_algorithm(read)
    algorithm.cycle(2000)
    buffer, before = algorithm.buffer, algorithm.buffer.rows_held
    tracemalloc.start()
    for _ in range(10):
        algorithm.cycle(2000)
    algorithm.end_epoch()
    frames = buffer.rows_held - before
    used = tracemalloc.get_traced_memory()[0] / frames + buffer.bytes_per_row(buffer.dtype)
    tracemalloc.stop()
    return f"the buffer takes {used / np.prod(SHAPE):.2f}x the memory of its {frames:,} frames"


def step_time() -> str:
    """Both stack three frames, update actor and critic once in two steps, and use batches of 64."""
    alike = {"env.workers": 0, "agent.actor_every": 1, "agent.targets_every": 1}
    alike |= {"image_encoder": "conv", "image_shift": 2}  # noise would be read as a table
    algorithm, kernels = warmed_up(problem("Noise-v0", batch_size=64, n_batches=50, **alike))

    def ours() -> None:
        with kernels():
            algorithm.cycle(STEPS)

    def theirs(shared: bool) -> Any:
        policy = {"features_extractor_class": SameEncoder, "share_features_extractor": shared}
        model = DDPG(
            "CnnPolicy",
            VecFrameStack(DummyVecEnv([lambda: gym.make("Noise-v0")]), 3),
            buffer_size=2000,
            batch_size=64,
            train_freq=STEPS,
            gradient_steps=50,
            policy_kwargs=policy | {"net_arch": {"pi": [64] * 3, "qf": [64] * 2}},
            device="cpu",
        ).learn(STEPS)
        return lambda: model.learn(STEPS, reset_num_timesteps=False)

    own, apart, shared = in_turns(
        ours, theirs(False), theirs(True), rounds=3, clock=time.process_time
    )
    return (
        f"a step takes {1000 * own / STEPS:.1f} ms: {apart / own:.2f}x as fast as SB3, and "
        f"{shared / own:.2f}x if its actor and critic share their encoder"
    )


if __name__ == "__main__":
    torch.set_num_threads(1)
    print(memory(), step_time(), sep="\n")
