import pickle
import resource
import tracemalloc
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from helpers import LABELLED, QUICK, curve, her, ok, problem, refusal, spawn, train

from her.replay.buffer import EpisodeBuffer
from her.store import archive
from her.store.run_folder import RunFolder
from her.system.free_memory import free_in_cgroups
from her.system.parallel import Parallel
from her.training.checkpoints import Checkpoints


class Measuring(Parallel):
    largest_message = 0

    def gather_to_first(self, value):
        self.largest_message = max(self.largest_message, len(pickle.dumps(value)))
        return [value]

    def scatter(self, values):
        return self.gather_to_first(values[0])[0]


def test_saving_and_restoring_neither_copy_the_buffer_nor_send_it_whole():
    """A buffer of 100 MB, which has wrapped, may take 20 MB more. MPI limits a message's size."""
    dtype = np.dtype([("o", "u1", 10_000), ("t", "i4"), ("left", "i4"), ("priority", "?")])
    dtype = np.dtype([*dtype.descr, *((name, "f4", 0) for name in ("g", "ag", "goal_r"))])
    episode = np.zeros(50, dtype)
    episode["t"], episode["left"] = np.arange(50), np.arange(50)[::-1]
    buffer, folder = EpisodeBuffer(dtype, 10_020), RunFolder("run")
    for number in range(230):
        episode["o"] = number
        buffer.add(episode)
    owner = SimpleNamespace(buffer=buffer, local_state=dict, shared_state=dict)
    owner.actor = SimpleNamespace(spec=LABELLED)
    owner.load = lambda shared, local: None

    tracemalloc.start()
    Checkpoints(folder, owner, Parallel()).save({}, {})
    _, saving = tracemalloc.get_traced_memory()
    training = archive.load(folder.checkpoint("latest"), "checkpoint")["training"]
    Checkpoints(folder, owner, Parallel()).restore(training)  # it allocates the buffer anew
    _, restoring = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert saving < 20e6
    assert restoring < 120e6
    assert buffer.held("o", slice(1))[::50, 0].tolist() == list(range(30, 230))

    saver, loader = Measuring(), Measuring()
    Checkpoints(folder, owner, loader).restore(training)
    Checkpoints(folder, owner, saver).save({}, {})
    assert 1e6 < loader.largest_message < 5e6
    assert 1e6 < saver.largest_message < 5e6


@pytest.mark.parametrize(
    "large", ["batch_size=1000000", "agent.critic_hidden=[16384, 16384]", "agent.quantiles=1000"]
)
def test_batches_and_networks_beyond_the_address_space_are_refused(large):
    limit = lambda: resource.setrlimit(resource.RLIMIT_AS, (6 * 10**9, 6 * 10**9))  # noqa: E731
    agent = "agent=tqc" if "quantiles" in large else "agent=ddpg"
    assert f"Most is for {large}" in refusal(
        spawn("train", "env=point", agent, large, preexec_fn=limit)
    )
    assert not list(Path().iterdir())


@pytest.mark.parametrize(
    ("line", "folder", "limit", "stat"),
    [
        ("0::/job/step", "job", "memory.max", "anon 300\nfile 500"),
        ("4:cpu,memory:/job/step", "memory/job", "memory.limit_in_bytes", "total_rss 300"),
        ("4:memory:/outside/the/container", "memory", "memory.limit_in_bytes", "total_rss 300"),
    ],
)
def test_control_groups_of_both_versions(line, folder, limit, stat):
    group = Path("sys/fs/cgroup", folder)
    group.mkdir(parents=True)
    (group / limit).write_text("1000\n")
    (group / "memory.stat").write_text(stat)
    Path("proc/self").mkdir(parents=True)
    Path("proc/self/cgroup").write_text(f"9:name=systemd:/\n{line}\n")
    assert list(free_in_cgroups(Path())) == [700]


@pytest.mark.parametrize(
    ("settings", "steps"),
    [
        ({"steps": 4000}, 4000),
        ({"steps": 5}, 20),
        ({"steps": 10**7}, 10**6),
        ({"steps": 100, "buffer_size": 5000}, 5000),
    ],
)
def test_the_buffers_size(settings, steps):
    assert problem("toys:Reach-v0", **settings).settings.buffer_size == steps


def test_an_automatic_buffer_grows_with_the_budget_and_drops_nothing():
    """Episodes of 2 to 5 steps need more rows than their time limit of 20 suggests."""
    short = "env.id=toys:Counter-v0", *QUICK
    train("large", *short, "steps=1000", "buffer_size=1e6")
    train("run", *short, "steps=100")
    assert "buffer       1,000 steps" in ok(her("train", "resume=run", "steps=1000")).stdout
    assert curve("run") == curve("large")
