"""A task's view of the replay buffer: episodes go in, and batches for an agent come out."""

from collections.abc import Iterator
from dataclasses import dataclass, fields, replace

import numpy as np
import torch

from her.agents.base import AgentContext, Transitions
from her.core.data import Array, Batch, Episodes, Observation
from her.core.past import with_past
from her.nn.encoders import Images
from her.nn.transfer import to_device
from her.replay.buffer import EpisodeBuffer, to_rows
from her.replay.coasting import Coasting
from her.replay.joining import decisions
from her.replay.sampler import Sampler
from her.tasks.base import Task


@dataclass
class Source:
    """A buffer, and how many rows of each batch come from it."""

    buffer: EpisodeBuffer
    sampler: Sampler
    rows: int


def store(
    episodes: Episodes,
    task: Task,
    buffer: EpisodeBuffer,
    action_repeat: int = 1,
    reach: Coasting | None = None,
) -> None:
    """The steps of a held action make one transition, and so do those in which an object coasts."""
    prepared, priority = task.prepare_all(episodes)
    rows = to_rows(prepared, buffer.dtype, priority)
    coasting = [rule for rule in (task.coasting, reach) if rule]
    if coasting or action_repeat > 1:
        rows = task.join(rows, decisions(rows, action_repeat, coasting))
    buffer.add(rows)


@dataclass(frozen=True)
class Chunk:
    """Some of the batches that were sampled together, each of `size` rows."""

    _raw: Batch
    _normalised: Transitions
    size: int
    numbers: range

    def __len__(self) -> int:
        return len(self.numbers)

    @property
    def transitions(self) -> Transitions:
        """The rows of one batch after those of another."""
        return self._normalised.rows(self.numbers.start * self.size, self.numbers.stop * self.size)

    def raw(self) -> Iterator[Batch]:
        return (self._raw[i * self.size : (i + 1) * self.size] for i in self.numbers)


class Batches:
    """A cycle's `count` batches, sampled `chunk` rows at a time. Each comes raw and normalised.

    The first also updates the normaliser, whose statistics thus follow what the networks are
    trained on, relabelled goals included.
    """

    def __init__(
        self, sources: list[Source], task: Task, context: AgentContext, count: int, chunk: int
    ) -> None:
        self.left = self._count = count
        self._sources, self._task, self._context = sources, task, context
        self._size = sum(source.rows for source in sources)
        self._per_chunk = max(1, chunk // self._size)
        self._sampled: Chunk | None = None

    def take(self, limit: int) -> Chunk:
        """The next `limit` batches, or fewer where a chunk ends."""
        sampled = self._sampled or self._sample(min(self.left, self._per_chunk))
        taken = replace(sampled, numbers=sampled.numbers[:limit])
        self._sampled = replace(sampled, numbers=sampled.numbers[limit:])
        self.left -= len(taken)
        return taken

    def _sample(self, n: int) -> Chunk:
        size, context = self._size, self._context
        samples = [s.sampler(s.buffer, n * s.rows, context.rng) for s in self._sources]
        batch, discount = _mix(samples, n)
        before = with_past(Observation(batch.o, batch.g, batch.ag), batch.past[:, 0])
        after = with_past(Observation(batch.o2, batch.g, batch.ag2), batch.past[:, 1])
        if self.left == self._count:
            context.inputs.update(Observation(*(x[:size] for x in before)), context.parallel)
        (state, goal), (state2, goal2) = context.inputs.of(before), context.inputs.of(after)
        rest = (torch.from_numpy(x.astype(np.float32)) for x in (batch.u, batch.r, discount))
        on_cpu = state, goal, *rest, state2, goal2
        tensors = (to_device(x.contiguous(), context.device) for x in on_cpu)
        bounds = value_range(self._task.reward_range, self._sources[0].sampler.gamma)
        return Chunk(batch, Transitions._make([*tensors, bounds]), size, range(n))

    def images(self, chunk: Chunk) -> Iterator[Images]:
        """Each batch's, if there are any. They are large, and so are read only when needed."""
        encoder, rng = self._context.encoder, self._context.rng
        for batch in chunk.raw() if encoder.vision_description else ():
            yield encoder.read_step(batch, rng)


def value_range(reward_range: tuple[float, float], gamma: float) -> tuple[float, float]:
    """Bounds of a discounted sum of rewards that may end at any step."""
    return min(reward_range[0], 0) / (1 - gamma), max(reward_range[1], 0) / (1 - gamma)


def _mix(samples: list[tuple[Batch, Array]], n: int) -> tuple[Batch, Array]:
    """Arrange samples as `n` batches in a row, each with its share of every source in turn."""
    if len(samples) == 1:
        return samples[0]

    def join(arrays: list[Array]) -> Array:
        split = [array.reshape(n, len(array) // n, *array.shape[1:]) for array in arrays]
        return np.concatenate(split, axis=1).reshape(sum(map(len, arrays)), *arrays[0].shape[1:])

    columns = {
        f.name: join([getattr(batch, f.name) for batch, _ in samples]) for f in fields(Batch)
    }
    return Batch(**columns), join([discount for _, discount in samples])
