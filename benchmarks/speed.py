"""Speed and memory, each as a ratio of two figures from the same run.

    python benchmarks/speed.py [NAME ...]

The two sides of a ratio are measured in turns, so that a machine's changing load hits both.
"""

import argparse
import ctypes
import importlib.util
import itertools
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import psutil
import torch
from measure import in_turns, pace, problem, train_together, warmed_up

from her import ext
from her.app.assemble import make_algorithm
from her.app.without_replay import make_worker
from her.core import registry
from her.core.errors import install_hint
from her.core.imports import name_of
from her.kernels import build, library
from her.nn.actor import weights
from her.nn.optim import flatten, flushing_denormals
from her.replay.buffer import EpisodeBuffer, row_type, to_rows
from her.replay.goals import Hindsight
from her.replay.sampler import Sampler
from her.training.evolution.strategy import noise_table
from her.training.evolution.worker import Job

ROOT = Path(__file__).resolve().parents[1]
WIDE = {"agent.actor_hidden": [128] * 3, "agent.critic_hidden": [128] * 3}
UPDATES = 16  # in each timing; as many are sampled at once


class OwnAgent(ext.DDPG):
    """Like a user's, it has the native MLP, and its losses go through autograd."""


def updates(env: str, native: bool, **settings: Any) -> Callable[[], object]:
    algorithm, kernels = warmed_up(problem(env, **{"env.workers": 0}, **settings), native)
    drawn = algorithm.batches(UPDATES).take(UPDATES).transitions

    def run() -> None:
        with kernels(), flushing_denormals():
            algorithm.updater.run(drawn, UPDATES)
            algorithm.updater.pop_figures()

    run.agent = algorithm.agent
    return run


def against_torch(env: str, **settings: Any) -> str:
    both = updates(env, True, **settings), updates(env, False, **settings)
    native, on_torch = in_turns(*both, rounds=31, clock=time.thread_time)
    return f"{on_torch / native:.2f}x ({1000 * native / UPDATES:.2f} ms)"


def operations(agent: Any, rows: int = 256) -> float:
    """The multiplications and additions in the products that an update of DDPG needs."""

    def counts(net: Any) -> tuple[int, int]:
        """Of one pass, and of the part of it that is not the first layer."""
        sizes = [2 * rows * a * b for a, b in itertools.pairwise(net.sizes)]
        return sum(sizes), sum(sizes[1:])

    (actor, deep_actor), (f, deep_f), (h, deep_h) = map(
        counts, (agent.actor.net, agent.critics[0].f, agent.critics[0].h)
    )
    target, critic = actor + f + h, 2 * (f + h) + deep_f + deep_h
    return target + critic + (2 * actor + deep_actor + f + deep_f) / agent.settings.actor_every


def update() -> str:
    """The default update on FetchPush, against torch's and against the core's peak."""
    with tempfile.TemporaryDirectory() as folder:
        flags = [*build.FLAGS, *build.INSTRUCTION_SETS[library.load().instruction_set]]
        files = [f"-I{build.FOLDER}", ROOT / "benchmarks/peak.c", "-o", f"{folder}/peak.so"]
        subprocess.run(["cc", *flags, "-shared", "-fPIC", *files], check=True)
        multiply_add = ctypes.CDLL(f"{folder}/peak.so").multiply_add
    multiply_add.restype = ctypes.c_double
    arguments = ctypes.c_long(2_000_000), ctypes.c_float(0.5), ctypes.byref(ctypes.c_float())
    ours, theirs = updates("FetchPush-v4", True), updates("FetchPush-v4", False)
    native, on_torch, bare = in_turns(
        ours, theirs, lambda: multiply_add(*arguments), rounds=51, clock=time.thread_time
    )
    peak, reached = multiply_add(*arguments) / bare, UPDATES * operations(ours.agent) / native
    return (
        f"{1000 * native / UPDATES:.3f} ms, {on_torch / native:.2f}x as fast as kernels=torch, and "
        f"{reached / peak:.0%} of the core's {peak / 1e9:.0f} GFLOP/s"
    )


def wide_update() -> str:
    return f"three layers of 128, against kernels=torch: {against_torch('FetchPush-v4', **WIDE)}"


def other_updates() -> str:
    ratios = {
        "TD3": against_torch("FetchPush-v4", agent="td3"),
        "SAC": against_torch("FetchPush-v4", agent="sac"),
        "DQN": against_torch("bit_flip"),
        "language": against_torch("language_reach"),
        "a subclass of DDPG": against_torch("FetchPush-v4", agent=name_of(OwnAgent)),
    }
    return "against kernels=torch, " + ", ".join(f"{k} {v}" for k, v in ratios.items())


def two_cores() -> str:
    push, shares = ["env=fetch_push", "steps=7500"], []
    for _ in range(3):
        apart, (together,) = train_together(push, push, one_core=True), train_together(push)
        shares.append(pace(together) / sum(map(pace, apart)))
    return f"one run, tests included, reaches {statistics.median(shares):.0%} of two separate runs"


