"""Run by test_tasks_under_mpi.py on two ranks. Any failed assertion ends the job."""

import json

import numpy as np
import torch
from helpers import problem

from her.app.assemble import make_algorithm
from her.system.parallel import connect

world = connect()
torch.set_num_threads(1)


def text(state):
    return json.dumps(state, default=np.ndarray.tolist)


def stays_identical(env_id, task, network, cycles, **settings):
    """The ranks play different episodes. `network` picks the learned weights from the state."""
    read = problem(env_id, task, parallel=world, n_batches=4, batch_size=16, **settings)
    algorithm, first = make_algorithm(read), text(network(read.task.state())["w"])
    for _ in range(cycles):
        algorithm.cycle(1000)
    assert len(set(world.gather(algorithm.recent_episodes()[0].u.tobytes()))) == 2
    assert text(network(read.task.state())["w"]) != first, f"{task} learned nothing"
    assert len(set(world.gather(text(read.task.state())))) == 1, f"the ranks' {task} tasks differ"


stays_identical("her/Point-v0", "diayn", lambda state: state["network"], 4)
stays_identical("her/Point-v0", "rnd", lambda state: state["predictor"], 4)
stays_identical(
    "her/LanguageReach-v0",
    "language",
    lambda state: state["narrator"]["model"],
    8,
    **{"task.hindsight": "hipss"},
)
print(f"rank {world.rank} of {world.size} passed")
