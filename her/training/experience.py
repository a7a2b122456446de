"""A task's view of the replay buffer: episodes go in, and batches for an agent come out."""

from dataclasses import dataclass, fields

import numpy as np
import torch

from her.agents.base import AgentContext, Images, Transitions
from her.core.data import Array, Batch, Episodes, Observation
from her.core.past import with_past
from her.nn.transfer import to_device
from her.replay.buffer import EpisodeBuffer, to_rows
from her.replay.coasting import Coasting
from her.replay.joining import decisions
from her.replay.sampler import Sampler
from her.tasks.base import Task

Sampled = tuple[Batch, Transitions, Images | None]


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
        self._sampled: list[Sampled] = []

    def take(self, most: int) -> list[Sampled]:
        """The next `most` batches, or fewer where a chunk ends."""
        if not self._sampled:
            self._sampled = self._sample(min(self.left, self._per_chunk))
        taken, self._sampled = self._sampled[:most], self._sampled[most:]
        self.left -= len(taken)
        return taken

    def _sample(self, n: int) -> list[Sampled]:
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
        pieces = zip(*(tensor.split(size) for tensor in tensors), strict=True)
        bounds = value_range(self._task.reward_range, self._sources[0].sampler.gamma)
        raw = [batch[i * size : (i + 1) * size] for i in range(n)]
        return [
            (part, Transitions._make([*piece, bounds]), self._images(part))
            for part, piece in zip(raw, pieces, strict=True)
        ]

    def _images(self, batch: Batch) -> Images | None:
        encoder, rng = self._context.encoder, self._context.rng
        if not encoder.vision_description:
            return None
        before = encoder.read_images(Observation(batch.o, batch.g, batch.ag), rng)
        after = encoder.read_images(Observation(batch.o2, batch.g, batch.ag2), rng)
        return Images(before, after, torch.from_numpy(batch.ag.copy()))


def value_range(reward_range: tuple[float, float], gamma: float) -> tuple[float, float]:
    """Bounds of a discounted sum of rewards that may end at any step."""
    return min(reward_range[0], 0) / (1 - gamma), max(reward_range[1], 0) / (1 - gamma)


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
