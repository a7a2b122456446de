"""Evolution strategies: each cycle scores perturbations of every member, and steps it once."""

from dataclasses import dataclass

import numpy as np
import torch

from her.core.data import Array, Observation, State
from her.nn.actor import Actor, load_weights, weights
from her.nn.optim import Optimizer
from her.rollout.seeds import training_seeds
from her.system.parallel import Parallel
from her.tasks.base import Task
from her.training.algorithm import Algorithm
from her.training.evolution import diversity, strategy
from her.training.evolution.executors import Workers
from her.training.evolution.worker import Job, Outcome, batched_outputs, features, layer_sizes


@dataclass(frozen=True)
class EvolutionOptions:
    pairs: int  # per member and cycle
    pairs_per_job: int  # fixed, so that results do not depend on the number of workers
    evaluations: int
    sigma: float
    lr: float
    diversity_weights: list[float]  # if there are several, a bandit chooses
    embedding: str  # what members should differ in: "actions" or "final_state"
    embedding_states: int
    length_scale: float


class Evolution(Algorithm):
    """A perturbation scores  (1 - weight) * return + weight * diversity,  both standardised.

    The member with the best return ignores diversity, and refines what the others' search found.
    """

    name = "es"

    def __init__(
        self,
        members: list[Actor],
        task: Task,
        table: Array,
        workers: Workers,
        search: EvolutionOptions,
        rng: np.random.Generator,
    ) -> None:
        """The members share one `inputs`."""
        super().__init__()
        self.actor, self._members, self._task = members[0], members, task
        self._table, self._workers, self._search, self._rng = table, workers, search, rng
        self._optimizers = [Optimizer(member.net, search.lr, Parallel()) for member in members]
        self._bandit = diversity.Bandit(search.diversity_weights, rng)
        self._iterations = 0

    @property
    def updates(self) -> int:
        return self._iterations

    def members(self) -> list[Actor]:
        return self._members

    def cycle(self, remaining: int) -> None:
        search, count = self._search, len(self._members)
        thetas = np.stack([optimizer.flat.numpy() for optimizer in self._optimizers])
        starts = self._rng.integers(strategy.TABLE_SIZE, size=(count, search.pairs))
        with self.clock("collect"):
            outcomes = self._workers.run(self._jobs(thetas, starts))
        with self.clock("update"):
            returns = np.concatenate([o.returns for o in outcomes]).reshape(count, -1, 2)
            means = returns.mean(axis=(1, 2))
            weight = self._bandit.choose(float(means.max()))
            determinant, determinants = self._diversity(thetas, starts, outcomes)
            self.meter.add_losses(
                {"return": returns.mean(), "diversity": determinant, "lambda": weight}
            )
            for i, optimizer in enumerate(self._optimizers):
                own = 0.0 if i == means.argmax() else weight
                scores = (1 - own) * strategy.standardised(returns[i])
                scores += own * strategy.standardised(determinants[i])
                eps = strategy.noise(self._table, starts[i], thetas.shape[1])
                uphill = strategy.gradient(scores, eps, search.sigma)
                optimizer.step(torch.from_numpy(-uphill.astype(np.float32)))
            self.actor.inputs.normalizer.add([outcome.seen for outcome in outcomes])
        self.env_steps += sum(outcome.steps for outcome in outcomes)
        self._iterations += 1

    def _jobs(self, thetas: Array, starts: Array) -> list[Job]:
        search, inputs, task = self._search, weights(self.actor.inputs), self._task.state()
        seeds = training_seeds(self._rng, starts.size * search.evaluations).reshape(
            *starts.shape, -1
        )
        parts = [
            slice(i, i + search.pairs_per_job) for i in range(0, search.pairs, search.pairs_per_job)
        ]
        return [
            Job(theta, inputs, starts[i, part], seeds[i, part], task)
            for i, theta in enumerate(thetas)
            for part in parts
        ]

    def _diversity(
        self, thetas: Array, starts: Array, outcomes: list[Outcome]
    ) -> tuple[float, Array]:
        """The population's determinant, and what each perturbation [M, pairs, 2] would make it."""
        search = self._search
        if len(thetas) == 1:
            return 1.0, np.zeros((*starts.shape, 2))
        if search.embedding == "final_state":
            final_states = np.concatenate([outcome.final_states for outcome in outcomes])
            perturbed = final_states.reshape(len(thetas), 2 * search.pairs, -1)
            members = perturbed.mean(axis=1)
        else:
            members, perturbed = self._action_embeddings(thetas, starts, outcomes)
        determinants = [
            diversity.with_each(members, i, candidates, search.length_scale)
            for i, candidates in enumerate(perturbed)
        ]
        determinant = float(diversity.determinant(members, search.length_scale))
        return determinant, np.reshape(determinants, (*starts.shape, 2))

    def _action_embeddings(
        self, thetas: Array, starts: Array, outcomes: list[Outcome]
    ) -> tuple[Array, Array]:
        """Of the members [M, E] and their perturbations [M, 2 * pairs, E], in the same states."""
        search = self._search
        visited = [np.concatenate(part) for part in zip(*(o.states for o in outcomes), strict=True)]
        picks = self._rng.integers(len(visited[0]), size=search.embedding_states)
        x = features(self.actor, Observation(*(part[picks] for part in visited)))
        perturbed = []
        for theta, own_starts in zip(thetas, starts, strict=True):
            tried = strategy.mirrored(self._table, theta, own_starts, search.sigma)
            perturbed.append(self._actions(tried.reshape(-1, len(theta)), x))
        return self._actions(thetas, x), np.array(perturbed)

    def _actions(self, thetas: Array, x: Array) -> Array:
        """Each policy's actions in the states `x`; for discrete ones, the softmax of its scores."""
        outputs = torch.from_numpy(batched_outputs(thetas, layer_sizes(self.actor), x[None]))
        actions = (
            outputs.softmax(-1) if self.actor.spec.actions.classes else self.actor.head(outputs)
        )
        return actions.flatten(1).numpy()

    def shared_state(self) -> State:
        return {
            "env_steps": self.env_steps,
            "iterations": self._iterations,
            "members": [optimizer.state() for optimizer in self._optimizers],
            "inputs": weights(self.actor.inputs),
            "bandit": self._bandit.state(),
        }

    def local_state(self) -> State:
        return {
            "rng": self._rng.bit_generator.state,
            "task": self._task.state(),
            "meter": self.meter.state(),
        }

    def load(self, shared: State, local: State) -> None:
        self.env_steps, self._iterations = shared["env_steps"], shared["iterations"]
        for optimizer, state in zip(self._optimizers, shared["members"], strict=True):
            optimizer.load(state)
        load_weights(self.actor.inputs, shared["inputs"])
        self._bandit.load(shared["bandit"])
        self._rng.bit_generator.state = local["rng"]
        self._task.load(local["task"])
        self.meter.load(local["meter"])