def ranks_to_success() -> str:
    """Seconds from the command's start to 90% on FetchPush, over five seeds."""
    ends: dict[int, list[dict[str, float]]] = {1: [], 2: []}
    for seed, ranks in itertools.product(range(5), ends):
        push = ["env=fetch_push", "env.workers=0", "stop_at_success=0.9", "steps=25000"]
        (rows,) = train_together([*push, f"seed={seed}"], ranks=ranks)
        if rows[-1]["test/success_rate"] < 0.9:
            return f"no ratio: seed {seed} did not reach 90% on {ranks} rank(s)"
        ends[ranks].append(rows[-1])
    one, two = (sum(row["wall_s"] for row in rows) for rows in ends.values())
    each = (
        ", ".join(f"{r['wall_s']:.1f} s at {r['env_steps']:.0f}" for r in rs)
        for rs in ends.values()
    )
    return "two ranks take {:.2f}x the time of one (one: {}; two: {})".format(two / one, *each)


def buffer() -> str:
    push = problem("FetchPush-v4", **{"env.workers": 0})
    (episode,) = push.training_collector().collect_episodes(lambda seen, _: np.zeros((1, 4)), 1)
    rows = to_rows(episode, row_type(push.spec), True)
    raw = sum(value.nbytes for value in vars(episode).values() if isinstance(value, np.ndarray))
    before, buffers = psutil.Process().memory_info().rss, []
    for episodes in (20_000, 200_000):
        buffers.append(EpisodeBuffer(rows.dtype, episodes * len(rows)))
        for _ in range(episodes):
            buffers[-1].add(rows)
    memory = (psutil.Process().memory_info().rss - before) / (220_000 * raw)
    sampler, rng = Sampler(Hindsight(real_share=0.1), push.task.score, 0.95, 1, 0.8), push.rng("")
    small, large = in_turns(*(lambda b=b: sampler(b, 4096, rng) for b in buffers), rounds=200)
    return (
        f"sampling from 10 million transitions takes {large / small:.2f}x as long as from 1 "
        f"million; the buffers take {memory:.2f}x the memory of their episodes' arrays"
    )


def checkpoints() -> str:
    """The buffer is full for the last two thirds of the run."""
    (rows,) = train_together(["env=fetch_push", "steps=15000", "buffer_size=5000"])
    return f"checkpoints take {rows[-1]['time/checkpoint_s'] / rows[-1]['wall_s']:.2%} of a run"


def batched_evolution() -> str:
    def evaluation(num_envs: int) -> Callable[[], object]:
        settings = {"agent.pairs": 50, "agent.pairs_per_job": 50, "env.num_envs": num_envs}
        read: Any = problem("her/PointWall-v0", agent="es", **settings)
        actor = make_algorithm(read).actor
        theta = flatten(actor.net).numpy()
        worker = make_worker(
            read, registry.settings_of("agent", read.settings.agent), noise_table(0, len(theta))
        )
        job = Job(theta, weights(actor.inputs), np.arange(50) * 999, np.arange(50)[:, None])
        return lambda: worker.run(job)

    batched, single = in_turns(evaluation(100), evaluation(1), rounds=5)
    return f"100 perturbations at once are {single / batched:.0f}x as fast as one at a time"


def ray_workers() -> str:
    swimmer = ["env=swimmer", "n_cycles=4", "n_test_rollouts=1"]
    apart, (together,) = (
        train_together(*[[*swimmer, "steps=256000"]] * 2),
        train_together([*swimmer, "steps=512000", "agent.workers=2"]),
    )
    return f"two Ray workers reach {pace(together) / sum(map(pace, apart)):.0%} of two processes"


def batched() -> str:
    """Collecting and storing, with the policy and exploration, and without updates."""

    def collecting(**env: Any) -> tuple[int, Callable[[], None]]:
        read = problem("her/Point-v0", warmup_steps=0, buffer_size=200_000, overlap=False, **env)
        algorithm, kernels = warmed_up(read)
        steps = read.num_envs * read.spec.horizon * (1 if read.situation.facts.vector_size else 10)
        algorithm._cycle = replace(algorithm._cycle, steps=steps, n_batches=0)

        def cycle() -> None:
            with kernels():
                algorithm.cycle(steps)

        return steps, cycle

    one, many = {"env.num_envs": 1}, {"env.num_envs": 1024, "env.vector": True}
    steps, cycles = zip(*(collecting(n_batches=1, **env) for env in (one, many)), strict=True)
    slow, quick = np.divide(steps, in_turns(*cycles, rounds=21, clock=time.process_time))
    return (
        f"1,024 environments take {quick:,.0f} steps per second, {quick / slow:.0f}x those of one"
    )


def peers() -> str:
    """In a process of its own, which it confines to one core."""
    if not importlib.util.find_spec("sbx"):
        return f"not measured. {install_hint('benchmarks')}"
    return "\n" + subprocess.check_output([sys.executable, ROOT / "benchmarks/peers.py"], text=True)


BENCHMARKS = [update, wide_update, other_updates, peers, two_cores, ranks_to_success]
BENCHMARKS += [buffer, checkpoints, batched, batched_evolution, ray_workers]


def main() -> None:
    known = {benchmark.__name__: benchmark for benchmark in BENCHMARKS}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(known))
    torch.set_num_threads(1)
    for name in parser.parse_args().names or known:
        if name not in known:
            parser.error(f"there is no benchmark {name}")
        print(f"{name}: {known[name]()}", flush=True)


if __name__ == "__main__":
    main()
