"""Run by test_mpi.py under mpirun. Any failed assertion ends the job."""

import json

import numpy as np
import torch
from helpers import problem, updater

from her.agents.base import Transitions
from her.app.assemble import make_algorithm
from her.kernels import library
from her.nn.actor import weights
from her.nn.optim import Optimizer
from her.system.parallel import connect

world = connect()
torch.set_num_threads(1)


def joined_batch():
    """Two ranks, each with half of a batch, against one process with all of it."""
    settings = {"agent.actor_every": 1, "agent.lr": 1e-3}
    shared = updater(problem("toys:Reach-v0", parallel=world, **settings))
    alone = updater(problem("toys:Reach-v0", **settings))
    first = alone.optimizers["actor"].flat.clone()
    generator = torch.Generator().manual_seed(0)
    for _ in range(3):
        shapes = [(64, 2), (64, 4), (64, 2), (64,), (64,), (64, 2), (64, 4)]
        whole = [torch.rand(shape, generator=generator) - 0.5 for shape in shapes]
        shared.run(Transitions(*(x[world.rank :: 2] for x in whole), (-10, 0)))
        alone.run(Transitions(*whole, (-10, 0)))
    for name in ("actor", "critics"):
        ours, theirs = shared.state()[name], alone.state()[name]
        # Adam's first moment would show a sum in place of a mean; the weights would not.
        np.testing.assert_allclose(ours["m"], theirs["m"], atol=1e-6)
        np.testing.assert_allclose(ours["w"], theirs["w"], atol=1e-4)
    assert (alone.optimizers["actor"].flat - first).abs().max() > 2e-3


def broadcast_at_start():
    layer = torch.nn.Linear(1, 1, bias=False)
    layer.weight.data.fill_(world.rank + 5)
    Optimizer(layer, 0.1, world)
    assert layer.weight.item() == 5


def stays_identical(env_id, **options):
    quick = {"n_batches": 4, "batch_size": 16, "cycle_steps": 100}
    algorithm = make_algorithm(problem(env_id, parallel=world, **quick, **options))
    for _ in range(4):
        algorithm.cycle(300)
    state = json.dumps(
        [algorithm.shared_state(), weights(algorithm.actor)], default=np.ndarray.tolist
    )
    assert algorithm.updates > 0
    assert len(set(world.gather(state))) == 1
    own = algorithm.recent_episodes()[0].u.tobytes()
    assert len(set(world.gather(own))) == 2


joined_batch()
with library.using(library.load()):
    joined_batch()
broadcast_at_start()
for agent in ("ddpg", "td3", "sac", "tqc", "reinforce"):
    stays_identical("toys:Reach-v0", agent=agent)
stays_identical("her/BitFlip-v0", agent="dqn")
for task in ("diayn", "rnd"):
    stays_identical("her/Point-v0", task=task)
stays_identical("her/LanguageReach-v0", task="language", **{"task.hindsight": "hipss"})
print(f"rank {world.rank} of {world.size} passed")
