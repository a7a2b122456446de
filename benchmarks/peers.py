"""Cost per environment step on FetchPush, beside Stable-Baselines3, in one process on one thread.

    python benchmarks/peers.py

It needs the `benchmarks` extra. The contenders train in turns, so that a machine's changing load
hits all of them. Start-up and tests are left out.
"""

from collections.abc import Callable
from typing import Any

import torch
from sb3_contrib import TQC
from speed import in_turns, problem
from stable_baselines3 import DDPG, HerReplayBuffer

from her.config.algorithms import make_algorithm
from her.envs.make import Registered

ENV = "FetchPush-v4"
ZOO_STEPS = 250_000  # to 90% success, from the logs in DLR-RM/rl-trained-agents


def peer(algorithm: Any, steps: int, **settings: Any) -> Callable[[], object]:
    model = algorithm(
        "MultiInputPolicy",
        Registered(ENV)(),
        replay_buffer_class=HerReplayBuffer,
        buffer_size=100_000,
        learning_starts=100,
        gamma=0.95,
        tau=0.05,
        device="cpu",
        **settings,
    )
    model.learn(102)
    return lambda: model.learn(steps, reset_num_timesteps=False)


def ours(**settings: Any) -> Callable[[], object]:
    algorithm = make_algorithm(problem(ENV, **{"env.workers": 0}, **settings))
    for _ in range(3):
        algorithm.cycle(100)
    return lambda: algorithm.cycle(100)


def main() -> None:
    torch.set_num_threads(1)
    torch.set_flush_denormal(True)
    same = {"agent.critic": "mlp", "agent.layer_norm": False, "agent.actor_every": 1}
    sizes = {"net_arch": {"pi": [64] * 3, "qf": [64] * 2}}
    zoo = {"net_arch": [512] * 3, "n_critics": 2}
    contenders = {
        "her, general": (100, ours()),
        "her, at SB3's work": (100, ours(**same, **{"agent.targets_every": 1})),
        "SB3 DDPG+HER, at our sizes": (100, peer(DDPG, 100, train_freq=2, policy_kwargs=sizes)),
        "SB3 TQC+HER, RL Zoo's sizes": (5, peer(TQC, 5, batch_size=512, policy_kwargs=zoo)),
    }
    seconds = in_turns(*(train for _, train in contenders.values()))
    costs = [spent / steps for spent, (steps, _) in zip(seconds, contenders.values(), strict=True)]
    for name, cost in zip(contenders, costs, strict=True):
        print(f"{name}: {1000 * cost:.2f} ms per step")
    print(f"the same work: {costs[2] / costs[1]:.2f}x as fast")
    print(
        f"TQC to 90%, projected from {ZOO_STEPS:,} steps: {costs[3] * ZOO_STEPS / 3600:.1f} hours"
    )


if __name__ == "__main__":
    main()
