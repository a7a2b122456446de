"""Speed and memory, each as a ratio of two figures from the same run.

    python benchmarks/speed.py [NAME ...]

The two sides of a ratio are measured in turns, so that a machine's changing load hits both.
"""

import argparse
import contextlib
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import psutil
import torch
from torch.utils._python_dispatch import TorchDispatchMode

from her.app.algorithms import make_algorithm
from her.app.problem import Problem, read_problem
from her.app.without_replay import make_worker
from her.evolution.strategy import noise_table
from her.evolution.worker import Job
from her.nn.actor import weights
from her.nn.optim import flatten
from her.parallel import Parallel
from her.replay.buffer import EpisodeBuffer, row_type, to_rows
from her.replay.goals import Hindsight
from her.replay.sampler import Sampler
from her.settings.compose import compose, default_agent
from her.settings.schema import Settings
from her.settings.validation import validate
from her.training.experience import batches
from her.training.log import read_progress

BIN = Path(sys.executable).parent


def problem(env_id: str, task: str = "goal", agent: str | None = None, **settings: Any) -> Problem:
    values = compose(agent or default_agent(task), task, "general", {"env.id": env_id} | settings)
    return read_problem(validate(Settings, values), Parallel(), contextlib.ExitStack())


def in_turns(*actions: Callable[[], object], rounds: int = 9) -> list[float]:
    """The median seconds of each action."""
    seconds: list[list[float]] = [[] for _ in actions]
    for _ in range(rounds):
        for action, times in zip(actions, seconds, strict=True):
            began = time.perf_counter()
            action()
            times.append(time.perf_counter() - began)
    return [statistics.median(times) for times in seconds]


def train_together(*commands: list[str], ranks: int = 1) -> list[list[dict[str, float]]]:
    """Run trainings at the same time, and return each one's progress."""
    launcher = [str(BIN / "mpirun"), "-n", str(ranks)] if ranks > 1 else []
    with tempfile.TemporaryDirectory() as root:
        running = [
            subprocess.Popen(
                [*launcher, BIN / "her", "train", *command, f"run_dir={root}/{i}"],
                stdout=subprocess.DEVNULL,
            )
            for i, command in enumerate(commands)
        ]
        if any(process.wait() for process in running):
            sys.exit("A training failed.")
        return [read_progress(Path(root, str(i), "progress.csv")) for i in range(len(commands))]


def pace(rows: list[dict[str, float]]) -> float:
    """Steps per second after the first test, which leaves start-up out."""
    return (rows[-1]["env_steps"] - rows[0]["env_steps"]) / (rows[-1]["wall_s"] - rows[0]["wall_s"])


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


class Products(TorchDispatchMode):
    """Keeps the factors of every matrix product that torch computes."""

    def __init__(self) -> None:
        super().__init__()
        self.factors: list[tuple[torch.Tensor, ...]] = []

    def __torch_dispatch__(self, func: Any, _: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func in (torch.ops.aten.mm.default, torch.ops.aten.addmm.default):
            self.factors.append(tuple(factor.detach() for factor in args[-2:]))
        return func(*args, **kwargs or {})


def bare_share() -> str:
    """100 steps of FetchPush with their updates, against the steps and the products alone."""
    pushes = [problem("FetchPush-v4", n_batches=100, **{"env.workers": n}) for n in (0, 1)]
    algorithms = [make_algorithm(push) for push in pushes]
    for algorithm in algorithms * 5:
        algorithm.cycle(100)
    with Products() as products:
        algorithms[0].cycle(100)
    # Alike products share their factors, which then stay in the cache as they do in training.
    alike: dict[object, tuple[torch.Tensor, ...]] = {}
    factors = [
        alike.setdefault(tuple((x.shape, x.stride()) for x in pair), pair)
        for pair in products.factors
    ]
    env, episodes = pushes[0].env, algorithms[0].recent_episodes()[-2:]

    def simulate() -> None:
        for episode in episodes:
            env.reset()
            for u in episode.u:
                env.step(u)

    def multiply() -> None:
        for pair in factors:
            torch.mm(*pair)

    steps, multiplying, one_core, two_cores = in_turns(
        simulate,
        multiply,
        *(lambda a=algorithm: a.cycle(100) for algorithm in algorithms),
        rounds=15,
    )
    bare = steps + multiplying
    return (
        f"bare steps ({10 * steps:.2f} ms each) and products ({10 * multiplying:.2f} ms) are "
        f"{bare / one_core:.0%} of training on one core, and {bare / two_cores:.0%} on two"
    )


def checkpoints() -> str:
    """The buffer is full for the last two thirds of the run."""
    (rows,) = train_together(["env=fetch_push", "steps=15000", "buffer_size=5000"])
    return f"checkpoints take {rows[-1]['time/checkpoint_s'] / rows[-1]['wall_s']:.2%} of a run"


def language() -> str:
    """Updates with the same networks, on sentences and on the vector goals of FetchPush."""
    sizes = {"agent.actor_hidden": [128, 128], "agent.critic_hidden": [128, 128]}
    problems = [problem("FetchPush-v4", **sizes, **{"env.workers": 0})]
    for encoder in ("gru", "bag"):
        problems.append(problem("her/LanguageReach-v0", "language", **{"task.encoder": encoder}))

    def updates(read: Problem) -> Callable[[], object]:
        algorithm: Any = make_algorithm(read)
        for _ in range(3):
            algorithm.cycle(1000)
        drawn = list(batches(algorithm._sources, algorithm.agent, 20, read.rng("")))
        return lambda: [algorithm.agent.update(batch) for _, batch in drawn]

    vector, gru, bag = in_turns(*map(updates, problems), rounds=21)
    return f"an update costs {gru / vector:.2f}x (GRU) and {bag / vector:.2f}x (bag) FetchPush's"


def batched_evolution() -> str:
    def evaluation(num_envs: int) -> Callable[[], object]:
        settings = {"agent.pairs": 50, "agent.pairs_per_job": 50, "env.num_envs": num_envs}
        read: Any = problem("her/PointWall-v0", agent="es", **settings)
        actor = make_algorithm(read).actor
        theta = flatten(actor.net).numpy()
        worker = make_worker(read, read.settings.agent, noise_table(0, len(theta)))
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


def mpi_ranks() -> str:
    push = ["env=fetch_push", "env.workers=0", "n_cycles=10", "n_test_rollouts=2"]
    apart, (together,) = (
        train_together(*[[*push, "steps=6000", "n_test_rollouts=1"]] * 2),
        train_together([*push, "steps=12000"], ranks=2),
    )
    return f"two ranks reach {pace(together) / sum(map(pace, apart)):.0%} of two separate runs"


BENCHMARKS = [buffer, bare_share, checkpoints, language, batched_evolution, ray_workers, mpi_ranks]


def main() -> None:
    known = {benchmark.__name__: benchmark for benchmark in BENCHMARKS}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(known))
    torch.set_num_threads(1)
    torch.set_flush_denormal(True)
    for name in parser.parse_args().names or known:
        if name not in known:
            parser.error(f"there is no benchmark {name}")
        print(f"{name}: {known[name]()}", flush=True)


if __name__ == "__main__":
    main()
