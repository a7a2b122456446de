"""The replay buffer's size, and whether a run fits into memory."""

import itertools
import math

from her.app.problem import Problem
from her.core.errors import HerError
from her.core.needs import Need
from her.core.nested import dotted
from her.probe.autos import max_buffer_steps
from her.replay.buffer import EpisodeBuffer, row_type
from her.system.free_memory import free_memory

# A weight has a target copy, Adam's two moments and a gradient, and a save copies those.
BYTES_PER_WEIGHT = 40
# For each row of a batch: a hidden unit's values and gradients, and an input's copies in sampling.
BYTES_PER_UNIT = 16
BYTES_PER_INPUT = 96
BYTES_PER_PIXEL = 24  # of each channel: its copies, and the first convolution's values


def check_memory(problem: Problem) -> None:
    """Refuse networks and batches that cannot fit, before any of them is made."""
    free, needs = free_memory(problem.parallel.ranks_on_host), _learning_bytes(problem)
    if sum(needs.values()) > free:
        raise HerError(
            f"Training needs about {_gb(sum(needs.values()))} of memory, and {_gb(free)} are free"
            f"{_per_rank(problem)}. Most is for {max(needs, key=needs.__getitem__)}: make that "
            "smaller."
        )


def make_buffer(problem: Problem) -> EpisodeBuffer:
    size, horizon, dtype = (
        int(problem.settings.buffer_size),
        problem.spec.horizon,
        row_type(problem.spec.for_networks),
    )
    usual = problem.spec.episode_length
    if size < usual:
        raise HerError(f"buffer_size={size} cannot hold one episode. Make it {usual} or more.")
    views = problem.spec.views_per_step  # rows are counted here as if all of a step's were one
    row_bytes = views * EpisodeBuffer.bytes_per_row(dtype) + problem.spec.observations.frame_bytes
    free = free_memory(problem.parallel.ranks_on_host) - sum(_learning_bytes(problem).values())
    max_rows = min(max(0, free) // row_bytes, EpisodeBuffer.MAX_ROWS // views)
    capacity = max(_rows(size, usual), horizon + 1)
    if capacity > max_rows:
        fits = 0.8 * max_rows * horizon / (horizon + 1)
        unit = 10 ** max(0, int(math.log10(max(fits, 1))) - 1)
        raise HerError(
            f"A buffer of {size:,} steps needs {_gb(capacity * row_bytes)} of memory, and "
            f"{_gb(max(0, free))} are free for it{_per_rank(problem)}. "
            f"buffer_size={int(fits // unit * unit)} would fit."
        )
    if problem.stored.buffer_size == "auto":
        # So that nothing leaves it: episodes of one step take two rows, and a last cycle of whole
        # episodes overruns the budget. Rows that are never written take no memory.
        roomy = min(
            2 * (size + problem.num_envs * horizon),
            _rows(max_buffer_steps(problem.situation), usual),
        )
        capacity = max(roomy, capacity) if roomy <= 0.8 * max_rows else capacity
    return EpisodeBuffer(dtype, views * capacity, problem.spec.observations)


def _rows(steps: int, horizon: int) -> int:
    """Each episode takes one more row, for its last state."""
    return steps + math.ceil(steps / horizon)


def _learning_bytes(problem: Problem) -> dict[str, int]:
    """An estimate of what one rank needs beside its buffer, by the setting that causes it."""
    given, spec = problem.settings, problem.spec
    flat = dotted(given.model_dump(include={"agent", "task"}))
    inputs = spec.o_width + spec.ag_width + spec.g_width + spec.actions.width
    inputs += math.prod(spec.past_shape)
    needs, units = {}, 0
    for key, widths in flat.items():
        if key in ("agent.actor_hidden", "agent.critic_hidden", "agent.hidden", "task.hidden"):
            copies = _critic_networks(problem) if key == "agent.critic_hidden" else 1
            needs[f"{key}={widths}"] = copies * _weights([inputs, *widths]) * BYTES_PER_WEIGHT
            units += copies * sum(widths)
    row_bytes = units * BYTES_PER_UNIT + inputs * BYTES_PER_INPUT
    row_bytes += (
        sum(e.stack * math.prod(e.shape) for e in spec.observations.images) * BYTES_PER_PIXEL
    )
    if "agent.population" in flat:  # every perturbation of a job has weights of its own
        policies = flat["agent.population"] + min(flat["agent.pairs"], flat["agent.pairs_per_job"])
        weights = _weights([inputs] + [flat["agent.width"]] * flat["agent.depth"])
        needs[f"agent.width={flat['agent.width']}"] = policies * weights * BYTES_PER_WEIGHT
    elif "agent.batch_steps" in flat:
        rows = flat["agent.batch_steps"]
        needs[f"agent.batch_steps={rows}"] = rows * row_bytes
    else:
        rows = int(given.batch_size)
        needs[f"batch_size={given.batch_size}"] = rows * row_bytes
        if "agent.quantiles" in flat:  # the loss compares every pair of quantiles
            quantiles = flat["agent.quantiles"]
            pairs = rows * (flat["agent.critics"] * quantiles) ** 2
            needs[f"agent.quantiles={quantiles}"] = pairs * BYTES_PER_UNIT
    return needs


def _critic_networks(problem: Problem) -> int:
    """A metric critic is made of two networks."""
    each = 2 if Need.NONPOSITIVE_VALUES in problem.situation.needs else 1
    return problem.settings.agent.given.get("critics", 1) * each


def _weights(widths: list[int]) -> int:
    return sum(before * after for before, after in itertools.pairwise(widths))


def _gb(size: float) -> str:
    return f"{size / 1e9:,.1f} GB"


def _per_rank(problem: Problem) -> str:
    return " on each rank" if problem.parallel.size > 1 else ""
