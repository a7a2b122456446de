"""FetchPush beside Stable-Baselines3 and SBX, on one core. It needs the `benchmarks` extra.

    python benchmarks/peers.py                 # the cost of a step
    python benchmarks/peers.py --seconds 300   # what RL Zoo's recipe learns in that time

For the cost, the contenders train in turns in one process, so that a machine's changing load hits
all of them. Start-up, compilation and tests are left out.
"""

import argparse
import copy
import os
import time
from collections.abc import Callable
from typing import Any

import gymnasium as gym
import torch
from measure import in_turns, problem, warmed_up
from sb3_contrib import TQC
from sb3_contrib.common.wrappers import TimeFeatureWrapper
from stable_baselines3 import DDPG, HerReplayBuffer

from her.core.imports import name_of
from her.envs.make import Env, Registered
from her.rollout.seeds import evaluation_seeds

ENV = "FetchPush-v4"
ZOO_STEPS = 250_000  # to 90% success, from the logs in DLR-RM/rl-trained-agents
ZOO = {"batch_size": 512, "policy_kwargs": {"net_arch": [512] * 3, "n_critics": 2}}
CYCLE = {"train_freq": 100, "gradient_steps": 50}


def peer(algorithm: Any, env: Env, **settings: Any) -> Any:
    shared = {"learning_rate": 1e-3, "gamma": 0.95, "tau": 0.05, "learning_starts": 100}
    model = algorithm(
        "MultiInputPolicy",
        env,
        replay_buffer_class=HerReplayBuffer,
        buffer_size=100_000,
        seed=0,
        device="cpu",
        **shared | copy.deepcopy(settings),  # they write into policy_kwargs
    )
    return model.learn(102)


class Timed(gym.Wrapper):
    """Counts the seconds that all simulators take."""

    seconds = 0.0

    def step(self, action: Any) -> Any:
        began = time.perf_counter()
        result = self.env.step(action)
        Timed.seconds += time.perf_counter() - began
        return result


def theirs(algorithm: Any, steps: int, **settings: Any) -> tuple[int, Callable[[], object]]:
    model = peer(algorithm, Timed(Registered(ENV)()), **settings)
    return steps, lambda: model.learn(steps, reset_num_timesteps=False)


def ours(**settings: Any) -> tuple[int, Callable[[], object]]:
    """Without the shortcut through Gymnasium-Robotics, which the peers lack."""
    alike = {"env.workers": 0, "env.shortcut": False, "env.wrappers": [name_of(Timed)]}
    algorithm, kernels = warmed_up(problem(ENV, **alike, **settings))

    def cycle() -> None:
        with kernels():
            algorithm.cycle(100)

    return 100, cycle


def costs() -> None:
    import sbx

    same = {"symmetry": [], "guide": None, "n_batches": 50}
    same |= {"agent.critic": "mlp", "agent.layer_norm": False, "agent.actor_every": 1}
    sizes = {"net_arch": {"pi": [64] * 3, "qf": [64] * 2}}
    contenders = {
        "her, by default": ours(),
        "her, the peers' DDPG work": ours(**same, **{"agent.targets_every": 1}),
        "SB3 DDPG": theirs(DDPG, 100, **CYCLE, policy_kwargs=sizes),
        # SBX's DDPG is this, but refuses dictionaries as observations.
        "SBX DDPG": theirs(
            sbx.TD3,
            100,
            **CYCLE,
            policy_delay=1,
            target_noise_clip=0.0,
            policy_kwargs=sizes | {"n_critics": 1},
        ),
        "SB3 TQC": theirs(TQC, 5, **ZOO),
        "SBX TQC": theirs(sbx.TQC, 5, **ZOO),
    }
    trainings = [train for _, train in contenders.values()]
    cost, own_cost = (
        {name: s / contenders[name][0] for name, s in zip(contenders, seconds, strict=True)}
        for seconds in (
            in_turns(*trainings),
            in_turns(*trainings, clock=lambda: time.perf_counter() - Timed.seconds),
        )
    )
    for name, each in cost.items():
        projected = f"; {each * ZOO_STEPS / 3600:.1f} hours to 90%, projected" * ("TQC" in name)
        alone = f"{1000 * own_cost[name]:.2f} without the simulator"
        print(f"{name}: {1000 * each:.2f} ms per step, {alone}{projected}")
    whole, alone = (c["SBX DDPG"] / c["her, the peers' DDPG work"] for c in (cost, own_cost))
    print(f"the same work as SBX: {whole:.2f}x as fast, and {alone:.2f}x without the simulator")


def learn_for(seconds: float) -> None:
    deadline, env = time.monotonic() + seconds, TimeFeatureWrapper(Registered(ENV)())
    model = peer(TQC, env, **ZOO)
    model.learn(ZOO_STEPS, lambda *_: time.monotonic() < deadline, reset_num_timesteps=False)
    successes = 0
    for seed in evaluation_seeds(0, 100).tolist():
        observation, ended = env.reset(seed=seed)[0], False
        while not ended:
            action = model.predict(observation, deterministic=True)[0]
            observation, _, _, ended, info = env.step(action)
        successes += int(info["is_success"])
    print(f"SB3 TQC: {model.num_timesteps:,} steps in {seconds:.0f} s, {successes} of 100 succeed")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float)
    seconds = parser.parse_args().seconds
    if hasattr(os, "sched_setaffinity"):  # JAX would take every core
        os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
    torch.set_num_threads(1)
    if seconds:
        learn_for(seconds)
    else:
        costs()


if __name__ == "__main__":
    main()
