"""A task's view of the replay buffer: episodes go in, and batches for an agent come out."""

from collections.abc import Iterator
from dataclasses import dataclass, fields

import numpy as np

from her.agents.base import Agent, Transitions
from her.core import Array, Batch, Episode, Observation
from her.replay.buffer import EpisodeBuffer, to_rows
from her.replay.sampler import Sampler
from her.tasks.base import Task

CHUNK = 4096  # transitions sampled in one call: enough to hide its cost, and few enough for a cache


@dataclass
class Source:
    """A buffer, and how many rows of each batch come from it."""

    buffer: EpisodeBuffer
    sampler: Sampler
    rows: int


def store(episodes: list[Episode], task: Task, buffer: EpisodeBuffer) -> None:
    for episode in episodes:
        kept, priority = task.prepare(episode)
        buffer.add(to_rows(kept, buffer.dtype, priority))


def batches(
    sources: list[Source], agent: Agent, count: int, rng: np.random.Generator
) -> Iterator[tuple[Batch, Transitions]]:
    """`count` batches, raw and normalised. The first also updates the agent's normaliser.

    The statistics thus follow what the networks are trained on, relabelled goals included.
    """
    size = sum(source.rows for source in sources)
    per_chunk = max(1, CHUNK // size)
    for done in range(0, count, per_chunk):
        n = min(per_chunk, count - done)
        batch, discount = _mix([s.sampler(s.buffer, n * s.rows, rng) for s in sources], n)
        if done == 0:
            seen = Observation(batch.o[:size], batch.g[:size], batch.ag[:size])
            agent.context.inputs.update(seen, agent.context.parallel)
        pieces = zip(
            *(tensor.split(size) for tensor in agent.prepare(batch, discount)), strict=True
        )
        for i, piece in enumerate(pieces):
            yield batch[i * size : (i + 1) * size], Transitions(*piece)


def _mix(samples: list[tuple[Batch, Array]], n: int) -> tuple[Batch, Array]:
    """Arrange samples as `n` batches in a row, each with its share of every source in turn."""
    if len(samples) == 1:
        return samples[0]

    def join(arrays: list[Array]) -> Array:
        split = [array.reshape(n, len(array) // n, *array.shape[1:]) for array in arrays]
        return np.concatenate(list(np.concatenate(split, axis=1)))

    columns = {
        f.name: join([getattr(batch, f.name) for batch, _ in samples]) for f in fields(Batch)
    }
    return Batch(**columns), join([discount for _, discount in samples])
