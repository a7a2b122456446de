"""Playing perturbed policies, many in one forward pass."""

import itertools
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import cast

import numpy as np
import torch

from her.core.data import Array, Episode, Observation, State, visited
from her.nn.actor import Actor, load_weights
from her.nn.mlp import MLP
from her.nn.normalizer import Moments, moments
from her.rollout.collector import StepCollector
from her.training.evolution.strategy import mirrored

STATES_PER_JOB = 20


def batched_outputs(weights: Array, sizes: list[int], x: Array) -> Array:
    """A tanh MLP with each row of `weights` [N, width], on that row's inputs [N, S, sizes[0]]."""
    at = 0
    for layer, (inputs, outputs) in enumerate(itertools.pairwise(sizes)):
        matrix = weights[:, at : at + inputs * outputs].reshape(-1, outputs, inputs)
        at += inputs * outputs + outputs
        x = (np.tanh(x) if layer else x) @ matrix.transpose(0, 2, 1)
        x += weights[:, None, at - outputs : at]
    return x


def layer_sizes(actor: Actor) -> list[int]:
    return cast(MLP, actor.net).sizes


def features(actor: Actor, observation: Observation) -> Array:
    return torch.cat(actor.inputs.of(observation), dim=1).numpy()


@dataclass(frozen=True)
class Job:
    """Pairs of perturbations of one member. The result depends on nothing else."""

    weights: Array
    inputs: State  # the observation filter
    starts: Array  # [pairs] into the noise table
    seeds: Array  # [pairs, evaluations], shared by both sides of a pair
    task: State = field(default_factory=dict)  # for workers that hold a copy of the task


@dataclass(frozen=True)
class Outcome:
    returns: Array  # [pairs, 2], after the reward shift
    steps: int
    seen: Moments  # for the observation filter
    states: Observation  # a few of those visited
    final_states: Array  # [pairs, 2, state width], normalised; the mean over evaluations


class Worker:
    def __init__(
        self,
        collector: StepCollector,
        actor: Actor,
        table: Array,
        sigma: float,
        rewards: Callable[[Episode], Array],
        reward_shift: float,
        load_task: Callable[[State], None] | None = None,
    ) -> None:
        """`actor` lends its shape and its inputs; its weights are never used."""
        self._collector, self._actor, self._table = collector, actor, table
        self._sigma, self._load_task = sigma, load_task
        self._rewards, self._reward_shift = rewards, reward_shift

    def run(self, job: Job) -> Outcome:
        load_weights(self._actor.inputs, job.inputs)
        if self._load_task:
            self._load_task(job.task)
        policies = mirrored(self._table, job.weights, job.starts, self._sigma)
        policies = policies.reshape(-1, len(job.weights))
        rounds = [self._play(policies, seeds.repeat(2)) for seeds in job.seeds.T]
        returns = [[self._return(episode) for episode in played] for played in rounds]
        seen = visited([episode for played in rounds for episode in played])
        picks = np.random.default_rng(job.seeds[0]).integers(len(seen.o), size=STATES_PER_JOB)
        final_states = np.mean([self._final_states(played) for played in rounds], axis=0)
        return Outcome(
            returns=np.mean(returns, axis=0).reshape(-1, 2),
            steps=len(seen.o),
            seen=moments(self._actor.inputs.raw(seen)),
            states=Observation(*(part[picks] for part in seen)),
            final_states=final_states.reshape(len(job.starts), 2, -1),
        )

    def _return(self, episode: Episode) -> float:
        return float(self._rewards(episode).sum() - self._reward_shift * len(episode))

    def _final_states(self, episodes: list[Episode]) -> Array:
        last = [(episode.o[-1], episode.g[-1], episode.ag[-1]) for episode in episodes]
        state, _ = self._actor.inputs.of(Observation(*map(np.array, zip(*last, strict=True))))
        return state.numpy()

    def _play(self, policies: Array, seeds: Array) -> list[Episode]:
        """An episode for each policy, with as many at a time as there are environments."""
        actor, episodes, size = self._actor, [], len(self._collector.pool)
        for first in range(0, len(policies), size):

            def act(observation: Observation, slots: Array, first: int = first) -> Array:
                x = features(actor, observation)[:, None]
                outputs = batched_outputs(policies[first + slots], layer_sizes(actor), x)[:, 0]
                return actor.head(torch.from_numpy(outputs)).numpy()

            episodes += self._collector.collect_episodes(act, seeds[first : first + size])
        self._collector.end_epoch()
        return episodes
